"""Filling a page with the rows that can be read. The others are logged, and take no place in it."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from purra_interaction.base.log import log
from purra_interaction.errors import UnreadableData
from purra_interaction.storage.engine.query import Checked, Query, Tx
from purra_interaction.storage.records import rows

Row = TypeVar("Row", bound=tuple[Any, ...])
View = TypeVar("View")


def scan(tx: Tx, query: Query[Row], after: int, **values: Any) -> Iterator[Checked[Row]]:
    """All the rows of a query that takes `after` and `limit`, and selects `num` first."""
    while batch := query.checked(tx, after=after, **values):
        yield from batch
        if len(batch) < values["limit"]:
            return
        after = batch[-1].row[0]


def merged(scans: Iterable[Iterator[Checked[Row]]], reverse: bool) -> Iterator[Checked[Row]]:
    return heapq.merge(*scans, key=lambda found: found.row[0], reverse=reverse)


def readable(
    tx: Tx,
    what: str,
    found: Iterable[Checked[Any]],
    view: Callable[[Any], View],
    limit: int | None = None,
    keep: Callable[[View], bool] | None = None,
) -> list[View]:
    """Views of the first `limit` readable rows. `tx.skipped` tells of those passed over."""

    def views() -> Iterator[View]:
        for each in found:
            try:
                with rows.reading_stored(f"{what} {each.row.id}"):
                    shown = view(rows.usable(what, each))
            except UnreadableData as error:
                tx.skipped.append(str(error))
                log.warning("Left out of a list: %s", error, extra={"skipped": True})
            else:
                if keep is None or keep(shown):
                    yield shown

    return list(islice(views(), limit))
