"""Deciding requests in Slack.

Importing this needs no extra, since the incoming webhook shares its wording. `SlackApp` imports
the modules that use Slack's SDK only when it is made.
"""

from purra_interaction._pickles import publish
from purra_interaction.integrations.slack.app import SlackApp

__all__ = ["SlackApp"]
publish(__name__, SlackApp)
