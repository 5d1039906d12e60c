"""An agent: a model, its instructions and its tools."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from purra_interaction.api.run import Run
from purra_interaction.api.store import ClarificationStore, checked_store
from purra_interaction.base import limits
from purra_interaction.base.times import Duration, span
from purra_interaction.concurrency.sync import Blocking, blocking
from purra_interaction.domain.types.attachments import Attachment, split
from purra_interaction.domain.types.budgets import Budgets
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.policies import Compaction, Retry
from purra_interaction.domain.types.prices import Prices
from purra_interaction.domain.types.runs import Mode, Preset, RunResult, WhenBusy
from purra_interaction.errors import InvalidArgument
from purra_interaction.integrations.prices import list_price
from purra_interaction.providers import adapted, model_from_name
from purra_interaction.runtime.agents.spec import AgentSpec, AgentTool
from purra_interaction.runtime.agents.submission import submission
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.follow.waiting import submit_and_start
from purra_interaction.runtime.model import Model, check_takes
from purra_interaction.runtime.tools.output import OutputTool
from purra_interaction.runtime.tools.tool import Tool, checked_tool
from purra_interaction.runtime.tracing import Tracer
from purra_interaction.storage.operations.submit import Submission, submit


class Agent:
    """A definition that runs are executed under. It holds no state of any run.

    Args:
        model: A `Model`, or `"openai:…"`, `"openai-chat:…"`, `"anthropic:…"` or `"pydantic-ai:…"`.
        preset: Names this definition. Raise its revision when paused runs must not resume on it.
        instructions: The system prompt. A run keeps the one that it began with, unless it is moved.
        tools: What the model may call. Add `ask_user` to let it ask questions.
        store: Where its runs are kept. A child agent needs none.
        deps: What tools get as `ctx.deps`: a value, or a function of the run's scope and context.
        mode: The default for its runs: `"reactive"`, `"planned"` or `"auto"`.
        approve_plans: Each version of a plan needs approval.
        parallel_tools: False runs a round's calls in order; one that waits holds back the rest.
        request_timeout: How long its requests wait. By default, for ever.
        max_reply_tokens: The most that one reply may generate, and so what a model call
            reserves of a token budget.
        prices: What its model costs. By default, the list price that the extra `prices` knows.
        telemetry: A `Telemetry`, to trace its runs and their children with OpenTelemetry.
        retry: How its runs wait out a rate limit or an outage. By default a worker waits for up to
            an hour, and a caller of `result()` gets the error at once.
        output_type: Any type that pydantic validates. The result is `RunResult.value`.
        compaction: When to summarise older history. Without it, that happens only once the
            provider has refused the history as too long.
    """

    def __init__(
        self,
        model: Model | str,
        preset: Preset,
        *,
        instructions: str = "",
        tools: Iterable[Tool] = (),
        store: ClarificationStore | None = None,
        deps: Any = None,
        mode: Mode = "reactive",
        approve_plans: bool = False,
        parallel_tools: bool = True,
        request_timeout: Duration | None = None,
        max_reply_tokens: int | None = None,
        prices: Prices | None = None,
        telemetry: Tracer | None = None,
        retry: Retry | None = None,
        output_type: Any = None,
        compaction: Compaction | None = None,
    ) -> None:
        if not isinstance(preset, Preset):
            raise InvalidArgument(
                f'`preset` must be like Preset("assistant", "1"), not {preset!r}.'
            )
        if not isinstance(tools, Iterable):
            raise InvalidArgument(f"`tools` must be a list, such as [ask_user], not {tools!r}.")
        for name, value, kind, example in (
            ("prices", prices, Prices, "Prices(input=3, output=15)"),
            ("telemetry", telemetry, Tracer, "Telemetry()"),
            ("retry", retry, Retry, "Retry(give_up_after=3600)"),
            ("compaction", compaction, Compaction, "Compaction(at_tokens=100_000)"),
        ):
            if value is not None and not isinstance(value, kind):
                raise InvalidArgument(f"`{name}` must be like {example}, not {value!r}.")
        self.store, model = _store(store), _model(model)
        self._spec = AgentSpec(
            preset=preset,
            given_model=model,
            instructions=limits.check_text("instructions", instructions),
            tools=tuple(map(_tool, tools)),
            deps=deps,
            mode=_mode(mode),
            approve_plans=approve_plans,
            parallel_tools=parallel_tools,
            request_timeout=span("request_timeout", request_timeout),
            max_reply_tokens=max_reply_tokens,
            pricing=prices or list_price(model.name),
            tracer=telemetry or Tracer(),
            retry=retry,
            compaction=compaction,
            output=None if output_type is None else OutputTool(output_type),
        )
        if max_reply_tokens is not None:
            limits.check_count("max_reply_tokens", max_reply_tokens)

    def __repr__(self) -> str:
        return f"<Agent {self.preset}>"

    @property
    def preset(self) -> Preset:
        """The preset that its runs begin under."""
        return self._spec.preset

    @property
    def sync(self) -> "SyncAgent":
        """The same methods, blocking."""
        return SyncAgent(self)

    def as_tool(self, name: str, description: str) -> Tool:
        """A tool that takes `{"task": str}` and runs this agent as a durable child run."""
        return AgentTool(self._spec, name, description)

    async def submit(
        self,
        prompt: str | Sequence[str | Attachment],
        *,
        key: str | None = None,
        budgets: Budgets | None = None,
        context: Any = None,
        conversation: str | None = None,
        when_busy: WhenBusy = "raise",
        mode: Mode | None = None,
        store: ClarificationStore | None = None,
        requested_by: Person | str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Run:
        """Store a `ready` run. Nothing executes until `result()`, or a worker, takes it up.

        Args:
            prompt: Text, or a list of texts and attachments.
            key: Unique in the scope. The same key and prompt return the same run, for ever.
            budgets: For the run and all its children. By default, `Budgets()`.
            context: JSON that is stored with the run, and that tools get as `ctx.context`.
            conversation: Runs that share it see the earlier ones' messages, one run at a time.
            when_busy: With `"queue"`, a turn of a busy conversation is stored, and can be executed
                once those before it have ended.
            mode: Instead of the agent's.
            store: Instead of the agent's, such as `store.scoped(tenant)`.
            requested_by: Whom it is for. An `Approval` can keep them from approving its calls.
            labels: Up to 20 pairs of strings to find it by, such as `{"order": "A7"}`.

        Raises:
            IdempotencyConflict: The key was used with another prompt.
            ConversationBusy: An earlier turn has not ended, and `when_busy` is `"raise"`.
        """
        backend, new = self._submission(
            prompt,
            key=key,
            budgets=budgets,
            context=context,
            conversation=conversation,
            when_busy=when_busy,
            mode=mode,
            store=store,
            requested_by=requested_by,
            labels=labels,
        )
        run_id, snapshot = await backend.write(lambda tx: submit(tx, new))
        return Run(backend, new.scope, run_id, self._spec, snapshot)

    async def run(
        self,
        prompt: str | Sequence[str | Attachment],
        *,
        key: str | None = None,
        budgets: Budgets | None = None,
        context: Any = None,
        conversation: str | None = None,
        when_busy: WhenBusy = "raise",
        mode: Mode | None = None,
        store: ClarificationStore | None = None,
        requested_by: Person | str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> RunResult:
        """`submit`, then `result`. Raises `UserInputRequired` when a person is needed."""
        options: dict[str, Any] = {
            "key": key,
            "budgets": budgets,
            "context": context,
            "conversation": conversation,
            "mode": mode,
            "store": store,
        }
        # An override of `submit` that was written for the first release does not take these three.
        if when_busy != "raise":
            options["when_busy"] = when_busy
        if requested_by is not None:
            options["requested_by"] = requested_by
        if labels is not None:
            options["labels"] = labels
        if getattr(self.submit, "__func__", None) is not _OWN_SUBMIT:
            return await (await self.submit(prompt, **options)).result()
        backend, new = self._submission(prompt, **options)
        run_id, seen, cause = await submit_and_start(backend, self._spec, new)
        return await Run(backend, new.scope, run_id, self._spec, seen)._result(cause)

    def _submission(
        self,
        prompt: str | Sequence[str | Attachment],
        mode: Mode | None,
        store: ClarificationStore | None,
        **options: Any,
    ) -> tuple[Backend, Submission]:
        store, spec = _store(store) or self.store, self._spec
        if store is None:
            raise InvalidArgument(f"Agent {self.preset} has no store. Pass store= to it, or here.")
        text, attached = split("prompt", prompt)
        check_takes(spec.model, attached)
        begun = spec.begin(text, _mode(mode or spec.mode))
        return store._backend, submission(spec, store._one_scope(), begun, attached, **options)


# `run` saves a commit by not calling `submit`, unless a subclass or a patch has replaced this.
_OWN_SUBMIT = Agent.submit


class SyncAgent(Blocking):
    submit = blocking(Agent.submit)
    run = blocking(Agent.run, shared=True)


def _model(model: Model | str) -> Model:
    if isinstance(model, str):
        return model_from_name(model)
    model = adapted(model)
    if not (hasattr(model, "name") and hasattr(model, "reply")):
        raise InvalidArgument(f"{model!r} is not a model: it needs `name` and `reply`.")
    return model


def _store(store: object) -> ClarificationStore | None:
    return None if store is None else checked_store(store)


def _tool(tool: object) -> Tool:
    if isinstance(tool, Agent):
        raise InvalidArgument(f"{tool} is not a tool. Use its as_tool().")
    return checked_tool(tool)


def _mode(mode: Mode) -> Mode:
    return limits.check_one_of("mode", mode, get_args(Mode))
