"""Add votes, attachments, queued turns, sessions, labels and search."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op
from alembic.util import CommandError

from purra_interaction.domain.search import folded, text_of_request
from purra_interaction.storage.tables import AnyText

revision = "0002"
down_revision = "0001"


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
    _add_labels()
    _add_search()


def _add_labels() -> None:
    op.create_table(
        "purra_labels",
        sa.Column("num", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("scope", sa.Text(), nullable=False),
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
    page = sa.text(f"{select} r.num > :after ORDER BY r.num LIMIT 500")
    while found := connection.execute(page, {"after": after}).all():
        values = []
        for num, *columns in found:
            with suppress(ValueError, TypeError, AttributeError, KeyError, RecursionError):
                values.append({"num": num, **derive(*columns)})
        if values:
            connection.execute(sa.text(update), values)
        after = found[-1].num


def downgrade() -> None:
    raise CommandError("There are no downgrades. Restore a backup.")
