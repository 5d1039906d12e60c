"""Statements that are built with SQLAlchemy, compiled once, and run on the driver.

Going through a SQLAlchemy connection costs several times what SQLite spends on a statement.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import starmap
from operator import itemgetter
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from purra_interaction.storage.tables import AnyText

Row = TypeVar("Row")
param = sa.bindparam


class Tx:
    """One operation's view of a transaction."""

    def __init__(
        self, cursor: Any, dialect: sa.Dialect, now: int, is_dead: Callable[[str], bool]
    ) -> None:
        self.cursor = cursor
        self.dialect = dialect
        self.now = now
        self.is_dead = is_dead  # whether a lease's owner is known to have exited
        self.touched: dict[str, int] = {}  # root id -> its journal's new length
        self.woke = False  # whether workers have something new to do


class _Compiled:
    def __init__(self, statement: Any, dialect: sa.Dialect, suffix: str) -> None:
        compiled = statement.compile(dialect=dialect)
        self.sql = f"{compiled}{suffix}"
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        self.constants = {name: bind.value for name, bind in binds.items() if not bind.required}
        self.escaped = [name for name, bind in binds.items() if isinstance(bind.type, AnyText)]
        self.arrange = _in_order(compiled.positiontup) if dialect.positional else dict
        columns = statement.exported_columns
        self.unescaped = [i for i, col in enumerate(columns) if isinstance(col.type, AnyText)]

    def bind(self, values: dict[str, Any]) -> Any:
        for name in self.escaped:
            values[name] = AnyText.escape(values[name])
        values.update(self.constants)
        return self.arrange(values)

    def load(self, row: Sequence[Any]) -> Sequence[Any]:
        for index in self.unescaped:
            if (text := row[index]) and "\\" in text:
                row = (*row[:index], AnyText.unescape(text), *row[index + 1 :])
        return row


def _in_order(names: Sequence[str]) -> Callable[[dict[str, Any]], Any]:
    return itemgetter(*names) if len(names) > 1 else lambda values: [values[n] for n in names]


class Query(Generic[Row]):
    """A statement, and the function that builds a result from each of its rows."""

    def __init__(
        self,
        statement: Any,
        row: Callable[..., Row] = lambda *values: values,  # type: ignore[assignment]
        suffix: str = "",
    ) -> None:
        self._row = row
        self._compiled = cache(lambda dialect: _Compiled(statement, dialect, suffix))

    def run(self, tx: Tx, /, **values: Any) -> int:
        """Execute, and return how many rows changed."""
        compiled = self._compiled(tx.dialect)
        changed: int = tx.cursor.execute(compiled.sql, compiled.bind(values)).rowcount
        return changed

    def run_many(self, tx: Tx, rows: Iterable[dict[str, Any]]) -> None:
        compiled = self._compiled(tx.dialect)
        tx.cursor.executemany(compiled.sql, [compiled.bind(values) for values in rows])

    def all(self, tx: Tx, /, **values: Any) -> list[Row]:
        compiled = self._compiled(tx.dialect)
        rows = tx.cursor.execute(compiled.sql, compiled.bind(values)).fetchall()
        return list(starmap(self._row, map(compiled.load, rows) if compiled.unescaped else rows))

    def first(self, tx: Tx, /, **values: Any) -> Row | None:
        rows = self.all(tx, **values)
        return rows[0] if rows else None


def select(table: sa.Table, row: Any) -> sa.Select[Any]:
    """Select the columns that a named tuple has fields for."""
    return sa.select(*(table.c[name] for name in row._fields))


def insert(table: sa.Table, *columns: str) -> sa.Insert:
    names = columns or [name for name in table.c.keys() if name != "num"]  # noqa: SIM118
    return table.insert().inline().values({name: param(name) for name in names})


def update(table: sa.Table, by: str, *columns: str) -> sa.Update:
    """Set each column to the parameter of the same name, where column `by` equals `:which`."""
    return (
        table.update().where(table.c[by] == param("which")).values({c: param(c) for c in columns})
    )


def unless_locked(key: sa.Column[Any]) -> Any:
    """A condition for `update` by this key: skip the row if another transaction has locked it."""
    same = key.table.alias("same").c[key.key]
    row = sa.select(same).where(same == param("which"))
    return key == row.with_for_update(key_share=True, skip_locked=True).scalar_subquery()


def unindexed(column: Any) -> Any:
    """Stop the planner from using this text column's index, which matches too many rows."""
    return column.concat(sa.literal_column("''"))


def scalar(value: Any) -> Any:
    return value


def among(column: Any, count: int) -> Any:
    """`column IN (...)` with `count` parameters. Pass their values with `spread`."""
    return column.in_([param(name, type_=column.type) for name in _names(count)])


def spread(values: Sequence[object]) -> dict[str, Any]:
    return dict(zip(_names(len(values)), values, strict=True))


@cache
def _names(count: int) -> list[str]:
    return [f"v{index}" for index in range(count)]
