"""A tree's events, with the facts that a run's page needs and no event carries."""

from dataclasses import dataclass, field
from datetime import datetime

from purra_interaction.api.run import Run
from purra_interaction.base.times import moment
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.journal.to_events import fold_event
from purra_interaction.domain.rules import spending
from purra_interaction.domain.types.events import Event
from purra_interaction.domain.types.messages import ToolCall
from purra_interaction.domain.types.runs import RunInfo
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.records import journal, rows, runs


@dataclass(frozen=True, slots=True)
class Meter:
    """How much of one budget is spent."""

    budget: str
    used: float
    limit: float

    @classmethod
    def of(cls, tree: Tree, budget: str) -> "Meter":
        return cls(budget, spending.USED[budget](tree), tree.limits[budget])

    @property
    def is_low(self) -> bool:
        return self.used >= spending.WARN_AT * self.limit


@dataclass(slots=True)
class RunRecord:
    info: RunInfo  # of the root
    tree: Tree  # its working time is counted up to `now`
    now: datetime  # by the database's clock
    abandoned: bool  # it is stored as running, but its executor has exited or lost its lease
    superseded_by: str | None  # a later turn that has begun, so that this one cannot proceed
    events: list[Event] = field(default_factory=list)
    written: dict[str, ToolCall] = field(default_factory=dict)  # by id, as the model wrote them


async def record_of(run: Run) -> RunRecord:
    def read(tx: Tx) -> tuple[RunRecord, list[tuple[e.Entry, int]], int]:
        root = rows.root(tx, run._scope, run.id)
        info = rows.run_view(tx, rows.run(tx, run._scope, root.id))
        abandoned = root.status == "running" and runs.is_free(tx, root)
        turn = runs.current_turn(tx, root.scope, root.conversation) if root.conversation else None
        later = turn.id if turn and turn.comes_after(root) else None
        record = RunRecord(info, Tree(root.id), moment(tx.now), abandoned, later)
        return record, journal.read(tx, root, 0), tx.now

    record, entries, now = await run._backend.read_after_timers(run._scope, read, run.id)
    with rows.reading_stored(f"journal of run {record.tree.id}"):
        for entry, at in entries:
            _add(record, entry, at)
    if not record.abandoned:
        record.tree.pass_time(now)
    return record


def _add(record: RunRecord, entry: e.Entry, at: int) -> None:
    tree = record.tree
    record.events.append(fold_event(tree, entry, at))
    if isinstance(entry, e.Replied | e.RunBegun):
        record.written.update((call.id, call.message) for call in tree.runs[entry.run].calls)
