"""What a form needs in order to offer an edit of a call."""

from purra_interaction.admin.access import PersonView
from purra_interaction.base.jsontext import Json
from purra_interaction.domain.rules.settle import Settlement
from purra_interaction.domain.types.requests import Request
from purra_interaction.storage.operations.settle import request_and_schema

_ANY_EDIT = Settlement("approve", {"arguments": {}}, None, None, None)


async def schema_of(view: PersonView, request: Request) -> Json:
    """The schema against which an edit of this request, from this view, will be checked."""
    read = view._store._backend.read
    _, schema = await read(lambda tx: request_and_schema(tx, request.scope, request.id, _ANY_EDIT))
    return schema
