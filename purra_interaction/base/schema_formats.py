"""How strictly a JSON Schema's `format` is checked.

Tools often take more than a format's standard allows, such as a time with no zone or a relative
path for a URI. So only the formats that are not named here, which are `date`, `uuid`, `ipv4` and
`ipv6`, are checked by the standard's rules.
"""

import re
from collections.abc import Callable
from contextlib import suppress

from pydantic_core import SchemaValidator, core_schema

Formats = dict[str, Callable[[str], bool]]


def _is_regex(text: str) -> bool:
    with suppress(re.error, RecursionError, OverflowError):
        return bool(re.compile(text))
    return False


_UNCHECKED = ["date-time", "duration", "hostname", "idn-hostname", "iri", "iri-reference", "uri"]
_UNCHECKED += ["uri-reference", "uri-template", "json-pointer", "relative-json-pointer"]
FORMATS: Formats = {
    **dict.fromkeys(_UNCHECKED, lambda text: True),
    **dict.fromkeys(["email", "idn-email"], lambda text: "@" in text),
    "time": SchemaValidator(core_schema.time_schema()).isinstance_python,
    "regex": _is_regex,
}
# A slip in an edit would cost its approval, so a person's text must also be what pydantic reads.
FORMATS_FOR_PEOPLE: Formats = FORMATS | {
    "date-time": SchemaValidator(core_schema.datetime_schema()).isinstance_python,
    "duration": SchemaValidator(core_schema.timedelta_schema()).isinstance_python,
    "uri": SchemaValidator(core_schema.url_schema()).isinstance_python,
}
