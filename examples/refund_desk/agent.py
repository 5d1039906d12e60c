"""The agent, and the typed result that ends each of its runs."""

from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, Field

from purra_interaction import Agent, Preset, Retry, Tool

from . import scripted_model
from .shop import Account
from .tools import ask_customer, look_up, refund

MODEL = scripted_model.model  # for a real one: MODEL = "anthropic:<model>"

INSTRUCTIONS = """\
You handle refund claims for a shop. Look the order up first. Ask the customer if you do not know
what is wrong with it. Refund at most what they paid, and never say that you have until it is done.
"""


class Resolution(BaseModel):
    outcome: Literal["refunded", "declined", "answered"] = Field(
        description="Use 'answered' if the message made no new claim."
    )
    reply: str = Field(description="What to tell the customer.")


def build(revision: str, refund: Tool) -> Agent:
    return Agent(
        MODEL,
        Preset("refund-desk", revision),
        instructions=INSTRUCTIONS,
        tools=[look_up, ask_customer, refund],
        deps=lambda tenant, context: Account(tenant, context["customer"]),
        output_type=Resolution,
        retry=Retry(give_up_after=timedelta(hours=6)),
    )


agent = build("1", refund)
