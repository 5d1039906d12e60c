"""One model call: from a reservation to a stored reply."""

import json
import math
from dataclasses import replace
from functools import partial

import anyio
from pydantic_core import to_jsonable_python

from purra_interaction.base import limits
from purra_interaction.base.credentials import redacted
from purra_interaction.base.ids import new_call_id
from purra_interaction.base.jsontext import Json, paired
from purra_interaction.base.log import log
from purra_interaction.base.times import LONGEST, SECOND
from purra_interaction.concurrency.interruptions import pass_on_interruption
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.journal.history import keeping_only, window
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.rules import compaction, spending
from purra_interaction.domain.rules.retries import TRANSIENT
from purra_interaction.domain.types.messages import (
    Reply,
    ToolCall,
    Usage,
    UserMessage,
    dollars,
)
from purra_interaction.errors import (
    ErrorKind,
    InvalidArgument,
    LimitExceeded,
    ModelError,
    StorageError,
    UnreadableData,
)
from purra_interaction.runtime.executor.activity import Activity, ExecutionContext
from purra_interaction.runtime.model import ModelRequest, media_types_of
from purra_interaction.runtime.watcher import Watch

_BACK_OFF = 0.25  # seconds before a dropped call is made again, for each drop in a row
_LONGEST_WAIT = 60  # seconds of a provider's `retry_after` that are waited out with the run held
_NOTHING = Usage()


class ModelActivity(Activity):
    def __init__(self, execution: ExecutionContext, run: RunNode) -> None:
        super().__init__(execution, run.start_seq)
        spec = execution.agents.spec(run)
        self._run, self._model, self._pricing = run, spec.model, spec.pricing
        self._pause = _BACK_OFF * run.failed_attempts
        self._pieces: list[str] = []
        self.reply: Reply | None = None
        self._usage = _NOTHING
        self.error: BaseException | None = None
        agents = execution.agents
        self._parks = agents.retry(run) is not None
        shown = window(run, agents.earlier_turns(run), self._model.name)
        # Searching every message for attachments would make each round cost more than the last.
        self._has_attachments = any(turn.has_attachments for turn, _, _ in shown.turns)
        if summary := run.summarising:
            text = compaction.transcript(shown, summary["start"], summary["most"])
            instructions = wording.summary_instructions(summary["most"] // 4)
            self._request = ModelRequest([UserMessage(text)], instructions, (), run.cap)
            return
        definition, messages = agents.definition(run), shown.messages()
        # A bound method would make a reference cycle, and keep each call's copy of the history
        # in memory until the garbage collector ran.
        on_text = partial(_keep_text, self._pieces, execution.watch)
        self._request = ModelRequest(
            messages, definition.instructions, definition.tools, run.cap, on_text
        )

    async def perform(self) -> None:
        try:
            with self.execution.trace.model_call(
                self._run, self._model.name, self._request
            ) as note:
                reply = _storable(await self._model.reply(await self._loaded_request()))
                usage = self._spent(reply)
                self.reply, self._usage = reply, usage
                note(reply)
        except BaseException as error:
            await pass_on_interruption(error)
            log.warning("The model %s raised", self._model.name, exc_info=True)
            self.error = self.execution.model_error = error
            if self._is_dropped():
                asked = min((_retry_after(error) or 0) / SECOND, _LONGEST_WAIT)
                await anyio.sleep(max(_BACK_OFF + self._pause, asked))

    async def _loaded_request(self) -> ModelRequest:
        """The request with the attachments that the model takes, and notes for the others."""
        request, taken = self._request, media_types_of(self._model)
        if not self._has_attachments:
            return request
        messages = [keeping_only(taken, message) for message in request.messages]
        try:
            loaded = await self.execution.backend.with_attachments(messages)
        except StorageError as error:
            passing = not isinstance(error, UnreadableData)
            raise ModelError(f"An attachment was not read. {error}", retryable=passing) from error
        return replace(request, messages=loaded)

    def report(self, draft: Draft) -> None:
        run = draft.tree.in_flight[self.start_seq]
        assert isinstance(run, RunNode)
        self._note_outage(run, draft.now)
        if run.summarising and self.reply:
            self._report_summary(draft, run, self.reply)
            return
        text, stored = self.reply.text if self.reply else "".join(self._pieces), "".join(run.text)
        if not text.startswith(stored):
            draft.add(e.TextWritten(text, restart=True, run=run.key))
        elif text != stored:
            draft.add(e.TextWritten(text[len(stored) :], run=run.key))
        if self.reply:
            draft.add(self._replied(run, self.reply))
        elif self.ended and self.error:
            failed = spending.lost_call(
                run, "dropped" if self._is_dropped() else "error", _explain(self.error)
            )
            failed.kind, failed.retry_after = _kind(self.error), _retry_after(self.error)
            draft.add(failed)
        elif self.ended:
            draft.add(spending.lost_call(run, "handback"))

    def _is_dropped(self) -> bool:
        """Whether to call again at once. A run that can be parked is, unless a reply had begun."""
        error = self.error
        parked = self._parks and _kind(error) in TRANSIENT and not self._pieces
        return isinstance(error, ModelError) and error.retryable and not parked

    def _note_outage(self, run: RunNode, now: int) -> None:
        outages = self.execution.agents.outages
        if outages and _kind(self.error) in TRANSIENT:
            outages.refused(self._model, run.id, now, _retry_after(self.error) or 0)
        elif outages and (self.reply or self.error):
            outages.answered(self._model)

    def _report_summary(self, draft: Draft, run: RunNode, reply: Reply) -> None:
        spent = _spent_fields(self._usage, run)
        if reply.incomplete or not reply.text.strip():
            fault = "A token limit cut its reply off." if reply.incomplete else "It wrote no text."
            draft.add(e.ModelFailed(cause="error", message=fault, **spent))
        else:
            draft.add(e.Summarised(**spent))
            earlier = self.execution.agents.earlier_turns(run)
            draft.add(compaction.compacted(run, earlier, reply.text))

    def size(self) -> int:
        return len(repr(self.reply or self._pieces))

    def report_too_large(self, draft: Draft) -> None:
        message = f"The model's reply was lost: {wording.NO_ROOM}."
        draft.add(
            e.ModelFailed(cause="error", message=message, **_spent_fields(self._usage, self._run))
        )

    def _replied(self, run: RunNode, reply: Reply) -> e.Replied:
        calls, taken = [], set()
        for call in reply.calls:
            calls.append([new_call_id(), call.name, call.arguments])
            used = call.id in taken or call.id in run.call_ids
            if call.id and not used and not self.execution.agents.earlier.uses_call_id(call.id):
                calls[-1].append(call.id)
                taken.add(call.id)
        return e.Replied(
            calls=calls or None,
            incomplete=reply.incomplete,
            opaque=reply.opaque,
            model="" if reply.opaque is None else self._model.name,
            **_spent_fields(self._usage, run),
        )

    def _spent(self, reply: Reply) -> Usage:
        """What the model reported, with an estimate and a price where it left those out."""
        usage, run = reply.usage, self._run
        if usage is None:
            written = len(reply.text) + sum(len(str(call.arguments)) for call in reply.calls)
            usage = Usage(spending.input_estimate(run), spending.estimate(written), estimated=True)
        if usage.cost_usd is None and self._pricing:
            return replace(usage, cost_usd=dollars(self._pricing(usage)))
        return usage


def _keep_text(pieces: list[str], watch: Watch, text: str) -> None:
    if text and not isinstance(text, str):
        raise ModelError(f"A model must give on_text a str, not {text!r:.100}.")
    if text:
        pieces.append(text)
        watch.ticks = 1  # wake the runner on the next tick, so as not to commit every token


def _storable(reply: Reply) -> Reply:
    """The reply as it will read back, so that a pause changes nothing that the model sees."""
    if not isinstance(reply, Reply) or not isinstance(reply.text, str):
        raise ModelError(f"A model must return a Reply with text, not {reply!r:.100}.")
    usage = reply.usage or _NOTHING
    cached = usage.cache_read_tokens, usage.cache_write_tokens
    for count in (usage.input_tokens, usage.output_tokens, *cached):
        if type(count) is not int or count < 0:
            raise ModelError(f"A model must count tokens in whole numbers, not {usage}.")
    if (cost := usage.cost_usd) is not None and not (
        type(cost) in (int, float) and 0 <= cost < math.inf
    ):
        raise ModelError(f"A model must give its cost as a float from 0 up, not {cost!r}.")
    calls = [ToolCall(str(c.name), _arguments(c.arguments), str(c.id or "")) for c in reply.calls]
    opaque = limits.check_json("opaque part", reply.opaque)
    return Reply(paired(reply.text), calls, reply.usage, reply.incomplete, opaque)


def _arguments(arguments: object) -> Json | str:
    """Anything but a plain JSON object is kept as text, for the review to refuse."""
    if isinstance(arguments, str):
        return arguments
    try:
        plain = limits.check_json("arguments", arguments)
    except (InvalidArgument, LimitExceeded):
        plain = None
    return plain if isinstance(plain, dict) else json.dumps(arguments, default=to_jsonable_python)


def _spent_fields(usage: Usage, run: RunNode) -> Json:
    """What every entry that ends a model call has."""
    cached = [usage.cache_read_tokens, usage.cache_write_tokens]
    tokens = [usage.input_tokens, usage.output_tokens, *(cached if any(cached) else ())]
    return {"tokens": tokens, "estimated": usage.estimated, "cost": usage.cost_usd, "run": run.key}


def _kind(error: BaseException | None) -> ErrorKind:
    return error.kind if isinstance(error, ModelError) else "other"


def _retry_after(error: BaseException | None) -> int | None:
    asked = error.retry_after if isinstance(error, ModelError) else None
    return None if asked is None else round(min(asked, LONGEST) * SECOND)


def _explain(error: BaseException) -> str:
    text = str(error) if isinstance(error, ModelError) else f"The model raised {error!r}."
    return redacted(text)[:2000]
