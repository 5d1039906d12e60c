"""Our guarantees for the function tools of an openai-agents agent.

The SDK can pause only before it invokes a tool, but a call that is cut short needs a person
afterwards. So every gated call interrupts the run, and the gate makes the call while the run is
paused. Once the call has a result, the gate lets the run go on, and the SDK invokes a stand-in that
returns that result. The SDK never holds the real tool, so its own approval cannot run it.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from copy import copy
from threading import Lock
from typing import Any

from purra_interaction.base.jsontext import Json, digest, dumps
from purra_interaction.domain.types.messages import ToolSpec
from purra_interaction.domain.types.people import Person
from purra_interaction.errors import InvalidArgument, UserInputRequired
from purra_interaction.extras import needing
from purra_interaction.frameworks.gate import BaseGate, FrameworkCall
from purra_interaction.runtime.tools.builtin import ask_user

with needing("openai-agents", "The gate for openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        ItemHelpers,
        Runner,
        RunResult,
        RunState,
        ToolApprovalItem,
        ToolInputGuardrailData,
        ToolTimeoutError,
        UserError,
    )
    from agents.tool import invoke_function_tool, set_function_tool_failure_error_function
    from agents.tool_context import ToolContext
    from openai.types.responses import ResponseFunctionToolCall

__all__ = ["Gate"]

# What the stand-ins return in this run, by the agent's name and the call's tool, id and arguments.
_results: ContextVar[Mapping[tuple[str | None, ...], str]] = ContextVar("results")
_attaching = Lock()  # so that threads which share an agent replace its tools only once


class Gate(BaseGate):
    """Runs the named tools at most once, when people allow it, and offers `ask_user`.

    Use `gate.run` in place of `Runner.run`, and `gate.resume` to go on after a pause.
    """

    def attach(self, agent: Agent[Any]) -> None:
        """Gate the tools of this agent and of those that it can reach, in place.

        `run` and `resume` do this. Call it yourself before you stream, or load a `RunState`.
        """
        agents = list(_reachable(agent, set()))
        self._check_names({tool.name for one in agents for tool in _function_tools(one)})
        with _attaching:
            for one in agents:
                self._gate_tools(one)

    def _gate_tools(self, agent: Agent[Any]) -> None:
        tools = [
            _gated(own) if isinstance(own, FunctionTool) and own.name in self._policies else own
            for own in agent.tools
        ]
        if all(tool.name != ask_user.name for tool in tools):
            tools.append(_gated(_asking_tool()))
        # Any assignment, even of the same tools, makes the SDK fail the agent's concurrent runs.
        if [*map(id, tools)] != [*map(id, agent.tools)]:
            agent.tools = tools

    async def run(
        self,
        agent: Agent[Any],
        input: str | list[Any] | RunState[Any],
        *,
        conversation: str,
        requested_by: Person | str | None = None,
        **options: Any,
    ) -> RunResult:
        """Run until the agent ends, or until the calls in `interruptions` need a person.

        Args:
            conversation: Your id for the conversation. Give the same one to `resume`.
            requested_by: Whom it is for. An `Approval` can keep them from approving.
            options: For `Runner.run`.
        """
        if not isinstance(conversation, str) or not conversation.strip():
            raise InvalidArgument(
                f'`conversation` must be an id such as "ticket-9", not {conversation!r}.'
            )
        self.attach(agent)
        result = await Runner.run(agent, input, **options)
        while result.interruptions:
            _check_distinct(result.interruptions)
            state, config = result.to_state(), options.get("run_config")
            made: list[tuple[ToolApprovalItem, str | None]] = []
            for item in result.interruptions:
                content = None
                with suppress(UserInputRequired):
                    content = await self._make_call(
                        item, result, conversation, requested_by, config
                    )
                made.append((item, content))
            # The SDK resumes an agent tool only once all its calls are approved. One approved
            # sooner would leave `interruptions`, and later reach its stand-in with no result.
            # Outer calls wait too, or an id that one shares would make the state unloadable.
            if any(content is None and _is_inner(item, result) for item, content in made):
                break
            contents: dict[tuple[str | None, ...], str] = {}
            for item, content in made:
                if content is not None:
                    contents[item.agent.name, item.name, item.call_id, item.arguments] = content
                    state.approve(item)
            if not contents:
                break
            token = _results.set(contents)
            try:
                result = await Runner.run(agent, state, **options)
            finally:
                _results.reset(token)
        return result

    async def resume(
        self,
        agent: Agent[Any],
        state: RunState[Any] | str,
        *,
        conversation: str,
        requested_by: Person | str | None = None,
        **options: Any,
    ) -> RunResult:
        """Go on with the calls that are settled. If others still wait, the run pauses again.

        Args:
            state: The paused result's `to_state()`, or its `to_string()`.
            options: For `Runner.run`. A `context` replaces the stored one. A string restores only
                a dict, so pass any other context again.
        """
        if not isinstance(state, RunState | str):
            raise InvalidArgument(
                "`state` must be the paused result's to_state(), or its to_string(), "
                f"not a {type(state).__name__}."
            )
        self.attach(agent)
        context = options.get("context")
        if isinstance(state, RunState):
            # A run uses up the state of its agent tools, so resume a copy, with the same context.
            if context is None and state._context:
                context = state._context.context
            saved = state.to_json(context_serializer=lambda _: {}, include_tracing_api_key=True)
            # The SDK leaves a dict context in `saved`, and loads only JSON. `context` replaces it.
            state = json.dumps(saved, default=str, skipkeys=True)
        try:
            # Unless strict, the SDK gives tools a dict in place of a context of another type.
            # An approved call would fail on it, and that failure would be its result for good.
            state = await RunState.from_string(
                agent, state, context_override=context, strict_context=context is None
            )
        except UserError as error:
            if "context_override" not in str(error):
                raise
            raise InvalidArgument(
                "The run's context was not a dict, so the saved state cannot restore it. "
                "Nothing was run. Pass it again, with gate.resume(..., context=...)."
            ) from None
        return await self.run(
            agent, state, conversation=conversation, requested_by=requested_by, **options
        )

    async def _make_call(
        self,
        item: ToolApprovalItem,
        paused: RunResult,
        conversation: str,
        requested_by: Person | str | None,
        run_config: Any,
    ) -> str | None:
        """The text for the model, or None if the interruption is not the gate's."""
        raw, tool = item.raw_item, _real_tool(item)
        if not (tool and isinstance(raw, ResponseFunctionToolCall) and self._covers(tool.name)):
            return None
        try:
            given = json.loads(raw.arguments or "{}")
        except ValueError:
            given = None
        if not isinstance(given, dict):
            return "Not run: the arguments must be one JSON object."

        async def run(arguments: Json) -> object:
            edited = raw.model_copy(update={"arguments": dumps(arguments)})
            context = ToolContext.from_agent_context(
                paused.context_wrapper, raw.call_id, edited, item.agent, run_config=run_config
            )
            return await _invoke(tool, context, item.agent)

        spec = ToolSpec(tool.name, tool.description, tool.params_json_schema)
        call_id = f"{item.agent.name}/{raw.call_id}"
        if _is_inner(item, paused):  # parallel runs of one agent tool may use the same ids
            call_id += f"/{digest([tool.name, raw.arguments])}"
        call = FrameworkCall(conversation, _reply(paused), call_id, spec, given, requested_by)
        return (await self._call(call, run)).content


class _StandIn:
    """What the SDK invokes in place of a gated tool."""

    def __init__(self, tool: FunctionTool) -> None:
        self.tool = tool

    async def __call__(self, context: ToolContext[Any], arguments: str) -> str:
        agent = context.agent.name if context.agent else ""
        key = agent, self.tool.name, context.tool_call_id, arguments
        if key not in _results.get({}):
            raise UserError(
                f"{self.tool.name} was not run: RunState.approve cannot approve a gated call. "
                "Approve its request in the store, then pass the state as saved to gate.resume."
            )
        return _results.get()[key]


def _gated(tool: FunctionTool) -> FunctionTool:
    if isinstance(tool.on_invoke_tool, _StandIn):
        return tool
    if tool._agent_instance:  # its pause would be stored as its result
        raise InvalidArgument(f"{tool.name} is an agent, and may pause. Gate its tools instead.")
    real, gated = copy(tool), copy(tool)
    # The store must see the real tool's errors, to tell a failure from an unknown outcome.
    real.timeout_behavior = "raise_exception"
    set_function_tool_failure_error_function(real, None)
    gated.on_invoke_tool, gated.needs_approval = _StandIn(real), True
    gated.tool_input_guardrails = None  # `_invoke` runs them, before the effect
    gated.output_json_schema = gated._output_type_adapter = None  # a denial would not fit them
    return gated


def _asking_tool() -> FunctionTool:
    async def never_called(context: ToolContext[Any], arguments: str) -> None:
        raise AssertionError("The gate answers ask_user.")

    spec = ask_user.spec
    return FunctionTool(
        spec.name, spec.description, spec.parameters, never_called, strict_json_schema=False
    )


def _function_tools(agent: Agent[Any]) -> list[FunctionTool]:
    return [tool for tool in agent.tools if isinstance(tool, FunctionTool)]


def _reachable(agent: Agent[Any], seen: set[int]) -> Iterator[Agent[Any]]:
    """The agent, and those behind its handoffs and its agent tools."""
    seen.add(id(agent))
    yield agent
    others = [tool._agent_instance for tool in _function_tools(agent)]
    for target in agent.handoffs:
        if isinstance(target, Agent):
            others.append(target)
        elif target._agent_ref:
            others.append(target._agent_ref())
    for other in others:
        if isinstance(other, Agent) and id(other) not in seen:
            yield from _reachable(other, seen)


def _real_tool(item: ToolApprovalItem) -> FunctionTool | None:
    namespace = getattr(item.raw_item, "namespace", None)
    name = item.name if namespace in (None, item.name) else f"{namespace}.{item.name}"
    for tool in _function_tools(item.agent):
        if tool.qualified_name == name and isinstance(tool.on_invoke_tool, _StandIn):
            return tool.on_invoke_tool.tool
    return None


def _check_distinct(items: list[ToolApprovalItem]) -> None:
    """The SDK cannot approve either of two equal calls, so their effect could never be reported."""
    calls = [(item.name, item.call_id, item.arguments) for item in items if _real_tool(item)]
    for call in calls:
        if calls.count(call) > 1:
            raise UserError(
                f"{call[0]} was not run: two runs made the same call with the id {call[1]!r}, "
                "and the SDK cannot tell them apart. Use a model that gives each call its own id, "
                "or set parallel_tool_calls=False."
            )


def _is_inner(item: ToolApprovalItem, paused: RunResult) -> bool:
    """Whether the call was made inside an agent tool."""
    return item.agent is not paused.last_agent


def _reply(paused: RunResult) -> str:
    """The SDK refuses a reused call id within a run. This tells the replies of two runs apart.

    Of the input, only what the user said is used: the SDK rewrites the rest as it saves the state.
    """
    items: list[Any] = ItemHelpers.input_to_new_input_list(paused.input)
    said = [item["content"] for item in items if item.get("role") == "user"]
    return digest([said, len(paused.raw_responses), paused.last_response_id])


async def _invoke(tool: FunctionTool, context: ToolContext[Any], agent: Agent[Any]) -> object:
    for guardrail in tool.tool_input_guardrails or ():
        behavior = (await guardrail.run(ToolInputGuardrailData(context, agent))).behavior
        if behavior["type"] != "allow":
            raise PermissionError(behavior.get("message", "A guardrail refused this call."))
    try:
        return await invoke_function_tool(
            function_tool=tool, context=context, arguments=context.tool_arguments
        )
    except ToolTimeoutError as error:
        raise TimeoutError(str(error)) from error
