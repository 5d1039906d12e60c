"""Writes the manual's two reference pages, from the docstrings and from the commands."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import docstring_parser

from purra_interaction import _public
from scripts import public

DOCS = Path(__file__).parent.parent / "docs"
_NOTICE = "`make docs` writes this page from"
_WIDTH = 96
# The package's exports fall under the first heading that fits where they are defined.
_TOPICS = {
    "Agents and runs": r"api\.(agent|run|worker)|types\.(runs|budgets|policies|prices)",
    "Stores and requests": r"api\.|types\.(requests|approvals|people|notif)|domain\.questions",
    "Monitoring and audit": r"types\.(stats|audit)",
    "Tools": r"runtime\.tools",
    "Models and messages": r"runtime\.model|types\.(messages|attachments)",
    "Events": r"types\.events",
    "Errors": r"errors",
}
_VALUES = {
    "ALL_SCOPES": "The operator's view: it reads and settles in every scope, and submits in none.",
    "Message": "`UserMessage`, `Reply` or `ToolResult`.",
    "ask_user": "The tool by which a model asks [questions](questions.md), in any scope.",
}


def api() -> Iterator[str]:
    yield "# API reference"
    yield (
        f"{_NOTICE} the docstrings. What it lists keeps working in every later release;\n"
        "any other name may change. A duration is a `timedelta` or seconds. Times are aware UTC.\n"
        "`sync` has an object's async methods, blocking."
    )
    top, *others = public.MODULES
    left = public.exports(top)
    imports = (
        n for n in ast.parse(inspect.getsource(_public)).body if isinstance(n, ast.ImportFrom)
    )
    defined_in = {alias.name: str(node.module) for node in imports for alias in node.names}
    for topic, pattern in _TOPICS.items():
        yield f"## {topic}"
        names = [name for name in left if re.search(pattern, defined_in[name])]
        if topic == "Errors":
            yield _errors([left.pop(name) for name in names])
            continue
        for name in names:
            yield from _entry(name, left.pop(name))
    assert not left, f"No heading fits {', '.join(left)}."
    for module in others:
        yield f"## `{module}`"
        for name, thing in public.exports(module).items():
            yield from _entry(name, thing)


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if name in _VALUES:
        yield _VALUES[name]
        return
    if (parameters := public.parameters(thing)) is not None:
        yield _block(_signature(name, thing, parameters))
    yield from _described(thing)
    if inspect.isclass(thing):
        yield from _contents(thing, {parameter.name for parameter in parameters or ()})


def _contents(kind: type, given: set[str]) -> Iterator[str]:
    bases = [base for base in kind.__mro__[1:] if _is_exported(base)]
    inherited = {name for base in bases for name in (*public.members(base), *public.fields(base))}
    members = {name: value for name, value in public.members(kind).items() if name not in inherited}
    methods = {name: value for name, value in members.items() if inspect.isfunction(value)}
    about = [f"A kind of `{bases[0].__name__}`."] if bases else []
    if isinstance(tag := vars(kind).get("type"), str):
        about.append(f'Its `type` is `"{tag}"`.')
    attributes = [*public.fields(kind), *members]
    if own := [f"`{name}`" for name in attributes if name not in {*inherited, *given, *methods}]:
        about.append(f"Attributes: {', '.join(own)}.")
    if about:
        yield " ".join(about)
    for name, method in methods.items():
        yield f"#### `{_signature(name, method, public.parameters(method) or [])}`"
        yield from _described(method)


def _is_exported(kind: type) -> bool:
    return kind in public.exports(public.MODULES[0]).values()


def _described(thing: Any) -> Iterator[str]:
    doc = docstring_parser.parse(inspect.getdoc(thing) or "")
    yield from filter(None, (doc.short_description, doc.long_description))
    params = doc.params
    for base in getattr(thing, "__mro__", ())[1:]:
        if not params and public.is_ours(base) and not _is_exported(base):
            params = docstring_parser.parse(inspect.getdoc(base) or "").params
    notes = [f"- `{note.arg_name}`: {_line(note.description)}" for note in params]
    notes += [f"- Raises `{note.type_name}`: {_line(note.description)}" for note in doc.raises]
    if notes:
        yield "\n".join(notes)


def _signature(name: str, thing: Any, parameters: list[inspect.Parameter]) -> str:
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    call = re.sub(r"<function .*? at 0x\w+>|<factory>", "...", f"{name}{bare}")
    if inspect.isasyncgenfunction(inspect.unwrap(thing)):
        return f"async with {call} as events"
    if inspect.isfunction(thing) and (result := thing.__annotations__.get("return")):
        shown = result if isinstance(result, str) else inspect.formatannotation(result)
        call += " -> " + re.sub(r"(\w+\.)+", "", shown)
    return f"await {call}" if inspect.iscoroutinefunction(thing) else call


def _block(code: str) -> str:
    return f"```py\n{textwrap.fill(code, _WIDTH, subsequent_indent='    ')}\n```"


def _errors(kinds: list[Any]) -> str:
    def lineage(kind: Any) -> list[str]:
        return [base.__name__ for base in reversed(kind.__mro__) if base in kinds]

    def row(kind: Any) -> tuple[str, ...]:
        above = "".join(f"`{name}`" for name in lineage(kind)[-2:-1])
        has = ", ".join(f"`{name}`" for name in public.fields(kind) if name != "code")
        return f"`{kind.__name__}`", above, f"`{kind.code}`", has, _line(kind.__doc__)

    rows = list(map(row, sorted(kinds, key=lineage)))
    return _table(("Error", "A kind of", "`code`", "Attributes", "Means"), rows)


def command_line() -> Iterator[str]:
    yield "# Command-line reference"
    yield f"{_NOTICE} the commands. [The command line](cli.md) is the guide."
    _, *commands = public.commands().items()
    helps = {name: _help(name, command) for name, command in commands}
    first, *rest = helps.values()
    shared = [row for row in first if all(row in rows for rows in rest)]
    yield _table(("Every command takes", "Meaning"), shared)
    for name, command in commands:
        yield f"## {name}"
        yield inspect.cleandoc(command.help)
        if own := [row for row in helps[name] if row not in shared]:
            yield _table(("Takes", "Meaning"), own)


def _help(name: str, command: Any) -> list[tuple[str, ...]]:
    context = command.make_context(name, [], resilient_parsing=True)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    return [
        (f"`{words.replace(' <str>', '').replace(' <list[str]>', '...')}`", _line(text))
        for words, text in records
    ]


def _line(text: str | None) -> str:
    return " ".join((text or "").split())


def _table(heads: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (heads, *rows))
    head, *body = (f"| {line} |" for line in lines)
    return "\n".join([head, "|---" * len(heads) + "|", *body])


PAGES: dict[str, Callable[[], Iterator[str]]] = {"api.md": api, "cli-reference.md": command_line}


def text_of(page: str) -> str:
    return "\n\n".join(PAGES[page]()) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        (DOCS / name).write_text(text_of(name))
