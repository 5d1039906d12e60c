"""The demo command."""

from purra_interaction.cli.invocation import Invocation


def demo(cli: Invocation) -> None:
    """Take a tour. It needs no API key.

    The model is scripted; the processes and the database are real. The database is a temporary
    one unless --db is given: PURRA_DB is ignored.
    """
    from purra_interaction.cli.demo.scenes import tour

    tour(cli)
