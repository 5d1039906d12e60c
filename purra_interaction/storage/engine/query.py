"""Statements that are built with SQLAlchemy, compiled once, and run on the driver.

Going through a SQLAlchemy connection costs several times what SQLite spends on a statement.

A stored value that does not fit its column is read as a placeholder that does, so one damaged row
cannot fail a query over many. Code that acts on a row's contents uses `checked` or `intact`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from operator import contains, itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa

from purra_interaction.errors import Damaged
from purra_interaction.storage.tables import AnyText

Row = TypeVar("Row")
Values = Sequence[Any]
param = sa.bindparam

LARGEST_INTEGER = 2**31 - 1  # that an `Integer` column holds on PostgreSQL
_COUNTS = range(LARGEST_INTEGER)  # leaves room to add one
_TIMES = range(-(2**56), 2**58)  # a little more than the years 1 to 9999
_ROWS_AT_ONCE = 8
_UNREADABLE_TEXT = "\N{REPLACEMENT CHARACTER}"


class Checked(NamedTuple, Generic[Row]):
    row: Row
    damaged: tuple[str, ...]  # the columns that were read as placeholders


class Tx:
    """One operation's view of a transaction. Only `Query` calls the methods that take a statement.

    This class runs each statement at once. PostgreSQL's subclass holds back those whose results
    nobody waits for, and sends them with the next that somebody does.
    """

    def __init__(
        self, cursor: Any, dialect: sa.Dialect, now: int, is_dead: Callable[[str], bool]
    ) -> None:
        self._cursor = cursor
        self.dialect = dialect
        self.now = now
        self.is_dead = is_dead  # whether a lease's owner is known to have exited
        self.touched: dict[str, int] = {}  # root id -> its journal's new length
        self.woke = False  # whether workers have something new to do
        self.skipped: list[str] = []  # why each row that a list left out could not be read

    @property
    def cursor(self) -> Any:
        """The driver's, for SQL that is no `Query`."""
        return self._cursor

    def rows(self, sql: str, values: Values) -> Iterable[Sequence[Any]]:
        found: Iterable[Sequence[Any]] = self._cursor.execute(sql, values)
        return found

    def count(self, sql: str, values: Values) -> int:
        changed: int = self._cursor.execute(sql, values).rowcount
        return changed

    def run(self, sql: str, values: Values) -> None:
        self._cursor.execute(sql, values)

    def run_many(self, sql: str, rows: list[Values]) -> None:
        self._cursor.executemany(sql, rows)

    def expect_change(self, sql: str, values: Values) -> bool:
        return self.count(sql, values) > 0

    def wake_on_change(self, sql: str, values: Values) -> None:
        self.woke |= self.count(sql, values) > 0

    def read_ahead(self, *reads: Callable[[], object]) -> None:
        """A hint that these reads come next, in this order, so that they can share a round trip.

        PostgreSQL runs each function as far as its first statement. It keeps their results for
        when the same statements are run, unless any other is run first.
        """

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undo the block's writes if it finds damage, so that the transaction can go on."""
        self.cursor.execute("SAVEPOINT attempt")
        try:
            yield
        except Damaged:
            self.cursor.execute("ROLLBACK TO SAVEPOINT attempt")
            self.cursor.execute("RELEASE SAVEPOINT attempt")
            raise
        self.cursor.execute("RELEASE SAVEPOINT attempt")


class _Compiled:
    def __init__(self, statement: Any, dialect: sa.Dialect, suffix: str) -> None:
        compiled = statement.compile(dialect=dialect)
        self.sql = f"{compiled}{suffix}"
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        self.constants = {name: bind.value for name, bind in binds.items() if not bind.required}
        self.escaped = [name for name, bind in binds.items() if isinstance(bind.type, AnyText)]
        self.arrange = _in_order(compiled.positiontup)
        self._plain: dict[tuple[type, ...], _Plain] = {}  # by the types of a row's values
        self.columns = [
            (index, column, _valid_numbers(column), isinstance(column.type, AnyText))
            for index, column in enumerate(statement.exported_columns)
            if isinstance(column.type, sa.Text | AnyText)
            or (isinstance(column, sa.Column) and isinstance(column.type, sa.Integer))
        ]

    def bind(self, values: dict[str, Any]) -> Values:
        for name in self.escaped:
            values[name] = AnyText.escape(values[name])
        values.update(self.constants)
        return self.arrange(values)

    def load(self, stored: Values) -> tuple[Values, tuple[str, ...]]:
        """The row's values, and the names of its damaged columns."""
        types = tuple(map(type, stored))
        if (plain := self._plain.get(types)) and plain.fits(stored):
            return stored, ()
        row = list(stored)
        damaged: tuple[str, ...] = ()
        for index, column, numbers, escaped in self.columns:
            value = row[index]
            if value is None or (numbers and type(value) is int and value in numbers):
                continue
            if not numbers and type(value) is str:
                try:
                    row[index] = AnyText.unescape(value) if escaped else value
                    continue
                except ValueError:
                    pass
            row[index] = 0 if numbers else _UNREADABLE_TEXT
            damaged += (column.name,)
        if not damaged and not plain:
            self._plain[types] = _Plain.like(stored, self.columns)
        return row, damaged


class _Plain(NamedTuple):
    """What a row must be like to need no change, given that its types are those of a sound one."""

    numbers: Callable[[Values], Values]
    ranges: list[range]
    escaped: Callable[[Values], Values]

    @classmethod
    def like(cls, sound: Values, columns: list[tuple[int, Any, range | None, bool]]) -> "_Plain":
        given = [column for column in columns if sound[column[0]] is not None]
        ranges = {index: numbers for index, _, numbers, _ in given if numbers}
        escaped = [index for index, _, _, escaped in given if escaped]
        return cls(_in_order(list(ranges)), list(ranges.values()), _in_order(escaped))

    def fits(self, row: Values) -> bool:
        in_range = all(map(contains, self.ranges, self.numbers(row)))
        return in_range and "\\" not in "".join(self.escaped(row))


def _valid_numbers(column: sa.ColumnElement[Any]) -> range | None:
    if not isinstance(column.type, sa.Integer):
        return None
    if column.name == "num":  # any will do, and paging must be able to get past it
        return range(-(2**63), 2**63)
    return _TIMES if isinstance(column.type, sa.BigInteger) else _COUNTS


def _in_order(names: Sequence[Any]) -> Callable[[Any], Values]:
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

    def run(self, tx: Tx, /, **values: Any) -> None:
        """Execute before any later statement. An error may be raised only by that one."""
        compiled = self._compiled(tx.dialect)
        tx.run(compiled.sql, compiled.bind(values))

    def run_many(self, tx: Tx, rows: Iterable[dict[str, Any]]) -> None:
        compiled = self._compiled(tx.dialect)
        tx.run_many(compiled.sql, [compiled.bind(values) for values in rows])

    def count(self, tx: Tx, /, **values: Any) -> int:
        """Execute, and return how many rows changed. On PostgreSQL this takes a round trip."""
        compiled = self._compiled(tx.dialect)
        return tx.count(compiled.sql, compiled.bind(values))

    def expect_change(self, tx: Tx, /, **values: Any) -> bool:
        """Execute, and return whether a row changed, where one nearly always does.

        PostgreSQL returns True without waiting. If that was wrong, nothing is stored, and the
        operation runs again and gets the true answer.
        """
        compiled = self._compiled(tx.dialect)
        return tx.expect_change(compiled.sql, compiled.bind(values))

    def wake_on_change(self, tx: Tx, /, **values: Any) -> None:
        """Execute, and wake the workers after the commit if a row changed."""
        compiled = self._compiled(tx.dialect)
        tx.wake_on_change(compiled.sql, compiled.bind(values))

    def all(self, tx: Tx, /, **values: Any) -> list[Row]:
        return [self._row(*row) for row, _ in self._load(tx, values)]

    def checked(self, tx: Tx, /, **values: Any) -> list[Checked[Row]]:
        return [Checked(self._row(*row), damaged) for row, damaged in self._load(tx, values)]

    def intact(self, tx: Tx, what: str, /, **values: Any) -> list[Row]:
        """As `all`, but raises `Damaged` rather than return a placeholder."""
        loaded = list(self._load(tx, values))
        if any(damaged for _, damaged in loaded):
            raise damage_in(what)
        return [self._row(*row) for row, _ in loaded]

    def only_damaged(self, tx: Tx, /) -> list[Checked[Row]]:
        return [Checked(self._row(*row), names) for row, names in self._load(tx, {}) if names]

    def _load(self, tx: Tx, values: dict[str, Any]) -> Iterator[tuple[Values, tuple[str, ...]]]:
        compiled = self._compiled(tx.dialect)
        return map(compiled.load, tx.rows(compiled.sql, compiled.bind(values)))

    def first(self, tx: Tx, /, **values: Any) -> Row | None:
        rows = self.all(tx, **values)
        return rows[0] if rows else None


class Inserts:
    """Adds rows with few statements. A row has every column in order, and none is `AnyText`."""

    def __init__(self, table: sa.Table) -> None:
        def compiled(dialect: sa.Dialect, count: int) -> str:
            names = table.c.keys()
            rows: list[dict[str, Any]] = [
                {name: param(f"{name}_{n}") for name in names} for n in range(count)
            ]
            return str(table.insert().inline().values(rows).compile(dialect=dialect))

        self._sql = cache(compiled)

    def run(self, tx: Tx, rows: Sequence[Values]) -> None:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            tx.run(self._sql(tx.dialect, len(some)), [*chain(*some)])


def damage_in(what: str) -> Damaged:
    return Damaged(f"The stored {what} is damaged. Restore a backup.")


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
