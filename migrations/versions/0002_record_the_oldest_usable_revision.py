"""Record the oldest revision whose code may use the database."""

import sqlalchemy as sa
from alembic import op
from alembic.util import CommandError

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
    _add_labels()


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


def downgrade() -> None:
    raise CommandError("There are no downgrades. Restore a backup.")
