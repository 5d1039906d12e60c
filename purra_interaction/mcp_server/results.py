"""What a client is told of a call."""

from base64 import b64encode
from datetime import datetime

import mcp_types as types

from purra_interaction.base.jsontext import encodable
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.domain.types.runs import CallResult
from purra_interaction.errors import RunCancelled, RunStopped, UserInputRequired
from purra_interaction.mcp_server.calls import Progress
from purra_interaction.mcp_server.offer import AGAIN, WAIT
from purra_interaction.mcp_server.records import ClientCall

_CANCELLED = "This call was cancelled. If it had already started, it may have had its effect."


def status_of(progress: Progress) -> str:
    """A `CallResult`'s outcome, or else "waiting", "cancelled" or "error"."""
    match progress:
        case CallResult():
            return progress.outcome
        case None | UserInputRequired() | RunStopped():
            return "waiting"
        case RunCancelled():
            return "cancelled"
    return "error"


def describe(progress: Progress) -> str:
    match progress:
        case CallResult():
            return progress.content
        case None:
            return "Still waiting for the tool, which is running."
        case UserInputRequired():
            return f"Still waiting for a person to settle request {progress.request_id}."
        case RunStopped():
            return f"Still waiting for a person to continue run {progress.run_id}."
        case RunCancelled():
            return _CANCELLED
    return str(progress)


def result_of(
    call: ClientCall, progress: Progress, ended_before: datetime | None = None
) -> types.CallToolResult:
    """`ended_before` is given if the client repeated a call that had already ended."""
    status, text = status_of(progress), describe(progress)
    if status == "waiting":
        text += f' There is no result yet. Call {WAIT.name} with call_id "{call.id}" to get it.'
    content: list[types.ContentBlock] = [_text(text)]
    if isinstance(progress, CallResult):
        content += map(_attached, progress.attachments)
    if ended_before:
        note = (
            f"Nothing ran now. This is the result of an identical call, at {ended_before:%FT%TZ}. "
            f'To make it a second time, call {AGAIN.name} with call_id "{call.id}".'
        )
        content.append(_text(note))
    return types.CallToolResult(
        content=content,
        is_error=status not in ("done", "waiting"),
        _meta={"purra/callId": call.id, "purra/status": status},
    )


def refusal(error: Exception) -> types.CallToolResult:
    return types.CallToolResult(content=[_text(str(error))], is_error=True)


def _text(text: str) -> types.TextContent:
    """A lone surrogate, as in a file's name, would stop the server when the SDK wrote it."""
    return types.TextContent(text=encodable(text))


def _attached(attachment: Attachment) -> types.ContentBlock:
    data, media_type = b64encode(attachment.data).decode(), attachment.media_type
    if media_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=media_type)
    uri = f"attachment:{attachment.digest}"
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri=uri, blob=data, mime_type=media_type)
    )
