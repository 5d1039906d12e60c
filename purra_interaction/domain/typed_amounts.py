"""Amounts to add to a budget, as they are typed."""

from purra_interaction.domain import typed_durations
from purra_interaction.domain.answers import normalise_answers
from purra_interaction.domain.questions import Question
from purra_interaction.errors import InvalidAnswer, InvalidArgument


def amount(budget: str, source: str, text: str) -> float:
    """A duration, dollars or a count, as the budget needs, read as an answer would be."""
    if budget == "max_active_time":
        return typed_durations.seconds(source, text)
    question = Question(id="amount", prompt="How much?", type="integer")
    if budget == "max_cost_usd":
        question = Question(id="amount", prompt="How much?", type="number")
        text = text.strip().removeprefix("$")
    try:
        number: float = normalise_answers([question], {"amount": text})["amount"]
    except InvalidAnswer as error:
        raise InvalidArgument(f"{source}: {error.problems['amount']}") from None
    return number
