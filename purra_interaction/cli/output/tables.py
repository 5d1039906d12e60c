"""Tables and labelled text, measured in terminal cells so that CJK lines up."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from purra_interaction.cli.output.terminal import Heading, columns, one_line, safe

_GAP = "  "
_WIDEST_CELL = 200
_NARROWEST_CELL = 8
_NARROWEST_TEXT = 20


def table(
    rows: Sequence[dict[str, str]], elastic: Collection[str], movable: Sequence[str] = ()
) -> list[str]:
    """One line a row, under the keys as headers.

    To fit, the `movable` columns go to lines of their own under each row, the last one first. If
    that is not enough, the widest `elastic` column is cut.
    """
    names = list(rows[0])
    cells = [{name: one_line(row[name][: _WIDEST_CELL + 1]) for name in names} for row in rows]
    widths = {
        name: min(_WIDEST_CELL, max(len(name), *(width(row[name]) for row in cells)))
        for name in names
    }

    def excess() -> int:
        return sum(widths[name] for name in names) + len(_GAP) * (len(names) - 1) - columns()

    moved: list[str] = []
    for name in reversed(movable):
        if name in names and excess() > 0:
            names.remove(name)
            moved.insert(0, name)
    for _ in range(excess() if any(name in elastic for name in names) else 0):
        # The last column is the most informative, so it keeps twice the width of any other.
        name = max(
            (name for name in names if name in elastic),
            key=lambda name: widths[name] / (2 if name == names[-1] else 1),
        )
        widths[name] = max(widths[name] - 1, min(widths[name], _NARROWEST_CELL))

    def line(row: dict[str, str]) -> str:
        return _GAP.join(_fit(row[name], widths[name]) for name in names).rstrip()

    lines: list[str] = [Heading(line({name: name for name in names}))]
    for row in cells:
        lines.append(line(row))
        for name in filter(row.get, moved):
            lead = f"  {name.capitalize()}:".ljust(max(map(len, moved)) + 4)
            lines += hanging(lead, _fit(row[name], widths[name]).rstrip())
    return lines


def fields(pairs: Iterable[tuple[str, str | None]]) -> list[str]:
    """Labelled values, without the empty ones."""
    kept = [(label, value) for label, value in pairs if value]
    room = max(len(label) for label, _ in kept)
    return [line for label, value in kept for line in hanging(label.ljust(room) + _GAP, value)]


def hanging(lead: str, text: str) -> list[str]:
    """Wrap the text beside `lead`. Later lines are indented, so that none can imitate a label."""
    indent = width(lead)
    room = max(columns() - indent, _NARROWEST_TEXT)
    lines = [part for line in safe(text).expandtabs(4).split("\n") for part in _wrap(line, room)]
    return [((" " * indent if n else lead) + line).rstrip() for n, line in enumerate(lines)]


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _fit(text: str, room: int) -> str:
    if width(text) > room:
        text = _chop(text, room - 3)[0] + "..."
    return text + " " * (room - width(text))


def _wrap(text: str, room: int) -> Iterator[str]:
    line, used = "", 0
    for word in re.findall(r"[^ ]+ *| +", text) if width(text) > room else [text]:
        for piece in _chop(word, room) if width(word.rstrip()) > room else [word]:
            if line and used + width(piece.rstrip()) > room:
                yield line
                line, used = "", 0
            line, used = line + piece, used + width(piece)
    yield line


def _chop(text: str, room: int) -> list[str]:
    if text.isascii():
        return [text[start : start + room] for start in range(0, len(text), room)]
    from rich.cells import chop_cells

    return chop_cells(text, room)
