"""The audit trail, as users see it."""

from datetime import datetime
from typing import Literal

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.types.views import View

AuditType = Literal["vote", "decision", "grant", "revocation", "call", "move", "erasure"]


class AuditRecord(View):
    """One thing that a person did, or one call that needed permission.

    Attributes:
        id: Pass the last one of a page as `after`.
        type: `"vote"`, `"decision"`, `"grant"`, `"revocation"`, `"call"`, `"move"` or `"erasure"`.
        by: Who did it. For a call, whose approval or denial was the last word.
        run_id: The root run. A question from `store.ask` has none.
        outcome: What came of it. A call's changes until the call has ended.
        reason: A denial's reason. For a call, its policy's summary, or what the model wrote.
        arguments: Those that the person saw or edited, or that the call ran with.
        details: The rest, which depends on the type: `answers`, `roles`, `allowed_by`, `result`...
        erased: Its run was erased, so it has no reason, arguments, labels or other content.
    """

    id: str
    at: datetime
    type: AuditType
    scope: str
    by: str | None = None
    run_id: str | None = None
    request_id: str | None = None
    tool: str | None = None
    outcome: str
    reason: str | None = None
    arguments: Json | None = None
    details: Json = {}  # noqa: RUF012 - pydantic copies it
    labels: dict[str, str] = {}  # noqa: RUF012
    erased: bool = False
