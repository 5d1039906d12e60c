"""What every adapter shares: one call of a framework's tool, made through `store.call`."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from purra_interaction.api.store import ClarificationStore, checked_store
from purra_interaction.base.jsontext import Json, digest
from purra_interaction.base.times import Duration, span
from purra_interaction.domain.types.messages import ToolSpec
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.runs import CallResult
from purra_interaction.errors import InvalidArgument, LimitExceeded, NotFound, RunCancelled
from purra_interaction.integrations.schema_tool import SchemaTool
from purra_interaction.runtime.tools.builtin import ask_user
from purra_interaction.runtime.tools.context import ToolContext
from purra_interaction.runtime.tools.given_arguments import as_json
from purra_interaction.runtime.tools.policy import NeedsApproval, Policy
from purra_interaction.runtime.tools.tool import Tool
from purra_interaction.storage.engine.query import Tx
from purra_interaction.storage.records import journal, keys, rows

Handler = Callable[[Json], Awaitable[object]]  # runs the framework's tool with these arguments
# For a paused call of a tool that the gate no longer names. Its open request still holds it back.
_LEFT_OUT = Policy(risk="low", needs_approval=False, idempotent=False)


@dataclass(frozen=True, slots=True)
class FrameworkCall:
    """A call as the framework's model made it.

    `reply` tells the model's reply from the others of its conversation, and is the same whenever
    that reply is resumed. It is part of the key because some providers use one `id` in every reply.
    """

    conversation: str
    reply: str
    id: str
    tool: ToolSpec
    arguments: Json
    requested_by: Person | str | None = None

    @property
    def key(self) -> str:
        return key_of(self.conversation, self.reply, self.id)


def key_of(conversation: str, reply: str, call_id: str) -> str:
    return digest([conversation, reply, call_id])


class BaseGate:
    def __init__(
        self,
        store: ClarificationStore,
        tools: Mapping[str, NeedsApproval],
        *,
        idempotent: Collection[str] = (),
        expires_in: Duration | None = None,
    ) -> None:
        """
        Args:
            tools: By name, the tools that must run at most once, each with its `needs_approval`:
                a bool, an `Approval` or a rule. Other tools are left to the framework.
            idempotent: Those of them that may run again after a crash, with nobody asked.
            expires_in: How long a request waits. By default, for ever.
        """
        checked_store(store)
        if not isinstance(tools, Mapping) or not _are_names(tools):
            raise InvalidArgument(f'`tools` must be like {{"refund": True}}, not {tools!r}.')
        if not _are_names(idempotent):
            raise InvalidArgument(f'`idempotent` must be like ["email"], not {idempotent!r}.')
        if ask_user.name in tools:
            raise InvalidArgument("The gate adds ask_user by itself. Leave it out of `tools`.")
        if unknown := sorted(set(idempotent) - set(tools)):
            raise InvalidArgument(f"`idempotent` names {unknown}, which `tools` lacks. Add them.")
        span("expires_in", expires_in)
        self._store, self._expires_in = store, expires_in
        self._policies = {
            name: Policy("high" if needs is not False else "low", needs, name in idempotent)
            for name, needs in tools.items()
        }

    def _covers(self, name: str) -> bool:
        return name in self._policies or name == ask_user.name

    def _check_names(self, offered: Collection[str]) -> None:
        """A misspelt name would leave the real tool ungated."""
        if missing := sorted(set(self._policies) - set(offered)):
            raise InvalidArgument(
                f"The gate names {', '.join(missing)}, but the agent's tools are "
                f"{', '.join(sorted(offered)) or 'none'}. Correct the name."
            )

    async def _has_taken(self, key: str, tool_name: str) -> bool:
        """Whether a call went through a gate before, perhaps in code that still named its tool.

        Such a call must go through this gate too. Otherwise the framework would run it, even if it
        was denied or has already run.
        """
        scope = self._store._one_scope()

        def is_stored(tx: Tx) -> bool:
            if (run_id := keys.find(tx, scope, "call", key)) is None:
                return False
            with suppress(NotFound):  # erased or pruned, after which it still must not run
                tree = journal.load(tx, rows.root(tx, scope, run_id))
                assert tree.root.direct_call
                # A provider may give one id to two calls of a reply.
                return tree.root.direct_call.name == tool_name
            return True

        return await self._store._backend.read(is_stored)

    async def _call(self, call: FrameworkCall, handler: Handler) -> CallResult:
        """Raises `UserInputRequired` while a person is needed."""
        try:
            as_json(call.arguments)
        except (InvalidArgument, LimitExceeded) as error:  # raising would fail every resume too
            return CallResult("error", f"Not run: {error}", None, call.arguments, "")
        tool: Tool = ask_user
        if call.tool.name != ask_user.name:
            tool = _FrameworkTool(call.tool, self._policies.get(call.tool.name, _LEFT_OUT), handler)
        try:
            return await self._store.call(
                tool,
                call.arguments,
                key=call.key,
                context={"conversation": call.conversation},
                labels={"conversation": call.conversation},  # so a notification says what to resume
                requested_by=call.requested_by,
                expires_in=self._expires_in,
            )
        except RunCancelled as error:
            return await self._cancelled(call, error.run_id or "")

    async def _cancelled(self, call: FrameworkCall, run_id: str) -> CallResult:
        events = await (await self._store.get_run(run_id)).events()
        started = any(event.type == "tool_started" for event in events)
        effect = "It had started, so it may have had its effect." if started else "It did not run."
        content = f"A person cancelled this call. {effect} Do not try it again."
        return CallResult("denied", content, None, call.arguments, run_id)


def _are_names(given: object) -> bool:
    if isinstance(given, str) or not isinstance(given, Collection):
        return False
    return all(isinstance(name, str) for name in given)


class _FrameworkTool(SchemaTool):
    uses_context = False
    uses_thread = True  # the framework may run the tool in a thread, which cannot be interrupted

    def __init__(self, spec: ToolSpec, policy: Policy, handler: Handler) -> None:
        super().__init__(spec.name, spec.description, spec.parameters)
        self.policy, self._handler = policy, handler

    async def act(self, arguments: Json, context: ToolContext, *, gated: bool) -> object:
        return await self._handler(self.values(arguments))
