"""What happens next in a tree. Starting, resuming and recovering are all this one function.

It adds entries to a draft until only outside work can move the tree further. It starts nothing
itself: the runner stores the draft, and then starts whatever the tree has in flight.

One pass walks the tree from the root. A run with an open round advances each call by its phase
(see `journal/state.py`). A run with no open round ends, or reserves its next model call (see
`model_step.py`). If the pass leaves nothing in flight, the tree pauses, parks, fails on a budget,
or is handed back.
"""

from purra_interaction.base import limits
from purra_interaction.base.ids import new_id
from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.codec import decode_approval
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.journal.state import CallNode, RequestNode, RunNode
from purra_interaction.domain.rules import control, opening, spending, timers
from purra_interaction.domain.rules.model_step import ATTEMPTS, ModelStep
from purra_interaction.domain.rules.review import (
    MOST_DENIALS,
    DecisionContext,
    Review,
    approval_holds,
    refusal,
    repeated,
)
from purra_interaction.domain.types.approvals import restricts
from purra_interaction.domain.types.states import ENDED
from purra_interaction.errors import BudgetExceeded, LimitExceeded


def decide(draft: Draft, context: DecisionContext, draining: bool = False) -> None:
    """While `draining`, start nothing, and hand the tree back once nothing is in flight."""
    draft.tree.pass_time(draft.now)
    timers.apply_timers(draft)
    if draft.tree.root.status == "running":
        _Pass(draft, context, draining).decide()


class _Pass(ModelStep):
    def decide(self) -> None:
        tree = self.tree
        if spending.first_spent(tree, "max_active_time"):
            for run in spending.calling(tree):
                self.add(spending.lost_call(run, "stop"))
        self.advance(tree.root)
        if tree.root.status != "running":
            return
        spending.warn(self.draft)
        if tree.in_flight or self.awaits_rules:
            return
        asked = tree.budget_request
        if asked and (asked.decision or asked.expired):
            self.fail_on_budget(
                asked.opened.body["budget"]["name"], wording.no_more(asked.decision)
            )
        elif self.spent and tree.limits.get("on_exhausted") != "ask":
            self.fail_on_budget(self.spent)
        elif self.spent and not asked:
            self.ask_for_budget(self.spent)
            control.pause(self.draft)
        elif self.held_back:
            control.hand_back(self.draft)
        elif self.retry_at and not tree.waiting:
            self.add(e.StatusMoved("ready", retry_at=self.retry_at))
        else:
            control.pause(self.draft)

    # Runs

    def advance(self, run: RunNode) -> None:
        in_order = not self.context.spec(run).parallel_tools
        for call in run.calls:
            if call.result is None and not call.start_seq:
                self.advance_call(call)
            if call.result is None and in_order:
                break
        if run.calls or run.start_seq or run.status in ENDED:
            return
        if run.direct_call:
            control.end(self.draft, run, "completed")
        else:
            self.advance_model(run)

    # Budgets

    def budget_state(self, budget: str) -> Json:
        amount, limit = spending.USED[budget](self.tree), self.tree.limits[budget]
        return {"name": budget, "used": amount, "limit": limit}

    def fail_on_budget(self, budget: str, refusal: str = "") -> None:
        message = wording.spent(**self.budget_state(budget)) + refusal
        error = {"code": BudgetExceeded.code, "message": message, "budget": budget}
        control.end(self.draft, self.tree.root, "failed", error)

    def ask_for_budget(self, budget: str) -> None:
        state = self.budget_state(budget)
        body = {"budget": state, "detail": wording.spent(**state)}
        timeout = self.context.spec(self.tree.root).request_timeout
        opening.open_request(self.draft, "budget", body, expires_in=timeout)

    # Calls

    def advance_call(self, call: CallNode) -> None:
        if call.child:
            self.follow_child(call, call.child)
        elif call.request:
            settled = call.request.decision or call.request.expired
            if settled and self.nobody_waits:
                self.act_on(call, call.request)
        elif call.ask:
            self.ask(call, call.ask.questions, call.ask.expires_in)
        elif call.interruption:
            self.recover(call, call.interruption)
        elif call.reply.incomplete:
            self.finish(call, wording.CUT_OFF, is_error=True)
        else:
            self.admit(call)

    def follow_child(self, call: CallNode, child: RunNode) -> None:
        if child.status not in ENDED:
            self.advance(child)
        if child.status == "completed":
            try:
                self.finish(call, limits.check_text("result", child.output or ""))
            except LimitExceeded as error:
                self.finish(call, wording.unavailable(error), is_error=True)
        elif child.status in ENDED:
            uncertain = [c.name for c in self.tree.uncertain_calls if child in c.run.lineage]
            message = wording.child_ended(child.moved, uncertain)
            self.finish(call, message, is_error=True)

    def act_on(self, call: CallNode, request: RequestNode) -> None:
        decision = request.decision or {}
        if not call.ruled_out:
            self.admit(call)
        elif request.expired:
            self.finish(call, wording.NOBODY_DECIDED, is_error=True)
        elif decision["verb"] == "deny":
            self.finish(call, wording.denied(decision.get("reason")), is_error=True)
        else:
            message = wording.reconciled(decision["outcome"], decision.get("result"))
            self.finish(call, message, is_error=decision["outcome"] == "fail")

    def recover(self, call: CallNode, cut: e.ToolInterrupted) -> None:
        review = self.context.review(call)
        repeatable = isinstance(review, Review) and review.idempotent
        if not (repeatable and call.started and call.started.idempotent):
            opening.open_reconcile(self.draft, call)
        elif call.failures >= ATTEMPTS:
            self.finish(call, wording.cut_short(call.name, cut), is_error=True)
        else:
            self.admit(call)

    def admit(self, call: CallNode) -> None:
        """Refuse the call, ask for its approval, or start it."""
        review = self.context.review(call)
        if isinstance(review, str):
            self.finish(call, (wording.RAN_BEFORE if call.attempts else "") + review, is_error=True)
        elif review.kind == "output":
            self.accept_output(call, review)
        elif review.kind == "question" and call.started:
            self.ask_user(call, review)
        elif call.started and call.attempts:  # a later attempt, which keeps the first's permission
            if self.may("max_active_time"):
                self.start(call, review, call.started.allowed_by)
        elif reason := refusal(self.tree, call, review):
            self.finish(call, reason, is_error=True)
        elif self.may(*(() if call.started else ("max_tool_calls",)), "max_active_time"):
            self.authorise(call, review)

    def authorise(self, call: CallNode, review: Review) -> None:
        """Start the call if it needs no permission or has it, and otherwise ask for it."""
        ruled = self.context.ruling(call, review) if review.has_rule else review
        if ruled is None:
            self.awaits_rules = True
        elif call.approved and ruled.rule_error and ruled.rule_must_work:
            self.finish(call, wording.rule_failed(ruled.rule_error), is_error=True)
        elif (allowed_by := self.permission(call, ruled)) is None:
            self.ask_for_approval(call, ruled)
        else:
            self.start(call, ruled, allowed_by)

    def permission(self, call: CallNode, review: Review) -> str | None:
        """What allows the call: empty if it needs nothing, None if it needs a person."""
        if call.approved:
            requester = self.tree.root.begun.requested_by
            return "approval" if approval_holds(call, review, requester, self.draft.now) else None
        if call.needs_new_approval or restricts(decode_approval(call.policy)):
            return None
        if not review.gated:
            return ""
        if "run" in review.can_remember and call.name in call.run.allowed:
            return "run"
        return self.context.grant(call) if "always" in review.can_remember else None

    def accept_output(self, call: CallNode, review: Review) -> None:
        """Beside other calls, the result was written before their outcomes were known."""
        if len(call.run.calls) > 1:
            self.finish(call, wording.OUTPUT_NOT_ALONE, is_error=True)
        else:
            self.finish(call, wording.OUTPUT_ACCEPTED)
            control.end(self.draft, call.run, "completed", output=review.output)

    def ask_for_approval(self, call: CallNode, review: Review) -> None:
        repeats = repeated(call, review)
        if (denials := sum(earlier.denied for earlier in repeats)) >= MOST_DENIALS:
            self.finish(call, wording.denied_again(denials), is_error=True)
        elif self.may("max_requests"):
            timeout = self.context.spec(call.run).request_timeout
            opening.open_approval(self.draft, call, review, timeout)

    def start(self, call: CallNode, review: Review, allowed_by: str) -> None:
        key, arguments = call.run.key, review.arguments
        changed = None if _as_written(call, arguments) else arguments
        self.add(e.Started(call.id, changed, review.risk, review.idempotent, allowed_by, run=key))
        # Our own tools have no effect outside the journal, so they end in the same commit.
        if review.kind == "question":
            self.ask_user(call, review)
        elif review.kind == "plan":
            self.add(e.Planned(arguments["steps"], run=key))
            self.finish(call, wording.plan(call.run.plan, call.run.steps_done))
        elif review.kind == "step":
            self.add(e.Stepped(arguments["step"], run=key))
            self.finish(call, wording.plan(call.run.plan, call.run.steps_done))
        elif child := review.child:
            child.run, child.call = new_id("run"), call.id
            self.add(child)
            self.follow_child(call, self.tree.runs[child.run])

    def ask_user(self, call: CallNode, review: Review) -> None:
        questions = review.questions or []
        if call.outcome == "answered":
            self.finish(call, wording.answered(call.answers))
        elif call.outcome == "expired":
            self.finish(call, wording.expired(questions))
        elif call.request and call.request.decision:
            self.finish(call, wording.declined(call.request.decision.get("reason")))
        elif not self.ask(call, questions, None) and call.start_seq:
            # Its request opens once the budget allows.
            self.add(e.Asked(call.id, questions, run=call.run.key))

    def ask(self, call: CallNode, questions: list[Json], expires_in: int | None) -> bool:
        if spent := spending.first_spent(self.tree, "max_requests"):
            self.spent = spent
            return False
        if expires_in is None:
            expires_in = self.context.spec(call.run).request_timeout
        body = opening.question_body(questions, call.ask.to if call.ask else None)
        opening.open_request(self.draft, "question", body, call, expires_in)
        return True

    def finish(self, call: CallNode, content: str, is_error: bool = False) -> None:
        self.add(result(call, content, is_error))


def result(call: CallNode, content: str, is_error: bool) -> e.Finished:
    """The call's result, which also tells the model of a person's edit.

    The call itself stays as written in the history, since a provider may refuse a changed one.
    """
    if call.edited:
        content = wording.edited(call.arguments, content)
    return e.Finished(call.id, content, is_error, run=call.run.key)


def _as_written(call: CallNode, arguments: Json) -> bool:
    # By repr, since 1, 1.0 and True are equal.
    return repr(call.message.parsed()) == repr(arguments)
