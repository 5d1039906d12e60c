"""The filters that lists of runs and of requests share: labels, words and times."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json
from purra_interaction.base.times import given_instant
from purra_interaction.domain.search import folded
from purra_interaction.errors import InvalidArgument
from purra_interaction.storage.engine.query import Query, Tx, param
from purra_interaction.storage.records.labels import Owner
from purra_interaction.storage.tables import labels

T = TypeVar("T")

_COMMON = 50  # a label is common if more than this many runs, or requests, have it
_ESCAPE = "!"
_LITERAL = str.maketrans({special: _ESCAPE + special for special in f"%_{_ESCAPE}"})

_IS_COMMON = {
    owner: Query[tuple[int]](
        sa.select(labels.c[owner])
        .where(labels.c.name == param("name"), labels.c.value == param("value"))
        .where(labels.c[owner].is_not(None))
        .order_by(labels.c[owner])
        .limit(1)
        .offset(_COMMON)
    )
    for owner in ("run", "request")
}


class Shape(NamedTuple):
    """All that the statement for a `Match` depends on."""

    labels: int
    words: int
    since: bool
    until: bool


@dataclass(frozen=True, slots=True)
class Match:
    labels: Mapping[str, str] = field(default_factory=dict)
    words: tuple[str, ...] = ()
    since: int | None = None
    until: int | None = None

    @classmethod
    def of(
        cls,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> "Match":
        """From a user's arguments, which it checks."""
        words = () if search is None else folded(limits.check_name("search", search)).split()
        if search is not None and not 1 <= len(words) <= limits.SEARCH_WORDS:
            raise InvalidArgument(f"Search for 1 to {limits.SEARCH_WORDS} words, not {search!r}.")
        pairs = limits.check_labels(labels)
        times = given_instant("since", since), given_instant("until", until)
        return cls(pairs, tuple(words), *times)

    @property
    def shape(self) -> Shape:
        times = self.since is not None, self.until is not None
        return Shape(len(self.labels), len(self.words), *times)

    def rare_label_first(self, tx: Tx, owner: Owner) -> "Match":
        """The same filter. Every row with the first label may be read, so it should be rare."""
        if len(self.labels) > 1:
            for name, value in self.labels.items():
                if not _IS_COMMON[owner].all(tx, name=name, value=value):
                    return replace(self, labels={name: value, **self.labels})
        return self

    def per_scan(self, wanted: Collection[T]) -> list[tuple[T, ...]]:
        """States or scopes, grouped by the scan that reads them.

        Each has its own ordered range of an index. But a label's index has them all in one, which
        a scan for a state that no row is in would walk to its end.
        """
        return [tuple(wanted)] if self.labels and wanted else [(each,) for each in wanted]

    def values(self) -> Json:
        values: Json = {"since": self.since, "until": self.until}
        for n, (name, value) in enumerate(self.labels.items()):
            values |= {f"label{n}": name, f"value{n}": value}
        for n, word in enumerate(self.words):
            values[f"word{n}"] = f"%{word.translate(_LITERAL)}%"
        return values


ANY = Match()


def narrowed(
    page: sa.Select[Any], table: sa.Table, owner: Owner, shape: Shape
) -> tuple[sa.Select[Any], sa.ColumnElement[int]]:
    """The statement with the filters, and the column equal to `num` by which to order and page.

    With labels, the rows come in order from the first label's index. The caller must then keep the
    planner from its other indexes.
    """
    num: sa.ColumnElement[int] = table.c.num
    for n in range(shape.labels):
        label = labels.alias(f"label{n}")
        same = label.c.name == param(f"label{n}"), label.c.value == param(f"value{n}")
        if n == 0:
            num = label.c[owner]
            page = page.where(*same, num == table.c.num)
        else:
            page = page.where(sa.exists().where(*same, label.c[owner] == table.c.num))
    for n in range(shape.words):
        page = page.where(table.c.search.like(param(f"word{n}"), escape=_ESCAPE))
    if shape.since:
        page = page.where(table.c.created_at >= param("since"))
    if shape.until:
        page = page.where(table.c.created_at < param("until"))
    return page, num


def one_of(column: sa.Column[Any], count: int, *, indexed: bool) -> sa.ColumnElement[bool]:
    """The column equals one of `count` parameters, whose values `numbered` names."""
    wanted = [param(f"{column.name}{n}", type_=column.type) for n in range(count)]
    condition = column == wanted[0] if count == 1 else column.in_(wanted)
    # No index fits this form, and PostgreSQL expects most rows to pass it. It expects few to pass
    # a test of an `unindexed` column, and would then read and sort them all to fill one page.
    return condition if indexed else sa.case((condition, sa.literal_column("1"))).is_not(None)


def numbered(**groups: Collection[object]) -> Json:
    return {f"{name}{n}": value for name, group in groups.items() for n, value in enumerate(group)}
