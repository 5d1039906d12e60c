"""Reading a posted form. One that is refused comes back with its input."""

from typing import Annotated

from fastapi import Depends
from starlette.requests import Request as Http

from purra_interaction.base.limits import PAYLOAD_BYTES
from purra_interaction.errors import (
    Conflict,
    InvalidAnswer,
    InvalidArgument,
    LimitExceeded,
    NotAllowed,
    PurraError,
)
from purra_interaction.web import forms, problems
from purra_interaction.web.forms import Form, FormState

_MOST_FIELDS = 10_000
REFUSALS = (Conflict, InvalidAnswer, InvalidArgument, LimitExceeded, NotAllowed)


async def _form(http: Http) -> Form:
    data = await http.form(max_files=0, max_fields=_MOST_FIELDS, max_part_size=PAYLOAD_BYTES)
    return forms.form_of(data)


TheForm = Annotated[Form, Depends(_form)]


def refusal_of(id: str, verb: str, form: Form, error: PurraError) -> FormState:
    problem = problems.describe(error)
    return FormState(id, verb, form, problem.status, problem.detail, problem.problems)
