"""Rows of figures, and the Markdown that shows them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    figure: str
    detail: str = ""


def measured(work: str, value: float, unit: str, detail: str = "") -> Row:
    return Row(work, f"{round(value, 2):,}{unit}", detail)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.2f} ms"


def markdown(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
