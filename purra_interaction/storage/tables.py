"""The declared schema. The migrations must build exactly this.

The journal is the truth about a run tree. Rows in `runs` and `requests` hold its current state
for indexed look-up, and change in the same transaction. Times are microseconds since 1970.
Payloads are JSON in text columns, because PostgreSQL's jsonb refuses NUL and reorders keys.
"""

import json
from typing import Any

import sqlalchemy as sa

from purra_interaction.base.jsontext import dumps
from purra_interaction.base.times import NEVER
from purra_interaction.domain.types.states import REQUEST, RUN, VERBS


class AnyText(sa.TypeDecorator[str]):
    """Text that may hold NUL or lone surrogates: stored escaped, as a JSON string unquoted."""

    impl = sa.Text
    cache_ok = True

    @staticmethod
    def escape(text: str | None) -> str | None:
        return text and dumps(text)[1:-1]

    @staticmethod
    def unescape(text: str | None) -> str | None:
        return json.loads(f'"{text}"') if text and "\\" in text else text


# Compared by bytes whatever the server's locale, so that an id prefix can be found by a range scan.
_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _serial() -> sa.Column[int]:
    return sa.Column("num", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _required(name: str, kind: Any, *constraints: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *constraints, nullable=False)


def _one_of(column: str, values: Any, name: str) -> sa.CheckConstraint:
    # Not IN, for which SQLite builds a temporary table at every write.
    return sa.CheckConstraint(" OR ".join(f"{column} = {value!r}" for value in values), name=name)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    return sa.Index(name, *columns, unique=unique, sqlite_where=sa.text(where))


def declare_for_postgres() -> None:
    """Give the partial indexes their conditions on PostgreSQL too. This is not done at import,
    because it loads the PostgreSQL dialect, which would slow every start on SQLite."""
    for index in (index for table in metadata.tables.values() for index in table.indexes):
        index.dialect_kwargs["postgresql_where"] = index.dialect_kwargs.get("sqlite_where")


metadata = sa.MetaData()

definitions = sa.Table(
    "purra_definitions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _required("body", sa.Text),
)

runs = sa.Table(
    "purra_runs",
    metadata,
    _serial(),
    _required("id", _ID),
    sa.Column("root", sa.BigInteger, sa.ForeignKey("purra_runs.num")),  # null on a root
    sa.Column("parent_id", sa.Text),
    _required("scope", AnyText),
    _required("preset_id", AnyText),
    _required("preset_revision", AnyText),
    _required("definition", sa.Text, sa.ForeignKey("purra_definitions.id")),
    _required("title", AnyText),
    sa.Column("conversation", AnyText),
    sa.Column("turn", sa.Integer),
    sa.Column("status", sa.Text),  # null on a child that has not ended
    _required("summary", sa.Text),
    _required("seq", sa.Integer),
    _required("fence", sa.Integer),
    sa.Column("owner", sa.Text),
    sa.Column("runnable_at", sa.BigInteger),  # when it became ready, or when its lease expires
    # How many executors have died while running it since it last made progress.
    sa.Column("strikes", sa.Integer, key="deaths", nullable=False),
    sa.Column("blocked", AnyText),  # why a worker could not continue it
    sa.Column("skipped_by", sa.Text),  # the workers that could not continue it
    sa.Column("due_at", sa.BigInteger),  # the deadline, until the run ends
    _required("created_at", sa.BigInteger),
    sa.Column("ended_at", sa.BigInteger),
    sa.Column("queued", sa.SmallInteger),  # 1 until a queued turn is dequeued, even if it ends
    sa.Column("search", sa.Text),  # a root's title, as domain/search.py folds it
    # 1 if `skipped_by` is set. It keeps such runs apart in the queue: see records/queue.py.
    sa.Column("skipped", sa.SmallInteger, nullable=False, server_default=sa.text("0")),
    _one_of("status", RUN, "purra_runs_status"),
    sa.CheckConstraint(
        "root IS NOT NULL OR (status IN ('ready', 'running')) = (runnable_at IS NOT NULL)",
        name="purra_runs_runnable",
    ),
    sa.CheckConstraint("owner IS NULL OR runnable_at IS NOT NULL", name="purra_runs_leased"),
    sa.Index("purra_runs_by_id", "id", unique=True),
    _partial("purra_runs_by_status", "status", "num", where="root IS NULL"),
    _partial("purra_runs_by_scope", "scope", "status", "num", where="root IS NULL"),
    _partial("purra_runs_by_root", "root", where="root IS NOT NULL"),
    # A ready or running root is in one of these two. The second has the leased, parked and queued.
    _partial(
        "purra_runs_by_queue",
        *("skipped", "preset_id", "preset_revision", "scope", "runnable_at"),
        where=f"owner IS NULL AND runnable_at < {NEVER}",
    ),
    _partial(
        "purra_runs_by_runnable", "runnable_at", where=f"owner IS NOT NULL OR runnable_at = {NEVER}"
    ),
    _partial("purra_runs_by_blocked", "status", "num", where="blocked IS NOT NULL"),
    _partial("purra_runs_by_scope_blocked", "scope", "status", "num", where="blocked IS NOT NULL"),
    _partial("purra_runs_by_due", "due_at", where="due_at IS NOT NULL"),
    _partial(
        "purra_runs_by_turn",
        *("scope", "conversation", "turn"),
        where="conversation IS NOT NULL",
        unique=True,
    ),
    _partial(
        "purra_runs_one_live_turn",
        *("scope", "conversation"),
        where="conversation IS NOT NULL AND ended_at IS NULL AND queued IS NULL",
        unique=True,
    ),
)

# A partial index is used only if the statement has its condition, with the number written out.
NEVER_SQL = sa.literal_column(str(NEVER), sa.BigInteger)


def in_queue(table: Any) -> Any:
    """The condition of `purra_runs_by_queue`, for `runs` or an alias of it."""
    return table.c.owner.is_(None) & (table.c.runnable_at < NEVER_SQL)


journal = sa.Table(
    "purra_journal",
    metadata,
    sa.Column("root", sa.BigInteger, sa.ForeignKey("purra_runs.num"), primary_key=True),
    sa.Column("seq", sa.Integer, primary_key=True),
    _required("at", sa.BigInteger),
    _required("tag", sa.Text),
    _required("version", sa.SmallInteger),
    _required("body", sa.Text),
)

# The data of the attachments that a tree's journal refers to. It is deleted along with the root.
attachments = sa.Table(
    "purra_attachments",
    metadata,
    sa.Column(
        "root", sa.BigInteger, sa.ForeignKey("purra_runs.num", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("digest", sa.Text, primary_key=True),
    _required("media_type", sa.Text),
    _required("data", sa.LargeBinary),
)

requests = sa.Table(
    "purra_requests",
    metadata,
    _serial(),
    _required("id", _ID),
    sa.Column("root_id", _ID, sa.ForeignKey("purra_runs.id")),  # null if it came from store.ask
    sa.Column("run_id", AnyText),  # from store.ask: the run that was started with its answer
    _required("scope", AnyText),
    _required("kind", sa.Text),
    _required("state", sa.Text),
    _required("revision", sa.Integer),
    _required("body", sa.Text),
    sa.Column("settlement", sa.Text),
    sa.Column("progress", sa.Text),  # its votes, escalations and latest reminder
    _required("created_at", sa.BigInteger),
    sa.Column("settled_at", sa.BigInteger),
    _required("changed_at", sa.BigInteger),
    sa.Column("expires_at", sa.BigInteger),
    sa.Column("due_at", sa.BigInteger),  # its next expiry, escalation or reminder, while it waits
    sa.Column("risk", sa.Text),  # of its call, if it has one
    sa.Column("search", sa.Text),  # see domain/search.py
    _one_of("kind", VERBS, "purra_requests_kind"),
    _one_of("state", REQUEST, "purra_requests_state"),
    sa.CheckConstraint(
        "state = 'cancelled' OR (state IN ('waiting', 'expired')) = (settlement IS NULL)",
        name="purra_requests_settled",
    ),
    sa.Index("purra_requests_by_id", "id", unique=True),
    sa.Index("purra_requests_by_root", "root_id", "state"),
    sa.Index("purra_requests_by_state", "state", "num"),
    sa.Index("purra_requests_by_scope", "scope", "state", "num"),
    _partial("purra_requests_by_due", "due_at", where="due_at IS NOT NULL"),
    _partial(
        "purra_requests_waiting",
        *("kind", "scope", "created_at", "expires_at"),
        where="state = 'waiting'",
    ),
)

# An index of the labels in the summaries of root runs and in the bodies of requests.
labels = sa.Table(
    "purra_labels",
    metadata,
    _serial(),
    _required("name", AnyText),
    _required("value", AnyText),
    sa.Column("run", sa.BigInteger, sa.ForeignKey("purra_runs.num", ondelete="CASCADE")),
    sa.Column("request", sa.BigInteger, sa.ForeignKey("purra_requests.num", ondelete="CASCADE")),
    sa.CheckConstraint("(run IS NULL) <> (request IS NULL)", name="purra_labels_about"),
    _partial("purra_labels_of_run", "run", where="run IS NOT NULL"),
    _partial("purra_labels_of_request", "request", where="request IS NOT NULL"),
    _partial("purra_labels_to_run", "name", "value", "run", where="run IS NOT NULL"),
    _partial("purra_labels_to_request", "name", "value", "request", where="request IS NOT NULL"),
)

# The checkpoint and the claim of a request from store.ask, which belongs to no run.
asks = sa.Table(
    "purra_asks",
    metadata,
    sa.Column("request_id", _ID, sa.ForeignKey("purra_requests.id"), primary_key=True),
    sa.Column("owner", sa.Text),  # who last claimed it
    sa.Column("held_until", sa.BigInteger),
    _required("checkpoint", sa.Text),
)

# No foreign key: a key is kept when its run is deleted, so that sending it again starts nothing.
# `key` and `digest` are hashes: see records/keys.py.
keys = sa.Table(
    "purra_keys",
    metadata,
    sa.Column("scope", AnyText, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("key", AnyText, primary_key=True),
    _required("digest", sa.Text),
    _required("id", sa.Text),
    sa.Index("purra_keys_by_id", "id"),
)

# One row, from the first use of a key: the salt of their hashes.
salts = sa.Table(
    "purra_salts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _required("salt", sa.Text),
)

# See domain/journal/to_audit.py. No foreign key: a record outlives an erased run.
audit = sa.Table(
    "purra_audit",
    metadata,
    _serial(),
    _required("at", sa.BigInteger),
    _required("scope", AnyText),
    _required("type", sa.Text),
    sa.Column("subject", _ID),  # the id of a root run, or of a question that has no run
    sa.Column("call", sa.Text),
    _required("facts", sa.Text),
    sa.Column("content", sa.Text),  # null once erased
    sa.Index("purra_audit_by_time", "at", "num"),
    sa.Index("purra_audit_by_scope", "scope", "at", "num"),
    sa.Index("purra_audit_by_subject", "subject", "call", unique=True),
)

grants = sa.Table(
    "purra_grants",
    metadata,
    sa.Column("id", _ID, primary_key=True),
    _required("scope", AnyText),
    _required("preset_id", AnyText),
    _required("tool", AnyText),
    sa.Column("granted_by", AnyText),
    _required("created_at", sa.BigInteger),
    sa.Index("purra_grants_by_tool", "scope", "preset_id", "tool", unique=True),
)

receivers = sa.Table(
    "purra_receivers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # a digest of the other two
    _required("name", AnyText),
    sa.Column("scope", AnyText),  # null for every scope
    sa.Column("paused_until", sa.BigInteger),  # it asked to be sent nothing before then
    sa.Column("gone_at", sa.BigInteger),  # when it asked to be sent nothing more
    sa.Column("types", sa.Text),  # those that it is sent, between spaces; null for the default ones
)

# The outbox. A row is deleted once it is delivered, or along with its receiver, request or run.
deliveries = sa.Table(
    "purra_deliveries",
    metadata,
    _serial(),
    _required("receiver_id", sa.Text, sa.ForeignKey("purra_receivers.id", ondelete="CASCADE")),
    _required("id", sa.Text),
    _required("type", sa.Text),
    _required("at", sa.BigInteger),
    sa.Column("request_id", _ID, sa.ForeignKey("purra_requests.id", ondelete="CASCADE")),
    sa.Column("run_id", _ID, sa.ForeignKey("purra_runs.id", ondelete="CASCADE")),
    _required("attempts", sa.Integer),
    sa.Column("due_at", sa.BigInteger),  # 0 if new, the end of a lease or back-off, null if failed
    sa.Column("error", AnyText),
    sa.CheckConstraint("(request_id IS NULL) <> (run_id IS NULL)", name="purra_deliveries_about"),
    sa.Index("purra_deliveries_by_id", "receiver_id", "id", unique=True),
    sa.Index("purra_deliveries_by_due", "receiver_id", "due_at", "num"),
    sa.Index("purra_deliveries_by_request", "request_id"),
    sa.Index("purra_deliveries_by_run", "run_id"),
)

# Who is signed in to `purra serve`. See admin/sessions.py.
sessions = sa.Table(
    "purra_sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _required("proof", sa.Text),
    _required("expires_at", sa.BigInteger),
)

# The Slack messages that show a request. They are forgotten along with it.
slack_messages = sa.Table(
    "purra_slack_messages",
    metadata,
    sa.Column(
        "request_id", _ID, sa.ForeignKey("purra_requests.id", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("channel", sa.Text, primary_key=True),
    sa.Column("ts", sa.Text, primary_key=True),
)

# Tell whether a commit happened on a lost connection. See engine/postgres/connections.py.
receipts = sa.Table(
    "purra_receipts",
    metadata,
    sa.Column("writer", sa.Text, primary_key=True),
    _required("serial", sa.BigInteger),
    _required("at", sa.BigInteger),
)
