"""Text that Slack shows as it is.

Slack finds mentions, links and markup in a message's `text` and in `mrkdwn` objects, so those
hold only our own words. Whatever a model or a person wrote goes in `plain_text` objects.
"""

import html

from purra_interaction.base.jsontext import Json
from purra_interaction.presentation import formatting

LONGEST = 3000  # Slack refuses the whole message if one text object is longer
_CUT = "… (cut short)"


def plain(text: str, most: int = LONGEST) -> Json:
    """A text object, cut short if it does not fit."""
    text = formatting.visible(text[: 2 * most])
    if _length(text) > most:
        room = most - len(_CUT)
        for end, character in enumerate(text):
            if (room := room - _length(character)) < 0:
                text = text[:end] + _CUT
                break
    return {"type": "plain_text", "text": escaped(text), "emoji": False}


def section(text: str) -> Json:
    """A block that Slack shows whole, with no "Show more" to hide its end."""
    return {"type": "section", "text": plain(text), "expand": True}


def fits(text: str, most: int = LONGEST) -> bool:
    """Whether `plain` keeps all of it."""
    return len(text) <= most and _length(formatting.visible(text)) <= most


def escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _length(text: str) -> int:
    """The most that Slack could count: once escaped, in UTF-16."""
    return len(escaped(text).encode("utf-16-le")) // 2
