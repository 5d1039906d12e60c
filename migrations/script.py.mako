"""${message}"""

import sqlalchemy as sa
from alembic import op
from alembic.util import CommandError
${imports if imports else ""}
revision = ${repr(up_revision)}
down_revision = ${repr(down_revision)}


def upgrade() -> None:
    ${upgrades if upgrades else ""}
    # This stops every older release. Delete it if they can go on working: see CONTRIBUTING.md.
    op.execute("UPDATE purra_alembic_version SET oldest_revision = ${repr(up_revision)}")


def downgrade() -> None:
    raise CommandError("There are no downgrades. Restore a backup.")
