"""The web inbox and HTTP API, as an ASGI app. It needs the `web` extra."""

from purra_interaction.domain.types.people import Person
from purra_interaction.extras import needing

with needing("web", "The web inbox"):
    from purra_interaction.web.app import create_app

__all__ = ["Person", "create_app"]
