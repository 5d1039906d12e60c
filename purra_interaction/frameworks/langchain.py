"""The gate for LangChain's agents and LangGraph's graphs. It needs the `langchain` extra.

LangGraph runs a paused or failed node again from its start. Each time, the gate repeats
`store.call` with the same key, and the store alone says whether the call waits, runs or has run.
So resuming needs no value, and none is read.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn

from purra_interaction.base.jsontext import Json, digest
from purra_interaction.concurrency import tasks
from purra_interaction.concurrency.sync import Blocking, blocking
from purra_interaction.domain.types.messages import ToolSpec
from purra_interaction.errors import InvalidArgument, NotFound, UserInputRequired
from purra_interaction.extras import needing
from purra_interaction.frameworks.gate import BaseGate, FrameworkCall, key_of
from purra_interaction.frameworks.langchain_arguments import check_passed
from purra_interaction.frameworks.langchain_errors import ToolRaised, Unhandled
from purra_interaction.frameworks.langchain_results import Output, for_model, to_store
from purra_interaction.runtime.tools.builtin import ask_user

with needing("langchain", "The gate for LangChain and LangGraph"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.function_calling import convert_to_openai_function
    from langgraph.constants import CONFIG_KEY_CHECKPOINTER
    from langgraph.errors import GraphInterrupt
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
    from langgraph.pregel import Pregel
    from langgraph.types import Command, StateSnapshot, interrupt

__all__ = ["Gate"]

_Execute = Callable[[ToolCallRequest], Output]
_AsyncExecute = Callable[[ToolCallRequest], Awaitable[Output]]
_Graph = Pregel[Any, Any, Any, Any]


def _ask_with_no_gate(**_: object) -> NoReturn:
    raise InvalidArgument("ask_user needs its gate. Use gate.tool_node(tools), not ToolNode.")


_ASK_USER = StructuredTool(
    name=ask_user.name,
    description=ask_user.spec.description,
    args_schema=ask_user.spec.parameters,
    func=_ask_with_no_gate,
)


class Gate(BaseGate, AgentMiddleware[Any, Any, Any]):
    """Makes the tools that it names wait for approval, and run at most once.

    Give it to `create_agent` as the first middleware, or use `tool_node` in a graph of your own.

    Attributes:
        tools: What it adds to the agent's own, which is `ask_user`.
    """

    tools: Sequence[BaseTool] = (_ASK_USER,)

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A `ToolNode` of these tools and `ask_user`, behind this gate. It takes the `options`."""
        node = _GatedNode(self, [*self.tools, *tools], **options)
        self._check_names(node.tools_by_name)
        return node

    def resume(self, graph: _Graph, config: RunnableConfig, **options: Any) -> Any:
        """Continue a thread after a decision, a crash or a failure. It is harmless to repeat.

        Returns what `graph.invoke` does, and passes it the `options`, such as `context`.

        Raises:
            NotFound: The graph's checkpointer has no such thread.
        """
        self._check_gated(graph)
        thread = _thread(config, graph.checkpointer)
        _check_started(thread, graph.get_state(config))
        return graph.invoke(None, config, **{"durability": "sync", **options})

    async def aresume(self, graph: _Graph, config: RunnableConfig, **options: Any) -> Any:
        """`resume`, with `graph.ainvoke`."""
        self._check_gated(graph)
        thread = _thread(config, graph.checkpointer)
        _check_started(thread, await graph.aget_state(config))
        return await graph.ainvoke(None, config, **{"durability": "sync", **options})

    def wrap_tool_call(self, request: ToolCallRequest, handler: _Execute) -> Output:
        if not _SyncGate(self).takes(request):
            return handler(request)
        try:
            return _SyncGate(self).run(request, handler)
        except UserInputRequired as pause:
            _pause([pause])

    async def awrap_tool_call(self, request: ToolCallRequest, handler: _AsyncExecute) -> Output:
        if not await self._takes(request):
            return await handler(request)
        try:
            return await self._run(request, handler)
        except UserInputRequired as pause:
            _pause([pause])

    def _check_gated(self, graph: _Graph) -> None:
        """A graph that was built again without its gate would run a waiting call unapproved.

        A gate's node is known by the `ask_user` that the gate adds to it.
        """
        graphs = [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]
        nodes = [node.bound for one in graphs for node in getattr(one, "nodes", {}).values()]
        offers = [node.tools_by_name.keys() for node in nodes if isinstance(node, ToolNode)]
        relevant = [names for names in offers if names & self._policies.keys()]
        if relevant and not any(ask_user.name in names for names in relevant):
            raise InvalidArgument(
                "The graph lacks this gate. Pass middleware=[gate] to create_agent, "
                "or use gate.tool_node(tools) in place of ToolNode."
            )

    async def _takes(self, request: ToolCallRequest) -> bool:
        self._check_names([tool.name for tool in request.runtime.tools])
        if request.tool is _ASK_USER or request.tool_call["name"] in self._policies:
            return True
        settings = request.runtime.config.get("configurable", {})
        thread = settings.get("thread_id")
        if request.tool is None or thread is None or not settings.get(CONFIG_KEY_CHECKPOINTER):
            return False
        return await self._has_taken(key_of(str(thread), *_identify(request)), request.tool.name)

    async def _run(self, request: ToolCallRequest, execute: _Execute | _AsyncExecute) -> Output:
        config, made = request.runtime.config, request.tool_call
        settings = config.get("configurable", {})
        thread = _thread(config, settings.get(CONFIG_KEY_CHECKPOINTER))
        serde, tool = settings[CONFIG_KEY_CHECKPOINTER].serde, request.tool
        assert tool  # `_takes` has checked the names
        schema = convert_to_openai_function(tool)["parameters"]
        check_passed(tool, schema, made["args"])

        async def handler(arguments: Json) -> object:
            check_passed(tool, schema, arguments)  # an edit may have added one
            approved = request.override(
                tool_call={**made, "id": made["id"] or "", "args": arguments},
                tool=Unhandled.of(tool),
            )
            try:
                return to_store(await tasks.call(execute, approved), serde)
            except ToolRaised as raised:
                error = raised.error
            except GraphInterrupt:
                error = InvalidArgument(
                    f"{tool.name} is gated, so it cannot use interrupt(). Ask before the call."
                )
            raise error  # outside the handlers, which would replace the error's own context

        reply, call_id = _identify(request)
        spec = ToolSpec(tool.name, tool.description, schema)
        asker = settings.get("requested_by")
        call = FrameworkCall(thread, reply, call_id, spec, made["args"], asker)
        return for_model(await self._call(call, handler), request, serde)


class _SyncGate(Blocking):
    takes = blocking(Gate._takes)
    run = blocking(Gate._run, shared=True)


def _pause(pauses: Sequence[UserInputRequired]) -> NoReturn:
    waiting = [request.id for pause in pauses for request in pause.requests]
    while True:  # `interrupt` returns each resume value that was sent. None of them is a decision.
        interrupt({"type": "purra", "request_ids": waiting})


# Which call this is


def _thread(config: RunnableConfig, checkpointer: object) -> str:
    if not checkpointer:
        raise InvalidArgument(
            "The gate needs a checkpointer, to pause. Pass one to create_agent or compile."
        )
    thread = config.get("configurable", {}).get("thread_id") if isinstance(config, Mapping) else ""
    if thread in (None, ""):
        raise InvalidArgument(
            'The gate needs a thread. Pass a config like {"configurable": {"thread_id": "t-9"}}.'
        )
    return str(thread)


def _check_started(thread: str, state: StateSnapshot) -> None:
    if state.created_at is None:
        raise NotFound(f"The graph has no thread {thread!r}. Check the id and the checkpointer.")


def _identify(request: ToolCallRequest) -> tuple[str, str]:
    """Ids for the reply and the call, which hold even if the provider reuses its own.

    The message's id is preferred to LangGraph's for the task, because it also stays the same when
    the thread is edited or replayed.
    """
    state, call, task = request.state, request.tool_call, request.runtime.execution_info
    assert task
    if isinstance(state, Mapping):
        state = state.get("messages")
    elif not isinstance(state, list):
        state = getattr(state, "messages", None)
    messages = state if isinstance(state, Sequence) else ()
    replies = [message for message in messages if isinstance(message, AIMessage)]
    calls = [each for last in replies[-1:] for each in last.tool_calls if each["id"] == call["id"]]
    reply = replies[-1].id if calls else None
    if not reply or any(earlier.id == reply for earlier in replies[:-1]):
        reply = task.checkpoint_ns
    return reply, digest([call["id"], call["name"], call["args"]] if calls[1:] else [call["id"]])


# The node for a graph of your own


_held: ContextVar[list[Exception]] = ContextVar("purra_held_errors")


class _GatedNode(ToolNode):
    """Holds back pauses and errors until every call of the reply has ended.

    Otherwise one call's pause would abandon another in the middle of its effect, and
    `handle_tool_errors` would tell the model that a call had failed when only the store had.
    Ungated tools are included, because one may run an agent that has gated tools.
    """

    def __init__(
        self, gate: Gate, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any
    ) -> None:
        wrap, awrap = partial(self._wrap, gate), partial(self._awrap, gate)
        super().__init__(tools, wrap_tool_call=wrap, awrap_tool_call=awrap, **options)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._raising_afterwards():
            return super().invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._raising_afterwards():
            return await super().ainvoke(input, config, **kwargs)

    def _wrap(self, gate: Gate, request: ToolCallRequest, execute: _Execute) -> Output:
        sync = _SyncGate(gate)
        try:
            return sync.run(request, execute) if sync.takes(request) else execute(request)
        except Exception as error:
            return self._hold(error)

    async def _awrap(self, gate: Gate, request: ToolCallRequest, execute: _AsyncExecute) -> Output:
        try:
            gated = await gate._takes(request)
            return await (gate._run(request, execute) if gated else execute(request))
        except Exception as error:
            return self._hold(error)

    def _hold(self, error: Exception) -> Output:
        _held.get().append(error)
        return Command()  # never applied, as the node raises

    @contextmanager
    def _raising_afterwards(self) -> Iterator[None]:
        held: list[Exception] = []
        token = _held.set(held)
        try:
            yield
        finally:
            _held.reset(token)
        if errors := [each for each in held if not isinstance(each, UserInputRequired)]:
            raise errors[0]
        if pauses := [each for each in held if isinstance(each, UserInputRequired)]:
            _pause(pauses)
