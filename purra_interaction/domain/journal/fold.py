"""The fold: a run tree's state, computed by applying its journal's entries in order.

The journal is the only truth. An executor, a reader of events and `purra db check` all get their
state here, so they cannot disagree. The fold makes no decision and does no I/O.

`Reserved` and `Started` announce a model call or a tool call before it begins. From then on it is
in flight, under the number of that entry, until another entry says how it ended. So whatever is in
flight when an executor takes over was cut short by the loss of the executor before it.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.progress import Step, standing
from purra_interaction.domain.journal.state import (
    OUTPUT_TOOL,
    CallNode,
    FinishedCall,
    MadeDecision,
    RequestNode,
    RunNode,
)
from purra_interaction.domain.types.attachments import Attachment, Unloaded, nominal_size
from purra_interaction.domain.types.budgets import StoredBudgets, extended
from purra_interaction.domain.types.messages import (
    Reply,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
    dollars,
)
from purra_interaction.domain.types.states import RUN, move

_CHARGED = ("question", "approval")  # the kinds of request that count towards `max_requests`
_NOT_EXECUTING = (e.Decided, e.Escalated, e.Reminded, e.Closed)
_TOOL_CALL = Usage(tool_calls=1)
_MODEL_CALL = Usage(model_calls=1)


class Tree:
    root: RunNode  # set by the first entry

    def __init__(self, root_id: str) -> None:
        self.id = root_id
        self.seq = 0
        self.at = 0  # up to when active time has been counted
        self.entry_at = 0  # the time of the latest entry
        self.created_at = 0
        self.queued = False  # behind earlier turns of its conversation
        self.limits: StoredBudgets = {}
        self.runs: dict[str, RunNode] = {}
        self.calls: dict[str, CallNode] = {}  # those that have no result yet
        self.gated: dict[str, CallNode] = {}  # every call that has needed permission
        self.in_flight: dict[int, RunNode | CallNode] = {}
        self.pending: dict[str, RequestNode] = {}
        self.budget_request: RequestNode | None = None  # the latest, until it is approved
        self.requests_made = 0
        self.active_time = 0
        self.cost = 0.0  # dollars, of the model calls that had a price
        self.trace = ""  # the traceparent of the latest execution, or else of the submit
        self.warned: dict[str, float] = {}  # a budget -> its limit at the latest warning

    @property
    def waiting(self) -> list[RequestNode]:
        return [request for request in self.pending.values() if request.decision is None]

    @property
    def retry_at(self) -> int | None:
        """Until when it is parked."""
        return self.root.moved.retry_at

    @property
    def uncertain_calls(self) -> list[CallNode]:
        return [call for call in self.calls.values() if call.uncertain]

    def run(self, run_id: str) -> RunNode:
        """One of its runs, by id. The root's id is not in `runs`, where its key is empty."""
        return self.runs.get(run_id, self.root)

    def apply(self, entry: e.Entry, at: int) -> None:
        self.seq, self.entry_at = self.seq + 1, at
        # Time counts as active only up to an entry that shows an executor at work. Anyone may
        # settle or close a request, and before a take-over nobody was executing.
        if at != self.at:
            if isinstance(entry, e.StatusMoved) and entry.status == "running":
                self.at = at
            elif not isinstance(entry, _NOT_EXECUTING):
                self.pass_time(at)
        _FOLDS[type(entry)](self, entry)

    def __del__(self) -> None:
        """Nodes refer to each other both ways, so without this a paused run's history would stay
        in memory until a full garbage collection. A node that outlives the tree keeps its links
        towards the root."""
        for run in self.runs.values():
            run.calls, run.direct_call = [], None
            if run.parent:
                run.parent.child = None
        for call in self.calls.values():
            if call.request:
                call.request.call = None
        for call in self.gated.values():
            if call.last_request:
                call.last_request.call = None

    def pass_time(self, now: int) -> None:
        if self.runs and self.root.status == "running":
            self.active_time += max(0, now - self.at)
        self.at = now

    # Runs

    def _begun(self, entry: e.RunBegun) -> None:
        parent = self.calls[entry.call] if entry.call else None
        id, prompt = entry.run or self.id, UserMessage(entry.prompt, self._attached(entry))
        run = RunNode(
            id,
            entry.run,
            entry,
            entry.preset,
            entry.definition,
            parent,
            [prompt],
            len(entry.prompt) + nominal_size(prompt.attachments),
            has_attachments=bool(prompt.attachments),
        )
        self.runs[entry.run] = run
        if parent:
            self._clear_in_flight(parent)
            parent.child, run.moved = run, e.StatusMoved("running")
        else:
            self.root, self.limits, self.trace = run, entry.limits or {}, entry.trace
            self.created_at, self.queued = self.at, entry.queued
        if entry.direct_call:
            id, name, arguments = entry.direct_call
            run.direct_call = self.calls[id] = CallNode(id, run, ToolCall(name, arguments, id))
            run.calls.append(run.direct_call)
            run.messages.append(Reply(calls=[run.direct_call.message]))

    def _moved(self, entry: e.StatusMoved) -> None:
        run = self.runs[entry.run]
        move(RUN, run.status, entry.status)
        if run.status == "failed":
            self.budget_request = run.model_failure = None
            run.failed_attempts = run.cut_off = run.output_tries = run.size_limit = 0
        if run.status in ("waiting", "stopped", "failed"):  # time has passed, so start afresh
            for each in self.runs.values():
                each.deferred, each.deferrals = None, 0
        if entry.output is not None:
            run.output = entry.output
        if entry.extend:
            self.limits = extended(self.limits, entry.extend)
            if self.budget_request not in self.waiting:  # the extension overrules a denial
                self.budget_request = None
        run.moved, self.trace = entry, entry.trace or self.trace

    def _dequeued(self, entry: e.Dequeued) -> None:
        self.queued = False

    def _preset_moved(self, entry: e.PresetMoved) -> None:
        run = self.runs[entry.run]
        run.preset, run.definition = entry.preset, entry.definition
        for call in map(self.calls.__getitem__, entry.review_again or ()):
            if (edit := call.latest_edit) is not None:
                call.arguments, call.edited = edit, True
            self.requests_made -= call.approved  # the new request counts in place of the old
            call.approved, call.request, call.needs_new_approval = False, None, True

    def _planned(self, entry: e.Planned) -> None:
        run = self.runs[entry.run]
        # Counted, since a plan may name one step twice, and have done it once.
        done = Counter(run.plan[step - 1] for step in run.steps_done)
        run.plan, run.steps_done = entry.steps, set()
        for step, text in enumerate(run.plan, 1):
            if done[text]:
                done[text] -= 1
                run.steps_done.add(step)

    def _stepped(self, entry: e.Stepped) -> None:
        self.runs[entry.run].steps_done.add(entry.step)

    def _warned(self, entry: e.Warned) -> None:
        self.warned[entry.budget] = entry.limit

    # Model calls

    def _reserved(self, entry: e.Reserved) -> None:
        run = self.runs[entry.run]
        run.summarising, run.deferred = entry.summary, None
        if entry.summary:
            run.size_limit = entry.summary["limit"]
        elif entry.note:
            run.messages.append(UserMessage(entry.note))
            run.output = None
        elif isinstance(run.messages[-1], Reply):
            run.messages.append(UserMessage(wording.CARRY_ON))
        run.cap, run.rates, run.text, run.model_failure = entry.cap, entry.rates, [], None
        run.prior_size = entry.prior_size or run.prior_size
        self._set_in_flight(run)
        self._spend(run, _MODEL_CALL)

    def _text_written(self, entry: e.TextWritten) -> None:
        run = self.runs[entry.run]
        if entry.restart:
            run.text.clear()
        run.text.append(entry.text)

    def _replied(self, entry: e.Replied) -> None:
        run, text, usage = self._end_model_call(entry)
        for id, name, arguments, *theirs in entry.calls or ():
            call = CallNode(id, run, ToolCall(name, arguments, theirs[0] if theirs else id))
            self.calls[id] = call
            run.calls.append(call)
            run.call_ids.add(call.message.id)
            run.size += len(str(arguments))
        if entry.opaque is not None:
            run.opaque_from[len(run.messages)] = entry.model, run.definition
        calls = [call.message for call in run.calls]
        run.messages.append(Reply(text, calls, usage, entry.incomplete, entry.opaque))
        run.size += len(text)
        run.last_input, run.last_size = (
            (0, 0) if entry.estimated else (usage.input_tokens, run.size)
        )
        run.failed_attempts = run.failed_attempts + 1 if entry.incomplete else 0
        run.cut_off = run.cut_off + 1 if entry.incomplete else 0
        run.deferrals = 0
        run.blank_replies = 0 if calls or text.strip() else run.blank_replies + 1
        run.last_text = text if text.strip() else run.last_text
        if not calls and not entry.incomplete:
            run.output, run.output_tries = run.last_text, run.output_tries + 1

    def _model_failed(self, entry: e.ModelFailed) -> None:
        run, text, usage = self._end_model_call(entry)
        run.model_failure = entry
        run.failed_attempts += entry.cause == "dropped"
        if entry.cause == "stop" and text:
            run.messages.append(Reply(text, usage=usage, incomplete=True))
            run.size += len(text)

    def _deferred(self, entry: e.Deferred) -> None:
        run = self.runs[entry.run]
        if run.model_failure and run.model_failure.kind == entry.kind:  # it was refused, not lost
            self._spend(run, Usage(model_calls=-1))
        run.model_failure, run.failed_attempts, run.cut_off = None, 0, 0
        run.deferred_since = run.deferred_since if run.deferrals else self.at
        run.deferred, run.deferrals = entry, run.deferrals + 1

    def _summarised(self, entry: e.Summarised) -> None:
        run, _, _ = self._end_model_call(entry)
        run.deferrals = run.failed_attempts = run.cut_off = 0

    def _compacted(self, entry: e.Compacted) -> None:
        self._shortened(entry).compacted = entry

    def _clipped(self, entry: e.Clipped) -> None:
        run = self._shortened(entry)
        run.clips.append((len(run.messages), entry.length))
        run.size_limit = entry.limit

    def _shortened(self, entry: e.Entry) -> RunNode:
        """What was known of the size of its input no longer holds."""
        run = self.runs[entry.run]
        run.shortened_at, run.summarising, run.model_failure = len(run.messages), None, None
        run.prior_size, run.last_input, run.last_size = 0, 0, run.size
        return run

    def _end_model_call(self, entry: e.Spent) -> tuple[RunNode, str, Usage]:
        run = self.runs[entry.run]
        usage = entry.usage()
        self._clear_in_flight(run)
        self._spend(run, usage)
        self.cost = dollars(self.cost + entry.cost) if entry.cost else self.cost
        return run, "".join(run.text), usage

    # Tool calls

    def _started(self, entry: e.Started) -> None:
        call = self.calls[entry.call]
        if call.started is None:
            call.started_at = self.at
            self._spend(call.run, _TOOL_CALL)
        call.arguments = call.message.parsed() if entry.arguments is None else entry.arguments
        call.attempts, call.earlier_interruption = call.attempts + 1, call.interruption
        call.started, call.request, call.interruption = entry, None, None
        if entry.allowed_by:
            self.gated[call.id] = call
        self._set_in_flight(call)

    def _asked(self, entry: e.Asked) -> None:
        call = self.calls[entry.call]
        call.ask, call.state, call.failures = entry, entry.state, 0
        self._clear_in_flight(call)

    def _interrupted(self, entry: e.ToolInterrupted) -> None:
        call = self.calls[entry.call]
        call.interruption = call.earlier_interruption if entry.cause == "unstarted" else entry
        call.attempts -= entry.cause == "unstarted"
        call.failures += entry.cause in ("timeout", "unknown")
        self._clear_in_flight(call)

    def _finished(self, entry: e.Finished) -> None:
        call = self.calls.pop(entry.call)
        if call.arguments is not None:
            call.run.finished_calls.append(FinishedCall(call.message, call.arguments, call.denied))
        elif call.name == OUTPUT_TOOL and entry.is_error:
            call.run.output_tries, call.run.output_fault = call.run.output_tries + 1, entry.content
        if call is call.run.direct_call or call.id in self.gated:
            call.finished, call.last_request = entry, call.request
        if call is call.run.direct_call:
            call.run.output = entry.content
        call.request = None
        attached = self._attached(entry)
        call.result = ToolResult(
            call.message.id, call.name, entry.content, entry.is_error, attached
        )
        self._clear_in_flight(call)
        run = call.run
        run.size += len(entry.content) + nominal_size(attached)
        run.has_attachments |= bool(attached)
        if all(sibling.result for sibling in run.calls):
            run.messages += [sibling.result for sibling in run.calls if sibling.result]
            run.calls = []

    # Requests

    def _opened(self, entry: e.Opened) -> None:
        call = self.calls[entry.call] if entry.call else None
        request = self.pending[entry.request] = RequestNode(entry, self.at, call)
        self.requests_made += entry.kind in _CHARGED
        if call is None:
            self.budget_request = request
            return
        call.request = request
        self._clear_in_flight(call)
        if entry.kind == "approval":
            call.arguments, call.approved = entry.body["call"]["arguments"], False
            call.policy, call.votes = entry.body.get("approval"), []
            self.gated[call.id], call.approval_request, call.decided_by = call, entry, None
        elif entry.kind == "reconcile" and call.started:
            # The tool may have been idempotent when the call started, and be so no longer.
            call.started = replace(call.started, idempotent=False)

    def _progressed(self, entry: Step) -> None:
        self.pending[entry.request].progress.add(entry, self.entry_at)

    def _settled(self, entry: e.Settled) -> None:
        request, at = self.pending[entry.request], self.entry_at
        decision = request.decision = entry.decision
        verb, call = decision["verb"], request.call
        for run in call.run.lineage if call else ():
            run.decisions.append(MadeDecision(len(run.messages), request.opened.body, decision))
        if call and request.opened is call.approval_request:
            call.decided_by = entry.by
        if call is None:
            if verb == "approve":
                self.limits, self.budget_request = extended(self.limits, decision["extend"]), None
        elif request.opened.kind == "question":
            call.outcome = "answered" if verb == "answer" else "declined"
            call.ask, call.answers = None, decision.get("answers")
        elif verb == "approve":
            call.approved, call.approved_at = True, at
            call.votes = standing([*request.progress.cast, (entry, at)])[0] if call.policy else []
            if "arguments" in decision:
                call.arguments, call.edited = decision["arguments"], True
            if decision.get("remember") == "run":
                call.run.allowed.add(call.name)
        elif verb == "reconcile":
            call.interruption, call.failures = None, 0

    def _closed(self, entry: e.Closed) -> None:
        request = self.pending.pop(entry.request)
        call = request.call
        if entry.state == "expired":
            request.expired = True
            if call and request.opened.kind == "question":
                call.ask, call.answers, call.outcome = None, None, "expired"
        elif call and request.decision is None:
            # If the failed run proceeds, the request opens again, and must count only once.
            call.request = None
            self.requests_made -= request.opened.kind in _CHARGED

    def _attached(self, entry: e.RunBegun | e.Finished) -> tuple[Attachment, ...]:
        return tuple(Unloaded(self.id, reference) for reference in entry.attachments or ())

    def _set_in_flight(self, node: RunNode | CallNode) -> None:
        node.start_seq = self.seq
        self.in_flight[self.seq] = node

    def _clear_in_flight(self, node: RunNode | CallNode) -> None:
        self.in_flight.pop(node.start_seq, None)
        node.start_seq = 0

    def _spend(self, run: RunNode, usage: Usage) -> None:
        for payer in run.lineage:
            payer.usage += usage


_FOLDS: dict[type[e.Entry], Callable[[Tree, Any], None]] = {
    e.RunBegun: Tree._begun,
    e.StatusMoved: Tree._moved,
    e.Dequeued: Tree._dequeued,
    e.PresetMoved: Tree._preset_moved,
    e.Planned: Tree._planned,
    e.Stepped: Tree._stepped,
    e.Warned: Tree._warned,
    e.Reserved: Tree._reserved,
    e.TextWritten: Tree._text_written,
    e.Replied: Tree._replied,
    e.ModelFailed: Tree._model_failed,
    e.Deferred: Tree._deferred,
    e.Summarised: Tree._summarised,
    e.Compacted: Tree._compacted,
    e.Clipped: Tree._clipped,
    e.Started: Tree._started,
    e.Asked: Tree._asked,
    e.ToolInterrupted: Tree._interrupted,
    e.Finished: Tree._finished,
    e.Opened: Tree._opened,
    **dict.fromkeys((e.Voted, e.Escalated, e.Reminded), Tree._progressed),
    e.Settled: Tree._settled,
    e.Closed: Tree._closed,
}


class Draft:
    """New entries that the tree has folded, but that are not stored yet. All have one time."""

    def __init__(self, tree: Tree, now: int) -> None:
        self.tree = tree
        self.now = now
        self.entries: list[e.Entry] = []
        self.attachments: list[Attachment] = []  # those that the entries refer to

    def add(self, entry: e.Entry) -> None:
        self.tree.apply(entry, self.now)
        self.entries.append(entry)
