"""How strictly a JSON Schema's `format` is checked.

Tools often take more than a format's standard allows, such as a time with no zone or a relative
path for a URI. So only `date`, `uuid`, `ipv4` and `ipv6` are checked by the standard's rules.
"""

import re
from collections.abc import Callable

from pydantic_core import SchemaValidator, core_schema

Formats = dict[str, Callable[[str], bool]]

_LEFT_TO_THE_TOOL = ["date-time", "time", "duration", "regex", "hostname", "idn-hostname"]
_LEFT_TO_THE_TOOL += ["uri", "uri-reference", "uri-template", "iri", "iri-reference"]
_LEFT_TO_THE_TOOL += ["json-pointer", "relative-json-pointer"]
_is_datetime = SchemaValidator(core_schema.datetime_schema()).isinstance_python
_YEAR = re.compile(r"\d{4}-")  # pydantic would read "20301225" as a Unix time

FORMATS: Formats = {
    **dict.fromkeys(_LEFT_TO_THE_TOOL, lambda text: True),
    **dict.fromkeys(["email", "idn-email"], lambda text: "@" in text),
}
# A slip in an edit would cost its approval, so a person's text must also be what pydantic reads.
FORMATS_FOR_PEOPLE: Formats = FORMATS | {
    "date-time": lambda text: bool(_YEAR.match(text)) and _is_datetime(text),
    "time": SchemaValidator(core_schema.time_schema()).isinstance_python,
    "duration": SchemaValidator(core_schema.timedelta_schema()).isinstance_python,
    "uri": SchemaValidator(core_schema.url_schema()).isinstance_python,
}
