"""What goes with an approval, as it is typed: edited arguments, or an amount for a budget."""

from itertools import islice

from purra_interaction.cli import durations
from purra_interaction.cli.reading import parse_object, typed_text
from purra_interaction.cli.views.words import clipped, json_text
from purra_interaction.domain.answers import normalise_answers
from purra_interaction.domain.jsontext import Json
from purra_interaction.domain.questions import Question
from purra_interaction.domain.requests import Request
from purra_interaction.errors import InvalidAnswer, InvalidArgument


def edit_of(request: Request, source: str, text: str) -> Json:
    first = dict(islice(request.call.arguments.items(), 1)) if request.call else {}
    return parse_object(source, typed_text(source, text), clipped(json_text(first), 80))


def extension_of(request: Request, source: str, text: str) -> float:
    """A duration for the budget of time, and otherwise a count, read as an answer would be."""
    if request.budget and request.budget.name == "max_active_time":
        return durations.seconds(source, text)
    question = Question(id="amount", prompt="How much?", type="integer")
    try:
        amount: int = normalise_answers([question], {"amount": text})["amount"]
    except InvalidAnswer as error:
        raise InvalidArgument(f"{source}: {error.problems['amount']}") from None
    return amount
