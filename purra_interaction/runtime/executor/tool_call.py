"""One attempt at a tool call: from its stored start to a result, a question or an interruption."""

import asyncio
import traceback
from copy import deepcopy

import anyio
import anyio.lowlevel

from purra_interaction.base.credentials import redacted
from purra_interaction.base.log import log
from purra_interaction.base.times import seconds, span
from purra_interaction.concurrency.interruptions import leaves, pass_on_interruption
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.state import CallNode
from purra_interaction.domain.questions.question import Ask
from purra_interaction.domain.rules import decide
from purra_interaction.domain.types.attachments import Attachment, references
from purra_interaction.errors import OutcomeUnknown, UserInputRequired
from purra_interaction.runtime.executor.activity import Activity, ExecutionContext
from purra_interaction.runtime.executor.transport_errors import request_may_have_arrived
from purra_interaction.runtime.tools.context import ToolContext
from purra_interaction.runtime.tools.results import text_and_attachments
from purra_interaction.runtime.tools.tool import ActingTool

_ERROR_LENGTH = 10_000
_NESTED_PAUSE = (
    "A run inside this tool paused for a person, and a tool cannot wait for that. "
    "Its developer should give the inner agent to this one with `as_tool`, "
    "or replace an inner `store.call` with `needs_approval` or an `Ask` on this tool."
)


class ToolActivity(Activity):
    def __init__(self, execution: ExecutionContext, tree: Tree, call: CallNode) -> None:
        super().__init__(execution, call.start_seq)
        tool = execution.agents.tool(call)
        assert isinstance(tool, ActingTool) and call.started
        self._tool, self._tree, self._call = tool, tree, call
        self._gated, self._idempotent = bool(call.started.allowed_by), call.started.idempotent
        self._outcome: e.Entry = self._interrupted("unstarted")
        self._attachments: tuple[Attachment, ...] = ()

    def report(self, draft: Draft) -> None:
        if self.ended:
            draft.add(self._outcome)
            draft.attachments += self._attachments

    def size(self) -> int:
        return len(repr(self._outcome)) + sum(len(each.data) for each in self._attachments)

    def report_too_large(self, draft: Draft) -> None:
        draft.add(self._error(wording.unavailable(wording.NO_ROOM)))

    async def perform(self) -> None:
        with self.execution.trace.tool_call(self._call) as note:
            try:
                await self._attempt()
            finally:
                note(self._outcome)

    async def _attempt(self) -> None:
        tool = self._tool
        try:
            context = await self._context()
            await anyio.lowlevel.checkpoint_if_cancelled()
        except BaseException as error:
            await pass_on_interruption(error)
            log.exception("The deps of the tool %s could not be made", tool.name)
            again = wording.RAN_BEFORE if self._call.attempts > 1 else ""
            self._outcome = self._error(
                f"Not run: it could not be set up. {again}{_describe(error)}"
            )
            return
        self._outcome = self._interrupted("handback", tool.uses_thread)  # kept if we are cancelled
        if tool.policy.timeout is None:
            await self._act(context)
            return
        with anyio.move_on_after(seconds("timeout", tool.policy.timeout)) as timer:
            await self._act(context)
        if timer.cancelled_caught:
            self._outcome = self._interrupted("timeout", tool.uses_thread)

    async def _act(self, context: ToolContext) -> None:
        try:
            value = await self._tool.act(self._call.arguments or {}, context, gated=self._gated)
        except BaseException as error:
            await pass_on_interruption(error)
            self._outcome = self._raised(error)
        else:
            self._outcome = self._returned(value)

    async def _context(self) -> ToolContext:
        if self._tool.uses_context:
            return await self.execution.tool_context(self._call)
        return ToolContext(self._call.run.id, self.execution.scope, self._call.idempotency_key)

    def _returned(self, value: object) -> e.Entry:
        call = self._call
        try:
            if not isinstance(value, Ask):
                text, self._attachments = text_and_attachments(value)
                finished = decide.result(call, text, is_error=False)
                finished.attachments = references(self._attachments)
                is_data = type(value) is not str and not self._attachments
                finished.is_json = is_data and call is call.run.direct_call
                return finished
            questions = [question.to_json() for question in value.questions]
            expires_in = span("expires_in", value.expires_in)
            return e.Asked(
                call.id, questions, deepcopy(value.state), expires_in, value.to, run=call.run.key
            )
        except Exception as error:
            log.warning("The result of the tool %s cannot be stored: %s", call.name, error)
            return self._error(wording.unavailable(redacted(str(error))))

    def _raised(self, error: BaseException) -> e.Entry:
        log.warning("The tool %s raised", self._tool.name, exc_info=error)
        errors = list(leaves(error))
        for leaf in errors:
            if isinstance(leaf, OutcomeUnknown):
                return self._interrupted("unknown", message=redacted(str(leaf))[:500])
            if isinstance(leaf, asyncio.CancelledError):
                return self._interrupted(
                    "unknown", message="Something that it awaited was cancelled."
                )
            if isinstance(leaf, TimeoutError):
                return self._interrupted("timeout", message=_describe(leaf)[:500])
        described = "; ".join(map(_describe, errors))
        if self._gated and not self._idempotent and request_may_have_arrived(error):
            return self._interrupted("unknown", message=described[:500])
        if any(isinstance(leaf, UserInputRequired) for leaf in errors):
            return self._error(_NESTED_PAUSE)
        return self._error(described)

    def _error(self, message: str) -> e.Entry:
        return decide.result(self._call, message[:_ERROR_LENGTH], is_error=True)

    def _interrupted(
        self, cause: e.Cause, may_be_running: bool = False, message: str = ""
    ) -> e.ToolInterrupted:
        return e.ToolInterrupted(
            self._call.id, cause, may_be_running, message, run=self._call.run.key
        )


def _describe(error: BaseException) -> str:
    return redacted("".join(traceback.format_exception_only(error)).strip())
