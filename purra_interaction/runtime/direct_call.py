"""One call of one tool, as a run that has no model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import anyio
from pydantic_core import PydanticSerializationError, to_jsonable_python

from purra_interaction.base import limits
from purra_interaction.base.ids import new_call_id
from purra_interaction.base.jsontext import Json, dumps
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.journal.to_call_result import call_result
from purra_interaction.domain.types.messages import Reply, ToolResult
from purra_interaction.domain.types.runs import CALL_PRESET, CallResult
from purra_interaction.errors import AgentMismatch, InvalidArgument
from purra_interaction.runtime.agents.move import move_tree
from purra_interaction.runtime.agents.spec import AgentSpec, AgentTool
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.follow.outcome import conclude, wait_for_people, wait_for_rest
from purra_interaction.runtime.model import ModelRequest
from purra_interaction.runtime.tools.tool import Tool
from purra_interaction.runtime.tracing import Tracer
from purra_interaction.storage.operations.leases import Snapshot

_TITLE_LENGTH = 200


class _NoModel:
    name = "none"

    async def reply(self, request: ModelRequest) -> Reply:
        raise AssertionError("A direct call ends with its tool's result.")


def spec_for(tool: Tool, deps: Any, request_timeout: int | None) -> AgentSpec:
    if not isinstance(tool, Tool):
        name = getattr(tool, "__name__", tool)
        raise InvalidArgument(f"{name} is not a tool. Decorate it with @tool.")
    if isinstance(tool, AgentTool):
        raise InvalidArgument(f"{tool.name} is an agent. Use that agent's run(), with a key.")
    return AgentSpec(
        model=_NoModel(),
        preset=CALL_PRESET,
        instructions="",
        tools=(tool,),
        deps=deps,
        mode="reactive",
        approve_plans=False,
        parallel_tools=True,
        request_timeout=request_timeout,
        max_reply_tokens=None,
        pricing=None,
        tracer=Tracer(),
        retry=None,
        compaction=None,
        output=None,
    )


def begin(spec: AgentSpec, arguments: Mapping[str, object]) -> RunBegun:
    [tool], stored = spec.tools, _as_json(arguments)
    begun = spec.begin(f"{tool.name} {dumps(stored)}"[:_TITLE_LENGTH], "call")
    begun.direct_call = [new_call_id(), tool.name, stored]
    return begun


async def result_of(
    backend: Backend, scope: str, run_id: str, spec: AgentSpec, seen: Snapshot | None, wait: float
) -> CallResult:
    """Execute the call or follow whoever does, and wait for people for `wait` seconds in all."""
    deadline = anyio.current_time() + wait
    snapshot = await _execute(backend, scope, run_id, spec, seen)
    while snapshot.tree.root.status == "waiting" and anyio.current_time() < deadline:
        with anyio.CancelScope(deadline=deadline):
            await wait_for_people(backend, scope, run_id)
        snapshot = await _execute(backend, scope, run_id, spec, None)
    conclude(snapshot, run_id, None, spec)  # raises unless it has completed
    call = snapshot.tree.root.direct_call
    assert call and call.result
    [loaded] = await backend.with_attachments([call.result])
    assert isinstance(loaded, ToolResult)
    return replace(call_result(call), attachments=tuple(loaded.attachments))


async def _execute(
    backend: Backend, scope: str, run_id: str, spec: AgentSpec, seen: Snapshot | None
) -> Snapshot:
    """If the tool has changed since people were shown the call, they are asked again."""
    try:
        snapshot, _ = await wait_for_rest(backend, scope, run_id, spec, seen)
    except AgentMismatch:
        await move_tree(backend, scope, run_id, spec, None)
        snapshot, _ = await wait_for_rest(backend, scope, run_id, spec)
    return snapshot


def _as_json(arguments: Mapping[str, object]) -> Json:
    if not isinstance(arguments, Mapping):
        raise InvalidArgument(
            f'`arguments` must be like {{"order": "A7"}}, not {type(arguments).__name__}.'
        )
    limits.check_depth("arguments", arguments)
    try:
        stored: Json = limits.check_json("arguments", to_jsonable_python(dict(arguments)))
    except (PydanticSerializationError, UnicodeError) as error:
        raise InvalidArgument(
            f"The arguments cannot be stored as JSON: {error}. Pass clients as `deps`."
        ) from None
    return stored
