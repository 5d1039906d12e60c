"""Our guarantees for the tools of a pydantic-ai agent."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.concurrency.sync import run_blocking
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.domain.types.messages import ToolSpec
from purra_interaction.domain.types.runs import CallResult
from purra_interaction.errors import InvalidArgument, LimitExceeded, UserInputRequired
from purra_interaction.extras import needing
from purra_interaction.frameworks.gate import BaseGate, FrameworkCall, key_of
from purra_interaction.frameworks.unset_fields import keep_unset
from purra_interaction.runtime.tools import schemas
from purra_interaction.runtime.tools.builtin import ask_user
from purra_interaction.runtime.tools.given_arguments import as_json

with needing("pydantic-ai", "The gate for pydantic-ai"):
    from pydantic_ai import (
        Agent,
        AgentRunResult,
        ApprovalRequired,
        DeferredToolResults,
        ModelRetry,
        RunContext,
        Tool,
        ToolDenied,
    )
    from pydantic_ai import messages as m
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset

__all__ = ["Gate"]

Output = TypeVar("Output")


class Gate(BaseGate, AbstractCapability[Any]):
    """Runs the named tools at most once, when people allow it, and offers `ask_user`.

    Give it as `Agent(capabilities=[gate])`, with `DeferredToolRequests` in `output_type`.
    """

    __eq__ = object.__eq__  # as dataclasses, any two gates would be equal
    __hash__ = object.__hash__

    async def resume(
        self, agent: Agent[Any, Output], messages: Sequence[m.ModelMessage], **options: Any
    ) -> AgentRunResult[Output]:
        """Go on with the calls that are settled. If others still wait, the run pauses again.

        Args:
            messages: The paused result's `all_messages()`.
            options: For `agent.run`. Put the results of calls that you deferred yourself in
                `deferred_tool_results`.
        """
        resuming = await self._resuming(agent, messages, options)
        result: AgentRunResult[Output] = await agent.run(**resuming)
        return result

    def resume_sync(
        self, agent: Agent[Any, Output], messages: Sequence[m.ModelMessage], **options: Any
    ) -> AgentRunResult[Output]:
        """`resume`, with `agent.run_sync`."""
        resuming = run_blocking(self._resuming, agent, messages, options)
        result: AgentRunResult[Output] = agent.run_sync(**resuming)
        return result

    async def _resuming(
        self, agent: Agent[Any, Any], messages: Sequence[m.ModelMessage], options: dict[str, Any]
    ) -> dict[str, Any]:
        capabilities: list[AbstractCapability[Any]] = list(options.get("capabilities") or ())
        agent.root_capability.apply(capabilities.append)
        if self not in capabilities:  # nothing would check the approvals that are given below
            raise InvalidArgument("The agent lacks this gate. Pass Agent(capabilities=[gate]).")
        # These approvals only bring each call back to the gate, which asks the store.
        ours = [
            call.tool_call_id
            for call in _open_calls(messages)
            if await self._takes(messages, call.tool_name, call.tool_call_id)
        ]
        results = DeferredToolResults(approvals=dict.fromkeys(ours, True))
        if theirs := options.pop("deferred_tool_results", None):
            results.update(theirs)
        deferred = results if ours or theirs else None
        return {"message_history": messages, "deferred_tool_results": deferred, **options}

    async def _takes(self, messages: Sequence[m.ModelMessage], name: str, call_id: str) -> bool:
        if self._covers(name):
            return True
        if not (messages and _open_calls(messages)):
            return False
        return await self._has_taken(key_of(*_identify(_last_reply(messages), call_id)), name)

    def get_toolset(self) -> AbstractToolset[Any]:
        spec = ask_user.spec
        asking = Tool.from_schema(_never_called, spec.name, spec.description, spec.parameters)
        return FunctionToolset([asking])

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self)

    def get_ordering(self) -> CapabilityOrdering:
        """Next to the tool, so that no other capability can hide its error or repeat it."""
        return CapabilityOrdering(position="innermost")


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    gate: Gate

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = dict(await super().get_tools(ctx))
        self.gate._check_names({*tools, *_declared_names(ctx)})
        for name, tool in tools.items():
            if self.gate._covers(name) and tool.tool_def.kind == "external":
                raise InvalidArgument(
                    f"{name} is an external tool, so its calls never reach the gate. "
                    "Leave it out of the gate, and use store.call where it runs."
                )
            if self.gate._covers(name) and tool.tool_def.kind == "unapproved":
                # With `requires_approval`, the run would pause before any request was opened.
                tools[name] = replace(tool, tool_def=replace(tool.tool_def, kind="function"))
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if not await self.gate._takes(ctx.messages, name, ctx.tool_call_id or ""):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        call = _framework_call(name, tool_args, ctx, tool)

        async def run(arguments: Json) -> object:
            values = tool_args
            if arguments != call.arguments:
                values = await _validated(arguments, ctx)
                keep_unset(tool_args, values)
            allowed = replace(ctx, tool_call_approved=True)
            try:
                return _to_store(await self.wrapped.call_tool(name, values, allowed, tool))
            except ModelRetry as error:
                if isinstance(error.__context__, TimeoutError):  # how a tool's `timeout` ends it
                    raise TimeoutError(error.message) from error
                raise

        try:
            return _for_model(await self.gate._call(call, run))
        except UserInputRequired as pause:
            raise ApprovalRequired(metadata={"request_id": pause.request_id}) from None


def _never_called(**arguments: object) -> None:
    raise AssertionError("The gate answers ask_user.")


def _declared_names(ctx: RunContext[Any]) -> set[str]:
    """The agent's own tools, with those that a `prepare` function hides in this step."""
    toolsets = ctx.agent.toolsets if ctx.agent else ()
    return {name for own in toolsets if isinstance(own, FunctionToolset) for name in own.tools}


def _open_calls(messages: Sequence[m.ModelMessage]) -> list[m.ToolCallPart]:
    """The calls of the last reply that have no result."""
    last = messages[-1] if isinstance(messages, list | tuple) and messages else None
    if not isinstance(last, m.ModelRequest | m.ModelResponse):
        raise InvalidArgument(
            "`messages` must be the paused result's all_messages(). "
            "Read stored ones with ModelMessagesTypeAdapter.validate_json."
        )
    answered: set[str | None] = set()
    for message in reversed(messages):
        if isinstance(message, m.ModelResponse):
            return [call for call in message.tool_calls if call.tool_call_id not in answered]
        answered |= {getattr(part, "tool_call_id", None) for part in message.parts}
    return []


def _framework_call(
    name: str, values: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> FrameworkCall:
    if not _open_calls(ctx.messages):  # an earlier reply would give the call its key
        raise InvalidArgument(
            f"{name} was not run: run_stream took the reply that calls it for the final output, "
            "so the run cannot pause. Stream with agent.run(event_stream_handler=...)."
        )
    reply = _last_reply(ctx.messages)
    if not reply.conversation_id:
        raise InvalidArgument(
            f"The reply that calls {name} has no conversation_id. "
            "Store the messages whole, with all_messages_json()."
        )
    spec = ToolSpec(name, tool.tool_def.description or "", tool.tool_def.parameters_json_schema)
    arguments = _arguments_shown(values, reply, ctx, tool)
    return FrameworkCall(*_identify(reply, ctx.tool_call_id or ""), spec, arguments, ctx.user_id)


def _last_reply(messages: Sequence[m.ModelMessage]) -> m.ModelResponse:
    return next(one for one in reversed(messages) if isinstance(one, m.ModelResponse))


def _identify(reply: m.ModelResponse, call_id: str) -> tuple[str, str, str]:
    """The parts of a call's key. They come from its reply, so a forked conversation shares them."""
    when = f"{reply.run_id} {reply.timestamp.timestamp()}"
    return reply.conversation_id or "", when, call_id


def _arguments_shown(
    values: dict[str, Any], reply: m.ModelResponse, ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> Json:
    """The validated values as JSON, or else the arguments as the model wrote them.

    An edit starts from this JSON, so validating it must give the same values again. That of the
    values does not if the one parameter is a model, or if a validator converts a unit.
    """

    def gives_the_values(arguments: Json) -> bool:
        with suppress(Exception):  # a validator may raise anything
            text, context = dumps(arguments), ctx.validation_context
            return bool(values == tool.args_validator.validate_json(text, context=context))
        return False

    with suppress(InvalidArgument):  # JSON would lose a value, such as a secret
        written = as_json(values)
        fits = not schemas.faults(written, tool.tool_def.parameters_json_schema)
        if fits and gives_the_values(written):
            return written
    for part in reply.tool_calls:
        if part.tool_call_id == ctx.tool_call_id and gives_the_values(part.args_as_dict()):
            return part.args_as_dict()
    try:
        return as_json(values)  # a hook has changed them, and people must see what will run
    except (InvalidArgument, LimitExceeded) as error:  # such as a NaN from the model
        raise ToolFailed(f"Not run: {error}") from None


async def _validated(edited: Json, ctx: RunContext[Any]) -> dict[str, Any]:
    """A person's edit passes the same validators as the model's arguments did."""
    assert ctx.tool_manager and ctx.tool_name and ctx.tool_call_id
    call = m.ToolCallPart(ctx.tool_name, dumps(edited), ctx.tool_call_id)
    checked = await ctx.tool_manager.validate_tool_call(
        call, approved=True, wrap_validation_errors=False
    )
    assert checked.validated_args is not None
    return checked.validated_args


def _to_store(value: object) -> object:
    """A `ToolReturn`'s metadata is left out, because the model must not see it."""
    if isinstance(value, m.ToolReturn):
        more = [value.content] if isinstance(value.content, str) else value.content
        return _to_store([value.return_value, *more] if more else value.return_value)
    if isinstance(value, m.BinaryContent):
        try:
            return Attachment(value.data, value.media_type)
        except (InvalidArgument, LimitExceeded):  # an error would say that the tool had failed
            return f"[The tool returned a {value.media_type} file, which could not be stored.]"
    return [_to_store(part) for part in value] if isinstance(value, list) else value


def _for_model(result: CallResult) -> object:
    if result.outcome == "error":
        raise ToolFailed(result.content)
    if result.outcome != "done":
        return ToolDenied(result.content)
    files = [m.BinaryContent(file.data, media_type=file.media_type) for file in result.attachments]
    return [result.content, *files] if files else result.content
