"""Hiding the credentials that an exception's text quotes, before it is stored or sent to a model.

Redact first and shorten afterwards: a cut can remove what marks a credential as one.
Each pattern takes linear time, since the text may come from a model or a server.
"""

import re

_HIDDEN = "***"

# Any name, since services call their keys anything. Errors often quote a URL without its host.
_QUERY_VALUE = re.compile(r"""([?&#][\w.%\[\]-]+=)[^\s&"<>]*[^\s&"<>'),.:;\]}]""")
_QUERY_WITHOUT_NAME = re.compile(r"(?<=[\w/]\?)[\w%~+-]{16,}(?![\w%~+.\[=-])")
# The second form is for a password with an unescaped slash, which a port and a path are not.
_URL_USER = re.compile(r'(?<=://)(?:[^\s/"]+|[^\s/":\[]*:(?!\d+/)[^\s"@]{1,256})(?=@)')

_NAME = r"(?:authorization|(?:api|access|secret|subscription)[-_]?key|token|secret|password|cookie)"
_SCHEME = r"(?:bearer|basic|token|api-?key|bot|key) {1,8}"
# As in a dict, a list of pairs, JSON or a call. The quotes may be escaped.
_QUOTED = re.compile(
    rf"""({_NAME}(?:\\?['"][:,]| ?[:=]) ?b?\\?(['"]))(?:(?!\\?\2).)+""", re.IGNORECASE
)
_HEADER = re.compile(rf"((?:authorization: ?{_SCHEME})|api-key: ?)[^\s'\"]+", re.IGNORECASE)
# These also occur in prose, as in "bearer token missing" and "authorization: declined".
_UNQUOTED = re.compile(
    rf"""({_NAME}(?:=|: ?)(?:{_SCHEME})?|\b(?:bearer|basic) {{1,8}})([^\s'",;&]{{6,}})""",
    re.IGNORECASE,
)
_PLAIN_WORD = re.compile(r"(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})[.:!?)]*")


def redacted(text: str) -> str:
    """The text with `***` for a URL's user and query values, and for a header's credential."""
    for pattern in (_QUERY_VALUE, _QUOTED, _HEADER):
        text = pattern.sub(rf"\1{_HIDDEN}", text)
    for pattern in (_QUERY_WITHOUT_NAME, _URL_USER):
        text = pattern.sub(_HIDDEN, text)
    return _UNQUOTED.sub(_unless_prose, text)


def _unless_prose(match: re.Match[str]) -> str:
    lead, value = match.groups()
    is_prose = lead.endswith(" ") and _PLAIN_WORD.fullmatch(value)
    return match[0] if is_prose else lead + _HIDDEN
