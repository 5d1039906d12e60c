"""One model call: from a reservation to a stored reply."""

import json

import anyio
from pydantic_core import to_jsonable_python

from purra_interaction.domain import entries as e
from purra_interaction.domain import limits, spending
from purra_interaction.domain.history import history
from purra_interaction.domain.ids import new_call_id
from purra_interaction.domain.jsontext import Json
from purra_interaction.domain.messages import Reply, ToolCall
from purra_interaction.domain.nodes import RunNode
from purra_interaction.domain.tree import Draft
from purra_interaction.errors import InvalidArgument, LimitExceeded, ModelError
from purra_interaction.runtime.hub import log
from purra_interaction.runtime.model import ModelRequest
from purra_interaction.runtime.work import Stage, Work

_BACK_OFF = 0.25  # seconds before a dropped call is made again, for each drop in a row


class ModelWork(Work):
    def __init__(self, stage: Stage, run: RunNode) -> None:
        super().__init__(stage, run.ticket)
        self._model = stage.cast.role(run).model
        self._pause = _BACK_OFF * run.setbacks
        self._pieces: list[str] = []
        self.reply: Reply | None = None
        self.error: Exception | None = None
        definition = stage.definition(run)
        messages = history(run, () if run.parent else stage.earlier.turns, self._model.name)
        self._request = ModelRequest(
            messages, definition.instructions, definition.tools, run.cap, self._on_text
        )

    def _on_text(self, text: str) -> None:
        if text and not isinstance(text, str):
            raise ModelError(f"A model must give on_text a str, not {text!r:.100}.")
        if text:
            self._pieces.append(text)
            self.stage.watch.ticks = 1  # so text costs a commit a tick, not a commit a token

    async def perform(self) -> None:
        try:
            self.reply = _storable(await self._model.reply(self._request))
        except Exception as error:
            log.warning("The model %s raised", self._model.name, exc_info=True)
            self.error = self.stage.model_error = error
            if _retryable(error):
                await anyio.sleep(_BACK_OFF + self._pause)

    def report(self, draft: Draft) -> None:
        run = draft.tree.in_flight[self.ticket]
        assert isinstance(run, RunNode)
        text, stored = self.reply.text if self.reply else "".join(self._pieces), "".join(run.text)
        if not text.startswith(stored):
            draft.add(e.Wrote(text, restart=True, run=run.key))
        elif text != stored:
            draft.add(e.Wrote(text[len(stored) :], run=run.key))
        if self.reply:
            draft.add(self._replied(run, self.reply))
        elif self.ended and self.error:
            cause: e.Cause = "dropped" if _retryable(self.error) else "error"
            draft.add(spending.lost_call(run, cause, _explain(self.error)))
        elif self.ended:
            draft.add(spending.lost_call(run, "handback"))

    def _replied(self, run: RunNode, reply: Reply) -> e.Replied:
        calls, taken = [], set()
        for call in reply.calls:
            calls.append([new_call_id(), call.name, call.arguments])
            used = call.id in taken or call.id in run.call_ids
            if call.id and not used and not self.stage.earlier.uses_call_id(call.id):
                calls[-1].append(call.id)
                taken.add(call.id)
        if reply.usage:
            tokens = [reply.usage.input_tokens, reply.usage.output_tokens]
        else:
            written = len(reply.text) + sum(len(str(call.arguments)) for call in reply.calls)
            read = run.size + len(self._request.instructions)
            read += sum(turn.size for turn in self.stage.earlier.turns if not run.parent)
            tokens = [spending.estimate(read), spending.estimate(written)]
        return e.Replied(
            tokens,
            calls or None,
            reply.incomplete,
            reply.opaque,
            "" if reply.opaque is None else self._model.name,
            estimated=not reply.usage or reply.usage.estimated,
            run=run.key,
        )


def _storable(reply: Reply) -> Reply:
    """The reply as it will read back, so that a pause changes nothing that the model sees."""
    if not isinstance(reply, Reply) or not isinstance(reply.text, str):
        raise ModelError(f"A model must return a Reply with text, not {reply!r:.100}.")
    counts = (reply.usage.input_tokens, reply.usage.output_tokens) if reply.usage else ()
    if not all(type(count) is int and count >= 0 for count in counts):
        raise ModelError(f"A model must count tokens in whole numbers, not {reply.usage}.")
    calls = [ToolCall(str(c.name), _arguments(c.arguments), str(c.id or "")) for c in reply.calls]
    opaque = limits.check_json("opaque part", reply.opaque)
    return Reply(reply.text, calls, reply.usage, reply.incomplete, opaque)


def _arguments(arguments: object) -> Json | str:
    """Anything but a plain JSON object is kept as text, for the review to refuse."""
    if isinstance(arguments, str):
        return arguments
    try:
        plain = limits.check_json("arguments", arguments)
    except (InvalidArgument, LimitExceeded):
        plain = None
    return plain if isinstance(plain, dict) else json.dumps(arguments, default=to_jsonable_python)


def _retryable(error: Exception) -> bool:
    return isinstance(error, ModelError) and error.retryable


def _explain(error: Exception) -> str:
    text = str(error) if isinstance(error, ModelError) else f"The model raised {error!r}."
    return text[:2000]
