"""Rows, their targets, and the Markdown that shows them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    figure: str
    target: str = ""
    verdict: str = ""
    detail: str = ""


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def at_least(work: str, value: float, target: float, unit: str, detail: str = "") -> Row:
    figure = f"{round(value, 2):,}{unit}"
    return Row(work, figure, f"≥ {target:,}{unit}", verdict(value >= target), detail)


def at_most(work: str, value: float, target: float, unit: str, detail: str = "") -> Row:
    figure = f"{round(value, 2):,}{unit}"
    return Row(work, figure, f"≤ {target:,}{unit}", verdict(value <= target), detail)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.2f} ms"


def markdown(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
