"""A tool's docstring, divided between the tool and its parameters so that no text is lost."""

import re
from collections.abc import Collection
from contextlib import suppress

# A heading of parameters, in Google's or NumPy's style, with no entry left under it.
_HEADING = r"(?:Args|Arguments|Parameters|Params|(?:Keyword|Other) (?:Args|Arguments|Parameters))"
_EMPTY_SECTION = re.compile(
    rf"^{_HEADING}(?::\n(?!\n*[ \t])|\n-+\n(?=\n|\Z))",
    re.MULTILINE,
)


def read_docstring(text: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The tool's description, and its parameters'. What is not a parameter's stays as written."""
    import docstring_parser  # here, so that a process with no tools never pays for it

    described: dict[str, str] = {}
    rest = text + "\n"
    # The parser guesses the style, and misses a section on the first line without a line before.
    with suppress(docstring_parser.ParseError, IndexError):
        for param in docstring_parser.parse("\n" + text).params:
            name = param.arg_name.lstrip("\\*")
            if name in names and name not in described and param.description:
                described[name] = param.description
                rest = _without_entry(rest, name, param.description)
    return re.sub(r"\n{3,}", "\n\n", _EMPTY_SECTION.sub("", rest)).strip(), described


def _without_entry(text: str, name: str, description: str) -> str:
    """Remove a parameter's entry, if it holds no more than its name, type and description."""
    label = rf"(?:[:@]\w+ (?:[^:\n]* )?)?[\\*]*{re.escape(name)}\b(?: ?\(.*\))?"
    separator = r"(?::\s*|(?: ?:.*)?\n\s+)"  # NumPy's style has the type after the colon
    words = r"\s+".join(map(re.escape, description.split()))
    return re.sub(rf"(?m)^[ \t]*{label}{separator}{words}[ \t]*\n", "", text, count=1)
