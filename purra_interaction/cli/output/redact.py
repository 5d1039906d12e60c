"""Keeping a password out of an error that quotes what was typed."""

import json
import re
from collections.abc import Iterable
from os.path import commonprefix

# Captures the text before a password, and the password, which may hold any character.
_PLACES = (r"/([^:/]*:)(.+)@", r"(password\s*=\s*)([^&]+)")


def has_password(location: str) -> bool:
    return "://" in location and any(re.search(place, location) for place in _PLACES)


def masked(message: str, arguments: Iterable[str]) -> str:
    """The message with the arguments' passwords hidden, even if they are escaped or truncated.

    A password is hidden only where it stands as one. If it were "purra", hiding that word
    everywhere would reveal it.
    """
    for argument in arguments:
        for place in _PLACES:
            for lead, password in re.findall(place, argument, re.DOTALL):
                first, *rest = message.split(lead)
                message = lead.join([first, *(_without(password, part) for part in rest)])
    return message


def _without(password: str, text: str) -> str:
    spellings = (
        password,
        re.sub("/+", "/", password),  # as a path
        repr(password)[1:-1],
        repr(password + '"')[1:-2],  # among both kinds of quote
        json.dumps(password, ensure_ascii=False)[1:-1],
    )
    length = max(len(commonprefix([spelling, text])) for spelling in spellings)  # noqa: RUF071
    return "***" + text[length:] if length else text
