"""Add votes, attachments, queued turns, sessions, labels, search and the audit trail."""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import sqlalchemy as sa
from alembic import op
from alembic.util import CommandError

from purra_interaction.base.jsontext import dumps, loads
from purra_interaction.base.times import NEVER
from purra_interaction.domain.journal import to_audit
from purra_interaction.domain.journal.codec import decode, decode_settlement
from purra_interaction.domain.journal.entries import Decided
from purra_interaction.domain.journal.fold import Tree
from purra_interaction.domain.search import folded, text_of_request
from purra_interaction.errors import UnreadableData
from purra_interaction.storage.records.keys import hashed
from purra_interaction.storage.records.rows import UNREADABLE
from purra_interaction.storage.tables import AnyText

revision = "0002"
down_revision = "0001"

_UNREADABLE = (UnreadableData, *UNREADABLE)
_PAGE = 500


def upgrade() -> None:
    # Beside Alembic's own column, in the one row that every transaction already reads.
    op.add_column("purra_alembic_version", sa.Column("oldest_revision", sa.Text()))
    op.execute("UPDATE purra_alembic_version SET oldest_revision = '0002'")
    op.create_table(
        "purra_attachments",
        sa.Column(
            "root",
            sa.BigInteger(),
            sa.ForeignKey("purra_runs.num", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "purra_sessions",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("proof", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
    )
    # The votes, escalations and reminders of a request that has a policy.
    op.add_column("purra_requests", sa.Column("progress", sa.Text()))
    # What a receiver has asked for: a wait (Retry-After), or no more notifications (410).
    op.add_column("purra_receivers", sa.Column("paused_until", sa.BigInteger()))
    op.add_column("purra_receivers", sa.Column("gone_at", sa.BigInteger()))
    # The types of notification that a receiver has chosen.
    op.add_column("purra_receivers", sa.Column("types", sa.Text()))
    op.create_table(
        "purra_slack_messages",
        sa.Column(
            "request_id",
            sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
            sa.ForeignKey("purra_requests.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("channel", sa.Text(), primary_key=True),
        sa.Column("ts", sa.Text(), primary_key=True),
    )
    # For listing the runs that no worker can continue.
    blocked = sa.text("blocked IS NOT NULL")
    for name, columns in (
        ("purra_runs_by_blocked", ["status", "num"]),
        ("purra_runs_by_scope_blocked", ["scope", "status", "num"]),
    ):
        op.create_index(name, "purra_runs", columns, sqlite_where=blocked, postgresql_where=blocked)
    # Queued turns wait behind a conversation's one live turn.
    op.add_column("purra_runs", sa.Column("queued", sa.SmallInteger()))
    live = sa.text("conversation IS NOT NULL AND ended_at IS NULL AND queued IS NULL")
    op.drop_index("purra_runs_one_live_turn", "purra_runs")
    op.create_index(
        "purra_runs_one_live_turn",
        "purra_runs",
        ["scope", "conversation"],
        unique=True,
        sqlite_where=live,
        postgresql_where=live,
    )
    # For counting the requests that wait, without reading their rows.
    waiting = sa.text("state = 'waiting'")
    op.create_index(
        "purra_requests_waiting",
        "purra_requests",
        ["kind", "scope", "created_at", "expires_at"],
        sqlite_where=waiting,
        postgresql_where=waiting,
    )
    _add_queue()
    _add_labels()
    _add_search()
    _hash_keys()
    _add_audit()


def _add_queue() -> None:
    """Ready runs move to an index of their own, where a worker finds them by preset and scope."""
    op.add_column(
        "purra_runs",
        sa.Column("skipped", sa.SmallInteger(), nullable=False, server_default=sa.text("0")),
    )
    op.execute(
        "UPDATE purra_runs SET skipped = 1 WHERE runnable_at IS NOT NULL AND skipped_by IS NOT NULL"
    )
    op.drop_index("purra_runs_by_runnable", "purra_runs")
    for name, columns, condition in (
        (
            "purra_runs_by_queue",
            ["skipped", "preset_id", "preset_revision", "scope", "runnable_at"],
            f"owner IS NULL AND runnable_at < {NEVER}",
        ),
        ("purra_runs_by_runnable", ["runnable_at"], f"owner IS NOT NULL OR runnable_at = {NEVER}"),
    ):
        where = sa.text(condition)
        op.create_index(name, "purra_runs", columns, sqlite_where=where, postgresql_where=where)


def _add_labels() -> None:
    op.create_table(
        "purra_labels",
        sa.Column("num", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("run", sa.BigInteger(), sa.ForeignKey("purra_runs.num", ondelete="CASCADE")),
        sa.Column(
            "request", sa.BigInteger(), sa.ForeignKey("purra_requests.num", ondelete="CASCADE")
        ),
        sa.CheckConstraint("(run IS NULL) <> (request IS NULL)", name="purra_labels_about"),
    )
    for owner in ("run", "request"):
        has = sa.text(f"{owner} IS NOT NULL")
        for name, columns in (("of", [owner]), ("to", ["name", "value", owner])):
            op.create_index(
                f"purra_labels_{name}_{owner}",
                "purra_labels",
                columns,
                sqlite_where=has,
                postgresql_where=has,
            )


def _add_search() -> None:
    """The text is derived, so today's code makes it. A damaged row is left with none."""
    op.add_column("purra_runs", sa.Column("search", sa.Text()))
    op.add_column("purra_requests", sa.Column("risk", sa.Text()))
    op.add_column("purra_requests", sa.Column("search", sa.Text()))
    _fill(
        "SELECT num, title FROM purra_runs AS r WHERE root IS NULL AND",
        "UPDATE purra_runs SET search = :search WHERE num = :num",
        lambda title: {"search": folded(AnyText.unescape(title) or "")},
    )
    _fill(
        "SELECT r.num, t.search, r.body FROM purra_requests AS r"
        " LEFT JOIN purra_runs AS t ON t.id = r.root_id WHERE",
        "UPDATE purra_requests SET search = :search, risk = :risk WHERE num = :num",
        _of_request,
    )


def _of_request(task: str | None, text: str) -> dict[str, Any]:
    body = json.loads(text)
    return {"search": text_of_request(task or "", body), "risk": body.get("call", {}).get("risk")}


def _fill(select: str, update: str, derive: Callable[..., dict[str, Any]]) -> None:
    connection, after = op.get_bind(), 0
    page = sa.text(f"{select} r.num > :after ORDER BY r.num LIMIT {_PAGE}")
    while found := connection.execute(page, {"after": after}).all():
        values = []
        for num, *columns in found:
            with suppress(*_UNREADABLE):
                values.append({"num": num, **derive(*columns)})
        if values:
            connection.execute(sa.text(update), values)
        after = found[-1].num


def _hash_keys() -> None:
    """Schema 0001 stored keys as given. A row that is damaged is left as it is."""
    salts = op.create_table(
        "purra_salts",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("salt", sa.Text(), nullable=False),
    )
    op.create_index("purra_keys_by_id", "purra_keys", ["id"])
    connection, salt = op.get_bind(), secrets.token_hex(16)
    rehash = sa.text(
        "UPDATE purra_keys SET key = :new, digest = :digest"
        " WHERE scope = :scope AND kind = :kind AND key = :key"
    )
    found = connection.execute(sa.text("SELECT scope, kind, key, digest FROM purra_keys")).all()
    for page in _pages(_with_hashes(found, salt)):
        connection.execute(rehash, page)
    if found:
        op.bulk_insert(salts, [{"id": "keys", "salt": salt}])


def _with_hashes(keys: Iterable[Any], salt: str) -> Iterator[dict[str, Any]]:
    for scope, kind, key, digest in keys:
        with suppress(*_UNREADABLE):
            texts = str(AnyText.unescape(scope)), str(AnyText.unescape(key))
            hashes = {"new": hashed(salt, *texts), "digest": hashed(salt, *texts, digest)}
            yield {"scope": scope, "kind": kind, "key": key, **hashes}


def _pages(rows: Iterator[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """PostgreSQL ends a migration that sends nothing for a minute, so rows go as they are made."""
    while page := list(islice(rows, _PAGE)):
        yield page


def _add_audit() -> None:
    audit = op.create_table(
        "purra_audit",
        sa.Column("num", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text().with_variant(sa.Text(collation="C"), "postgresql")),
        sa.Column("call", sa.Text()),
        sa.Column("facts", sa.Text(), nullable=False),
        sa.Column("content", sa.Text()),
    )
    op.create_index("purra_audit_by_time", "purra_audit", ["at", "num"])
    op.create_index("purra_audit_by_scope", "purra_audit", ["scope", "at", "num"])
    op.create_index("purra_audit_by_subject", "purra_audit", ["subject", "call"], unique=True)
    rows = (
        {"at": at, "scope": scope, "type": type, "subject": subject, "call": call}
        | {"facts": dumps(facts), "content": dumps(content)}
        for at, scope, subject, (type, facts, content, call) in _past_records()
    )
    for page in _pages(rows):
        op.bulk_insert(audit, page)


def _past_records() -> Iterator[tuple[int, str, str | None, to_audit.Record]]:
    """As (time, scope, subject, record). Whatever cannot be read has none."""
    execute = op.get_bind().exec_driver_sql
    with_requests_or_grants = sa.text(
        "SELECT num, id, scope FROM purra_runs WHERE num IN (SELECT root FROM purra_journal"
        " WHERE tag = 'opened' OR (tag = 'started' AND body LIKE '%allowed_by%')) ORDER BY num"
    )
    for num, id, scope in op.get_bind().execute(with_requests_or_grants).all():
        journal = f"SELECT tag, version, body, at FROM purra_journal WHERE root = {int(num)}"
        entries = execute(f"{journal} ORDER BY seq").all()
        with suppress(*_UNREADABLE):
            yield from ((at, scope, id, record) for at, record in _of_tree(id, entries))
    asks = "SELECT id, scope, body, settlement, settled_at FROM purra_requests"
    for id, scope, body, settlement, at in execute(
        f"{asks} WHERE root_id IS NULL AND settled_at IS NOT NULL"
    ).all():
        with suppress(*_UNREADABLE):
            yield at, scope, id, to_audit.of_decision(decode_settlement(settlement), loads(body))
    grants = "SELECT id, scope, created_at, preset_id, tool, granted_by FROM purra_grants"
    for id, scope, at, *texts in execute(grants).all():
        with suppress(*_UNREADABLE):
            preset_id, tool, by = map(AnyText.unescape, texts)
            yield at, scope, None, to_audit.of_grant("grant", id, str(preset_id), str(tool), by)


def _of_tree(id: str, entries: Sequence[Any]) -> Iterable[tuple[int, to_audit.Record]]:
    tree = Tree(id)
    records: dict[object, tuple[int, to_audit.Record]] = {}
    for tag, version, body, at in entries:
        tree.apply(entry := decode(tag, version, body), at)
        if isinstance(entry, Decided):
            asked = tree.pending[entry.request].opened.body
            records[tree.seq] = at, to_audit.of_decision(entry, asked)
        for record in to_audit.of_entries(tree, [entry]):  # only calls: 0001 has no moves
            first_at, _ = records.get(record.call, (at, record))
            records[record.call] = first_at, record
    return records.values()


def downgrade() -> None:
    raise CommandError("There are no downgrades. Restore a backup.")
