"""One call of one tool, as a run that has no model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from purra_interaction.base.ids import new_call_id
from purra_interaction.base.jsontext import dumps
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.journal.to_call_result import call_result
from purra_interaction.domain.rules.move import RunMove
from purra_interaction.domain.types.messages import ToolResult
from purra_interaction.domain.types.runs import CALL_PRESET, CallResult
from purra_interaction.errors import AgentMismatch, InvalidArgument, NotFound
from purra_interaction.runtime.agents.move import move_tree
from purra_interaction.runtime.agents.spec import AgentSpec, AgentTool
from purra_interaction.runtime.backend import Backend
from purra_interaction.runtime.follow.outcome import check_completed
from purra_interaction.runtime.follow.waiting import wait_for_people, wait_for_rest
from purra_interaction.runtime.tools.given_arguments import as_json
from purra_interaction.runtime.tools.tool import Tool, checked_tool
from purra_interaction.storage.operations.leases import Snapshot

_TITLE_LENGTH = 200
# Making a definition means encoding and hashing the tool's schema, so a tool's calls share one.
_DEFINITIONS: WeakKeyDictionary[Tool, dict[str, Definition]] = WeakKeyDictionary()


def spec_for(tool: Tool, deps: Any, request_timeout: int | None) -> AgentSpec:
    if isinstance(checked_tool(tool), AgentTool):
        raise InvalidArgument(f"{tool.name} is an agent. Use that agent's run(), with a key.")
    definitions = _DEFINITIONS.setdefault(tool, {})
    return AgentSpec(CALL_PRESET, (tool,), deps, request_timeout, definitions=definitions)


def begin(spec: AgentSpec, arguments: Mapping[str, object]) -> RunBegun:
    [tool], stored = spec.tools, as_json(arguments)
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
    check_completed(snapshot, run_id, None)
    call = snapshot.tree.root.direct_call
    assert call and call.result
    if not call.result.attachments:
        return call_result(call)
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
        _check_keeps_call(await move_tree(backend, scope, run_id, spec, None, dry_run=True))
        await move_tree(backend, scope, run_id, spec, None)
        snapshot, _ = await wait_for_rest(backend, scope, run_id, spec)
    except NotFound:
        raise NotFound(
            f"The call with this key, run {run_id}, has ended and its result was deleted. "
            "Nothing was run. To make another call, use a new key."
        ) from None
    return snapshot


def _check_keeps_call(moves: list[RunMove]) -> None:
    """Raise if a move to a changed tool would end the call with an error, for every repeat.

    In a rolling deploy, another version of the tool can still run it under its approval.
    """
    for move in (move for move in moves if move.definition != move.run.definition):
        for call, review in move.changed.items():
            if isinstance(review, str):
                raise AgentMismatch(
                    f"People were shown this call with arguments that {call.name} does not take "
                    f"here. {review.rstrip('.')}. Repeat the call from code whose tool takes "
                    f"them, or cancel the run {call.run.id} and use a new key."
                ) from None
