"""How far a call has come. It is the `state` of an `Ask`, and so outlives both processes."""

from mcp import types
from pydantic import BaseModel

from purra_interaction.base.jsontext import Json
from purra_interaction.integrations.mcp.forms import Form


class Unanswered(Exception):
    def __init__(self, form: Form) -> None:
        self.form = form


class Elicitation(BaseModel):
    """What the server wants before it goes on, and its token for going on from there."""

    forms: dict[str, Form]
    state: str | None


class Progress(BaseModel):
    answers: list[tuple[Form, Json]] = []
    # Each answer serves once in a call, so a question that comes twice is asked twice.
    used: list[int] = []
    elicitation: Elicitation | None = None
    asking: Form | None = None  # None while the question is whether to try again
    asked_in_mid_call: bool = False

    def match(self, forms: dict[str, Form]) -> dict[str, int]:
        """An unused answer for each form, by its position. Raises `Unanswered`."""
        found: dict[str, int] = {}
        for key, form in forms.items():
            taken = {*self.used, *found.values()}
            fitting = [n for n, (asked, _) in enumerate(self.answers) if asked == form]
            if not (left := [n for n in fitting if n not in taken]):
                raise Unanswered(form)
            found[key] = left[0]
        return found

    def response(self, position: int) -> types.ElicitResult:
        return types.ElicitResult(action="accept", content=self.answers[position][1])

    def answer_in_mid_call(self, params: types.ElicitRequestParams) -> types.ElicitResult:
        self.asked_in_mid_call = True
        [position] = self.match({"": Form.of(params)}).values()
        self.used.append(position)
        return self.response(position)

    def rewind(self) -> None:
        self.elicitation, self.used = None, []

    @property
    def last_answer_is_unused(self) -> bool:
        return bool(self.answers) and len(self.answers) - 1 not in self.used
