"""The half of `decide` for a run with no open round: end it, or reserve its next model call."""

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal import wording
from purra_interaction.domain.journal.fold import Draft
from purra_interaction.domain.journal.state import RunNode
from purra_interaction.domain.rules import compaction, control, retries, spending
from purra_interaction.domain.rules.review import DecisionContext
from purra_interaction.domain.types import prices
from purra_interaction.errors import ErrorKind, ModelError

ATTEMPTS = 3  # for a dropped or cut-off reply, and for an idempotent call that times out
OUTPUT_ATTEMPTS = 5  # for a typed result


class ModelStep:
    """One pass over a tree. It notes what keeps things from starting, for the pass's end."""

    def __init__(self, draft: Draft, context: DecisionContext, draining: bool) -> None:
        self.draft, self.tree, self.add = draft, draft.tree, draft.add
        self.context = context
        self.draining = draining
        # A call acts on its settled request only once no other request of the tree waits.
        self.nobody_waits = not self.tree.waiting
        self.held_back = False  # whether draining kept something from starting
        self.spent: str | None = None  # the first budget that kept something from starting
        self.awaits_rules = False  # whether a call waits for its tool's rule to be run
        self.retry_at: int | None = None  # the earliest time of a deferred model call

    def may(self, *budgets: str) -> bool:
        """Whether something that needs these budgets can begin now. If not, note the reason."""
        if self.draining:
            self.held_back = True
            return False
        spent = spending.first_spent(self.tree, *budgets)
        self.spent = self.spent or spent
        return spent is None

    def advance_model(self, run: RunNode) -> None:
        failure = run.model_failure
        gave_up = run.failed_attempts >= ATTEMPTS or (failure and failure.cause == "error")
        if run.deferred and run.deferred.until > self.draft.now:
            self.retry_at = min(self.retry_at or run.deferred.until, run.deferred.until)
        elif run.output is not None:
            self.conclude(run, run.output)
        elif gave_up and not compaction.was_refused(run):
            self.give_up(run)
        elif run.output_tries >= OUTPUT_ATTEMPTS and self.context.has_output_type(run):
            self.fail_on_output(run, run.output_fault)
        elif not self.defer_while_down(run):
            self.call_model(run)

    # Ending

    def conclude(self, run: RunNode, text: str) -> None:
        """The last reply had no calls."""
        if self.context.has_output_type(run):
            # After a blank reply, `text` is an earlier one's, perhaps from before a call's outcome.
            blank = run.blank_replies > 0
            review = wording.BLANK_OUTPUT if blank else self.context.review_output(run, text)
            if not isinstance(review, str):
                control.end(self.draft, run, "completed", output=review.output)
            elif run.output_tries >= OUTPUT_ATTEMPTS:
                self.fail_on_output(run, review)
            else:
                self.reserve(run, note=wording.bad_output(review))
            return
        if run.blank_replies == 1:  # ask again, but only if the budgets allow
            spent, self.spent = self.spent, None
            self.reserve(run, note=wording.BLANK_REPLY)
            affordable, self.spent = self.spent is None, spent
            if affordable:
                return
        control.end(self.draft, run, "completed")

    def fail_on_output(self, run: RunNode, fault: str) -> None:
        cause = fault.removesuffix(".")
        self.fail(run, f"The model gave no valid result in {OUTPUT_ATTEMPTS} tries. {cause}.")

    def fail(self, run: RunNode, message: str, kind: ErrorKind = "other") -> None:
        message = f"The history could not be summarised. {message}" if run.summarising else message
        error = {"code": ModelError.code, "message": message}
        control.end(self.draft, run, "failed", error | ({} if kind == "other" else {"kind": kind}))

    # Outages

    def give_up(self, run: RunNode) -> None:
        """The last model call failed, and is not made again at once."""
        failure = run.model_failure or e.ModelFailed([], "dropped")
        not_before = self.draft.now + (failure.retry_after or 0)
        if failure.kind in retries.TRANSIENT and self.defer(run, failure.kind, not_before):
            return
        message = failure.message
        if failure.cause != "error":
            message = wording.no_whole_reply(run.failed_attempts, run.cut_off, message)
        self.fail(run, message, failure.kind)

    def defer_while_down(self, run: RunNode) -> bool:
        until = self.context.model_down_until(run, self.draft.now)
        return until is not None and self.defer(run, "unavailable", until)

    def defer(self, run: RunNode, kind: ErrorKind, not_before: int) -> bool:
        """False if the run does not wait out outages, or has waited long enough."""
        retry = self.context.retry(run)
        until = retry and retries.next_attempt(retry, run, self.draft.now, not_before)
        if until:
            self.add(e.Deferred(until, kind, run=run.key))
            self.retry_at = min(self.retry_at or until, until)
        return bool(until)

    # Calling

    def call_model(self, run: RunNode) -> None:
        """Reserve the next call: for a summary if the history is too long, or else for a reply."""
        step = self.shortening(run)
        if isinstance(step, e.Clipped):
            self.add(step)
            self.call_model(run)
        elif step is None and run.model_failure and compaction.was_refused(run):
            self.fail(run, run.model_failure.message, "context")
        else:
            self.reserve(run, summary=step)

    def shortening(self, run: RunNode) -> e.Clipped | Json | None:
        settings, earlier = self.context.spec(run).compaction, self.context.earlier_turns(run)
        tokens = spending.input_estimate(run, self.new_prior_size(run)) if settings else 0
        return compaction.next_step(run, earlier, settings, tokens)

    def new_prior_size(self, run: RunNode) -> int:
        return 0 if run.prior_size else self.context.prior_size(run)

    def reserve(self, run: RunNode, note: str = "", summary: Json | None = None) -> None:
        if not self.may("max_model_calls", "max_active_time"):
            return
        settings = self.context.spec(run)
        cap, pricing = settings.max_reply_tokens, settings.pricing
        rates = prices.rates(pricing, spending.least_input(run)) if pricing else None
        if left := spending.tokens_left(self.tree, run, rates):
            (tokens, budget), share = left, cap or spending.REPLY_TOKENS
            if tokens < share and spending.calling(self.tree):
                return  # wait: another run's model call may use less than it reserved
            if tokens <= 0:
                self.spent = budget
                return
            cap = min(tokens, share)
        self.add(e.Reserved(cap, rates, self.new_prior_size(run), note, summary, run=run.key))
