"""A server's tool as one of ours: what a person is asked about a call, and what the model hears."""

import re
from base64 import b64decode
from contextlib import suppress
from dataclasses import replace

import anyio
from mcp import types
from mcp.shared.exceptions import MCPError

from purra_interaction.base.jsontext import Json, digest, dumps
from purra_interaction.base.times import seconds
from purra_interaction.domain.questions.question import Ask, Question
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.errors import InvalidArgument, LimitExceeded
from purra_interaction.integrations.mcp.addresses import Address
from purra_interaction.integrations.mcp.attempt import Attempt
from purra_interaction.integrations.mcp.connection import McpUnavailable, connected
from purra_interaction.integrations.mcp.forms import Form
from purra_interaction.integrations.mcp.progress import Progress, Unanswered
from purra_interaction.integrations.schema_tool import SchemaTool
from purra_interaction.runtime.tools import schemas
from purra_interaction.runtime.tools.context import ToolContext
from purra_interaction.runtime.tools.lenient import read_leniently
from purra_interaction.runtime.tools.policy import Policy

_PAUSES = (0.5, 2.0)  # seconds between tries to reach a server, which may only be restarting
_GO_ON = "go_on"  # the id of the one question that is ours and not the server's
_RUNS_AGAIN = (
    "To take this answer the tool must run again from its start, which repeats whatever it did "
    "before asking. Run it again?"
)
_UNUSED = "[The server did not ask its question again, so the person's answer was not used.]\n"
_STANDS = "Whatever the tool did before it asked still stands."


class McpTool(SchemaTool):
    def __init__(
        self,
        address: Address,
        connect_timeout: float | None,
        theirs: types.Tool,
        prefix: str,
        policy: Policy,
    ) -> None:
        super().__init__(
            safe_name(prefix + theirs.name), theirs.description or "", theirs.input_schema
        )
        self._address, self._connect_timeout = address, connect_timeout
        self._their_name = theirs.name
        self._timeout = seconds("timeout", policy.timeout)
        self.policy = replace(policy, timeout=None)

    def _review(self, arguments: Json) -> Review:
        return super()._review(read_leniently(arguments, self.spec.parameters))

    async def act(
        self, arguments: Json, context: ToolContext, *, gated: bool
    ) -> str | list[str | Attachment] | Ask:
        progress = Progress.model_validate(context.state or {})
        try:
            if context.outcome and (again := self._take_answer(progress, context)):
                return again
            try:
                result = await self._send(arguments, progress)
            except Unanswered as unanswered:
                return self._ask(progress, unanswered.form)
        except McpUnavailable as error:
            return self._hold(progress, error, worth_keeping=gated or bool(progress.answers))
        except MCPError as error:
            raise RuntimeError(f"The MCP server refused the call: {error}") from None
        except (InvalidArgument, LimitExceeded) as error:
            raise RuntimeError(
                f"Not finished: the server's question cannot be put to a person. {error} {_STANDS}"
            ) from None
        text, attachments = _content(result)
        text = (_UNUSED if progress.last_answer_is_unused else "") + text
        if result.is_error:
            raise RuntimeError(text)
        return [text, *attachments] if attachments else text

    async def _send(self, arguments: Json, progress: Progress) -> types.CallToolResult:
        attempt = Attempt(self._their_name, arguments, progress, self._timeout)
        for pause in _PAUSES:
            try:
                return await connected(self._address, self._connect_timeout, attempt.run)
            except McpUnavailable:
                await anyio.sleep(pause)
        return await connected(self._address, self._connect_timeout, attempt.run)

    def _take_answer(self, progress: Progress, context: ToolContext) -> Ask | None:
        """Add the answer to `progress`, or ask again if it breaks the form's rules."""
        form = progress.asking
        # Never send a refusal: that could need a new call, in which the server might act unasked.
        if context.outcome != "answered" or context.answers.get(_own_id(form)) is False:
            who = "nobody answered" if context.outcome == "expired" else "a person declined"
            what = (
                f"the server's question. {_STANDS}"
                if form
                else "when the MCP server was unavailable and the call could have been tried again."
            )
            raise RuntimeError(f"Not finished: {who} {what}")
        if form:
            content = form.content(context.answers)
            if faults := schemas.faults(content, form.shape):
                return self._ask(progress, form, f"That answer does not fit ({faults}). ")
            progress.answers.append((form, content))
        return None

    def _ask(self, progress: Progress, form: Form, complaint: str = "") -> Ask:
        preamble = f"{complaint}The tool {self.name} asks: {form.message}"
        questions = list(form.questions(preamble))
        repeats = progress.asked_in_mid_call and not self.policy.idempotent
        if repeats or not questions:
            paragraphs = ("" if questions else preamble, _RUNS_AGAIN if repeats else "")
            prompt = "\n\n".join(filter(None, paragraphs))
            questions.append(Question(_own_id(form), prompt, type="boolean"))
        progress.asking = form
        return Ask(questions, progress.model_dump(mode="json"))

    def _hold(self, progress: Progress, error: McpUnavailable, worth_keeping: bool) -> Ask:
        """Ask whether to try again, since an error would lose the call's approval and answers."""
        # The runner repeats an idempotent call by itself, and does not tell the tool.
        earlier = " An earlier one may have been." if self.policy.idempotent else ""
        problem = f"{error} This attempt at {self.name} was not sent.{earlier}"
        if not worth_keeping:
            raise RuntimeError(problem) from None
        progress.asking = None
        question = Question(_GO_ON, f"{problem} Try again?", type="boolean", default=True)
        return Ask(question, progress.model_dump(mode="json"))


def _own_id(form: Form | None) -> str:
    name = _GO_ON
    while form and name in form.fields:
        name += "_"
    return name


def safe_name(name: str) -> str:
    """MCP allows dots and 128 characters, and providers do not."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if len(plain) <= 64 else f"{plain[:55]}_{digest(name)[:8]}"


def _content(result: types.CallToolResult) -> tuple[str, list[Attachment]]:
    if not result.content and result.structured_content is not None:
        return dumps(result.structured_content), []
    parts = [_block(block, may_attach=not result.is_error) for block in result.content]
    text = "\n".join(part for part in parts if isinstance(part, str))
    return text, [part for part in parts if isinstance(part, Attachment)]


def _block(block: types.ContentBlock, may_attach: bool) -> str | Attachment:
    part = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(part, types.TextContent | types.TextResourceContents):
        return part.text
    if isinstance(part, types.ResourceLink):
        return f"[A link to {part.name}: {part.uri}]"
    if may_attach:
        encoded = part.blob if isinstance(part, types.BlobResourceContents) else part.data
        # The tool has run, so a part that is unusable must not cost the rest of its result.
        with suppress(ValueError, InvalidArgument, LimitExceeded):
            return Attachment(b64decode(encoded), part.mime_type or "")
    return f"[{part.mime_type or 'Binary data'}, which cannot be shown]"
