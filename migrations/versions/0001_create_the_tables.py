"""Create the tables."""

import sqlalchemy as sa
from alembic import op
from alembic.util import CommandError

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "purra_definitions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "purra_grants",
        sa.Column(
            "id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False
        ),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("preset_id", sa.Text(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("granted_by", sa.Text(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "purra_grants_by_tool", "purra_grants", ["scope", "preset_id", "tool"], unique=True
    )
    op.create_table(
        "purra_keys",
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("scope", "kind", "key"),
    )
    op.create_table(
        "purra_receipts",
        sa.Column("writer", sa.Text(), nullable=False),
        sa.Column("serial", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("writer"),
    )
    op.create_table(
        "purra_runs",
        sa.Column("num", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column(
            "id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False
        ),
        sa.Column("root", sa.BigInteger(), nullable=True),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("preset_id", sa.Text(), nullable=False),
        sa.Column("preset_revision", sa.Text(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=True),
        sa.Column("turn", sa.Integer(), nullable=True),
        sa.Column("status", sa.Text(), nullable=True),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("fence", sa.Integer(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("runnable_at", sa.BigInteger(), nullable=True),
        sa.Column("strikes", sa.Integer(), nullable=False),
        sa.Column("blocked", sa.Text(), nullable=True),
        sa.Column("skipped_by", sa.Text(), nullable=True),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("ended_at", sa.BigInteger(), nullable=True),
        sa.CheckConstraint(
            "root IS NOT NULL OR (status IN ('ready', 'running')) = (runnable_at IS NOT NULL)",
            name="purra_runs_runnable",
        ),
        sa.CheckConstraint(
            "status = 'ready' OR status = 'running' OR status = 'waiting' OR status = 'stopped' "
            "OR status = 'failed' OR status = 'completed' OR status = 'cancelled'",
            name="purra_runs_status",
        ),
        sa.CheckConstraint("owner IS NULL OR runnable_at IS NOT NULL", name="purra_runs_leased"),
        sa.ForeignKeyConstraint(
            ["definition"],
            ["purra_definitions.id"],
        ),
        sa.ForeignKeyConstraint(
            ["root"],
            ["purra_runs.num"],
        ),
        sa.PrimaryKeyConstraint("num"),
    )
    op.create_index(
        "purra_runs_by_due",
        "purra_runs",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index("purra_runs_by_id", "purra_runs", ["id"], unique=True)
    op.create_index(
        "purra_runs_by_root",
        "purra_runs",
        ["root"],
        sqlite_where=sa.text("root IS NOT NULL"),
        postgresql_where=sa.text("root IS NOT NULL"),
    )
    op.create_index(
        "purra_runs_by_runnable",
        "purra_runs",
        ["runnable_at"],
        sqlite_where=sa.text("runnable_at IS NOT NULL"),
        postgresql_where=sa.text("runnable_at IS NOT NULL"),
    )
    op.create_index(
        "purra_runs_by_scope",
        "purra_runs",
        ["scope", "status", "num"],
        sqlite_where=sa.text("root IS NULL"),
        postgresql_where=sa.text("root IS NULL"),
    )
    op.create_index(
        "purra_runs_by_status",
        "purra_runs",
        ["status", "num"],
        sqlite_where=sa.text("root IS NULL"),
        postgresql_where=sa.text("root IS NULL"),
    )
    op.create_index(
        "purra_runs_by_turn",
        "purra_runs",
        ["scope", "conversation", "turn"],
        unique=True,
        sqlite_where=sa.text("conversation IS NOT NULL"),
        postgresql_where=sa.text("conversation IS NOT NULL"),
    )
    op.create_index(
        "purra_runs_one_live_turn",
        "purra_runs",
        ["scope", "conversation"],
        unique=True,
        sqlite_where=sa.text("conversation IS NOT NULL AND ended_at IS NULL"),
        postgresql_where=sa.text("conversation IS NOT NULL AND ended_at IS NULL"),
    )
    op.create_table(
        "purra_journal",
        sa.Column("root", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("tag", sa.Text(), nullable=False),
        sa.Column("version", sa.SmallInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["root"],
            ["purra_runs.num"],
        ),
        sa.PrimaryKeyConstraint("root", "seq"),
    )
    op.create_table(
        "purra_requests",
        sa.Column("num", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column(
            "id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False
        ),
        sa.Column(
            "root_id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=True
        ),
        sa.Column("run_id", sa.Text(), nullable=True),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("settlement", sa.Text(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("settled_at", sa.BigInteger(), nullable=True),
        sa.Column("changed_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=True),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.CheckConstraint(
            "kind = 'question' OR kind = 'approval' OR kind = 'budget' OR kind = 'reconcile'",
            name="purra_requests_kind",
        ),
        sa.CheckConstraint(
            "state = 'cancelled' OR (state IN ('waiting', 'expired')) = (settlement IS NULL)",
            name="purra_requests_settled",
        ),
        sa.CheckConstraint(
            "state = 'waiting' OR state = 'ready' OR state = 'resuming' OR state = 'resumed' "
            "OR state = 'expired' OR state = 'cancelled'",
            name="purra_requests_state",
        ),
        sa.ForeignKeyConstraint(
            ["root_id"],
            ["purra_runs.id"],
        ),
        sa.PrimaryKeyConstraint("num"),
    )
    op.create_index(
        "purra_requests_by_due",
        "purra_requests",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index("purra_requests_by_id", "purra_requests", ["id"], unique=True)
    op.create_index("purra_requests_by_root", "purra_requests", ["root_id", "state"])
    op.create_index("purra_requests_by_scope", "purra_requests", ["scope", "state", "num"])
    op.create_index("purra_requests_by_state", "purra_requests", ["state", "num"])
    op.create_table(
        "purra_asks",
        sa.Column(
            "request_id",
            sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
            nullable=False,
        ),
        sa.Column("owner", sa.Text(), nullable=True),
        sa.Column("held_until", sa.BigInteger(), nullable=True),
        sa.Column("checkpoint", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["request_id"],
            ["purra_requests.id"],
        ),
        sa.PrimaryKeyConstraint("request_id"),
    )
    op.create_table(
        "purra_receivers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "purra_deliveries",
        sa.Column("num", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("receiver_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column(
            "request_id",
            sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
            nullable=True,
        ),
        sa.Column(
            "run_id", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=True
        ),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "(request_id IS NULL) <> (run_id IS NULL)", name="purra_deliveries_about"
        ),
        sa.ForeignKeyConstraint(["receiver_id"], ["purra_receivers.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["request_id"], ["purra_requests.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run_id"], ["purra_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("num"),
    )
    op.create_index("purra_deliveries_by_due", "purra_deliveries", ["receiver_id", "due_at", "num"])
    op.create_index(
        "purra_deliveries_by_id", "purra_deliveries", ["receiver_id", "id"], unique=True
    )
    op.create_index("purra_deliveries_by_request", "purra_deliveries", ["request_id"])
    op.create_index("purra_deliveries_by_run", "purra_deliveries", ["run_id"])


def downgrade() -> None:
    raise CommandError("There are no downgrades. Restore a backup.")
