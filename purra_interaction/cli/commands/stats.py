"""The stats command."""

from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.output.stats import stats_page
from purra_interaction.domain.types.views import to_json


def stats(cli: Invocation) -> None:
    """Count what waits, and say for how long."""
    found = cli.open().sync.stats()
    cli.show(to_json(found), lambda: stats_page(found))
