"""The `purra` command: parse, call the API, print."""

from purra_interaction.cli.app import main

__all__ = ["main"]
