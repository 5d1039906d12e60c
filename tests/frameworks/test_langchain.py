"""The gate, in `create_agent` and in a plain graph, sync and async."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, TypedDict

import httpx
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolRuntime, tools_condition
from langgraph.types import Command, interrupt
from pydantic import AliasChoices, AliasPath, Field, TypeAdapter, create_model

from purra_interaction import (
    Approval,
    IdempotencyConflict,
    InvalidArgument,
    NotAllowed,
    NotFound,
)
from purra_interaction.frameworks.langchain import Gate
from tests.support.langchain import ScriptedModel, last_words

pytestmark = pytest.mark.on("sqlite")
A7 = ("c", "refund", {"order": "A7", "euros": 250})
B8 = ("d", "refund", {"order": "B8", "euros": 5})


class App:
    """Both kinds of graph are set to handle every error of a tool, which the gate must get past."""

    def __init__(self, store, kind, is_async):
        self.store, self.kind, self.is_async = store, kind, is_async
        self.paid, self.config = [], {"configurable": {"thread_id": "t"}}
        self.after_paying = lambda: "paid"

    def build(self, *script, needs=None, tools=(), saver=InMemorySaver, **options):
        @tool
        def refund(order: str, euros: int, runtime: ToolRuntime) -> str:
            """Refund an order."""
            assert runtime.state["messages"]
            self.paid.append((order, euros))
            return self.after_paying()

        model, tools = ScriptedModel(script=script), [refund, *tools]
        self.gate = Gate(self.store, needs or {"refund": True}, **options)
        if self.kind == "agent":
            middleware = [self.gate, ToolRetryMiddleware(initial_delay=0)]
            self.graph = create_agent(model, tools, middleware=middleware, checkpointer=saver())
        else:
            graph = StateGraph(MessagesState).add_edge(START, "model").add_edge("tools", "model")
            graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
            graph.add_node("tools", self.gate.tool_node(tools, handle_tool_errors=True))
            self.graph = graph.add_conditional_edges("model", tools_condition).compile(saver())
        return self

    def send(self, value=None):
        value = value or {"messages": [("user", "Refund")]}
        if self.is_async:
            return asyncio.run(self.graph.ainvoke(value, self.config))
        return self.graph.invoke(value, self.config)

    def resume(self):
        if self.is_async:
            return asyncio.run(self.gate.aresume(self.graph, self.config))
        return self.gate.resume(self.graph, self.config)

    def waiting(self):
        return self.store.sync.list_pending(state="waiting")

    def settle(self, verb, **how):
        getattr(self.store.sync, verb)(self.waiting()[0].id, **how)
        return self.resume()


@pytest.fixture(params=["agent", "agent-async", "graph", "graph-async"])
def app(request, store):
    kind, _, is_async = request.param.partition("-")
    return App(store, kind, is_async)


def results(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def test_no_resume_value_is_an_approval(app):
    [pause] = app.build([A7]).send()["__interrupt__"]
    assert pause.value == {"type": "purra", "request_ids": [app.waiting()[0].id]}
    assert app.waiting()[0].labels == {"conversation": "t"}
    for value in ({pause.id: True}, True, {"decisions": [{"type": "approve"}]}):
        assert (last_words(app.send(Command(resume=value))), app.paid) == (None, [])
    assert last_words(app.settle("approve")) == last_words(app.resume()) == "Done"
    assert app.paid == [("A7", 250)]


def test_the_model_is_told_of_an_edit_a_denial_and_a_cancellation(app):
    app.build([A7], [A7], [A7]).send()
    app.settle("approve", arguments={"euros": 40})
    app.settle("deny", reason="Once is enough")
    edited, denied, cancelled = results(app.settle("cancel"))
    assert app.paid == [("A7", 40)]
    assert "40" in edited.text and edited.text.endswith("\npaid") and edited.status == "success"
    assert "Once is enough" in denied.text and "cancelled" in cancelled.text
    assert denied.status == cancelled.status == "error"


@pytest.mark.parametrize("second_id", ["c", "d"])
def test_one_call_of_a_reply_runs_while_another_waits(app, second_id):
    small = {"refund": lambda arguments: arguments["euros"] > 100}
    app.build([A7, (second_id, *B8[1:])], needs=small).send()
    assert (last_words(app.resume()), app.paid) == (None, [("B8", 5)])
    assert len(results(app.settle("approve"))) == 2
    assert app.paid == [("B8", 5), ("A7", 250)]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("verb", ["approve", "deny", "cancel"])
def test_a_paused_call_stays_with_a_gate_that_no_longer_names_its_tool(app, verb, nested):
    @tool
    def email() -> None:
        """Send an email."""

    def deploy(needs):
        app.build([A7], needs=needs, tools=[email], saver=lambda: None if nested else saver)
        if nested:
            outer = StateGraph(MessagesState).add_node("inner", app.graph)
            app.graph = outer.add_edge(START, "inner").compile(saver)
        return app

    saver = InMemorySaver()
    deploy({"refund": True}).send()
    assert (last_words(deploy({"email": True}).resume()), app.paid) == (None, [])
    assert last_words(app.settle(verb)) == "Done"
    assert app.paid == ([("A7", 250)] if verb == "approve" else [])


def with_own_state(store, state_type, key, calls, *others):
    """A graph of one reply and its calls, whose state has its messages under `key`."""

    @tool
    def refund(order: str, euros: int) -> None:
        """Refund an order."""
        app.paid.append(order)

    app, model = App(store, "graph", is_async=False).build(), ScriptedModel(script=[calls])
    graph = StateGraph(state_type).add_edge(START, "model").add_edge("model", "tools")
    graph.add_node("model", lambda _: {key: [model.invoke("Refund")]})
    graph.add_node("tools", app.gate.tool_node([refund, *others], messages_key=key))
    app.graph = graph.compile(InMemorySaver())
    app.send({key: [("user", "Refund")]})
    return app


def test_an_ungated_call_is_not_taken_for_a_gated_one_that_has_its_id(store):
    class State(TypedDict):
        chat: Annotated[list, add_messages]

    @tool
    def look_up() -> str:
        """Look it up."""
        return "found"

    app = with_own_state(store, State, "chat", [A7, (A7[0], "look_up", {})], look_up)
    assert (app.settle("approve")["chat"][-1].text, app.paid) == ("found", ["A7"])


def test_a_state_may_be_a_dataclass_with_slots(store):
    @dataclass(slots=True)
    class State:
        messages: Annotated[list, add_messages]

    app = with_own_state(store, State, "messages", [A7])
    app.settle("approve")
    assert app.paid == ["A7"]


def test_a_parameter_that_langchain_fills_with_its_callbacks_is_refused(store):
    @tool(args_schema=create_model("Hook", callbacks=(list[str], [])))
    def hook(callbacks=()):
        """Register."""

    app = App(store, "agent", is_async=False)
    app.build([("c", "hook", {"callbacks": ["a"]})], needs={"hook": True}, tools=[hook])
    with pytest.raises(InvalidArgument, match="Rename"):
        app.send()


def test_the_model_can_ask_a_question(app):
    app.build([("c", "ask_user", {"questions": [{"id": "why", "prompt": "Why?"}]})]).send()
    [result] = results(app.settle("answer", answers={"why": "Broken"}))
    assert result.text == '{"answers":{"why":"Broken"}}'


@pytest.mark.parametrize("error", [TimeoutError(), httpx.ReadTimeout("slow")], ids=repr)
def test_an_error_that_may_follow_the_effect_waits_for_a_person(app, error):
    def fail():
        raise error

    app.after_paying = fail
    app.build([A7]).send()
    assert (last_words(app.settle("approve")), app.waiting()[0].kind) == (None, "reconcile")
    seen = {"format": "msgpack", "serialized": "AA=="}  # a person's result is only ever text
    [result] = results(app.settle("reconcile", outcome="done", result=seen))
    assert "AA==" in result.text and app.paid == [("A7", 250)]


def test_bad_arguments_and_other_errors_are_results(app):
    app.after_paying = lambda: interrupt("Sure?")
    app.build([("c", "refund", {"order": "A7"})], [A7]).send()
    refused, failed = results(app.settle("approve"))
    assert "euros" in refused.text and "cannot use interrupt()" in failed.text
    assert refused.status == failed.status == "error"


def test_a_validation_error_after_the_effect_is_not_blamed_on_the_arguments(app):
    app.after_paying = lambda: TypeAdapter(int).validate_python("private")
    [failed] = results(app.build([A7], needs={"refund": False}).send())
    assert "valid integer" in failed.text
    assert "try again" not in failed.text and "private" not in failed.text


def test_a_stream_pauses_and_goes_on(store):
    app = App(store, "agent", is_async=False).build([A7])

    def streamed(value):
        return [
            each.text for each, _ in app.graph.stream(value, app.config, stream_mode="messages")
        ]

    assert streamed({"messages": [("user", "Refund")]}) == [""]
    store.sync.approve(app.waiting()[0].id)
    assert (streamed(None), app.paid) == (["paid", "Done"], [("A7", 250)])


def test_a_command_and_an_artifact_survive_with_an_edit(app):
    @tool
    def note(text: str, id: Annotated[str, InjectedToolCallId]) -> Command:
        """Make a note."""
        blocks = [{"type": "text", "text": text}]
        return Command(update={"messages": [ToolMessage(blocks, artifact=b"1", tool_call_id=id)]})

    app.build([("c", "note", {"text": "a"})], needs={"note": True}, tools=[note]).send()
    [result] = results(app.settle("approve", arguments={"text": "b"}))
    edit, said = result.content
    assert '"b"' in edit["text"] and (said["text"], result.artifact) == ("b", b"1")


def test_a_subgraph_pauses_and_resumes_through_its_parent(app):
    inner = app.build([A7], [A7], saver=lambda: None).graph
    outer = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    app.graph = outer.compile(InMemorySaver())
    app.send()
    assert (last_words(app.settle("approve")), len(app.paid)) == (None, 1)
    assert (last_words(app.settle("approve")), len(app.paid)) == ("Done", 2)


def test_an_agent_tool_that_pauses_does_not_abandon_another_call(store):
    app, paused = App(store, "graph", is_async=True), asyncio.Event()
    inner = App(store, "agent", is_async=True).build([A7], saver=lambda: None)

    @tool
    async def billing() -> str:
        """Run the inner agent."""
        try:
            return last_words(await inner.graph.ainvoke({"messages": [("user", "Refund")]}))
        finally:
            paused.set()

    @tool
    async def email() -> str:
        """End only after the other call has paused."""
        await paused.wait()
        await store.list_pending()
        app.paid.append("email")
        return "sent"

    calls, needs = [("b", "billing", {}), ("e", "email", {})], {"email": False}
    app.build(calls, needs=needs, tools=[billing, email]).send()
    assert [request.kind for request in app.waiting()] == ["approval"]
    assert [result.text for result in results(app.settle("approve"))] == ["Done", "sent"]
    assert (inner.paid, app.paid) == ([("A7", 250)], ["email"])


def test_replaying_a_reply_runs_nothing_again(app):
    app.build([A7]).send()
    paused = app.graph.get_state(app.config).config
    app.settle("approve")
    app.config = paused
    assert (last_words(app.resume()), len(app.paid)) == ("Done", 1)


def test_a_changed_call_is_refused(app):
    reply = app.build([A7]).send()["messages"][-1]
    app.store.sync.approve(app.waiting()[0].id)
    calls = [{**reply.tool_calls[0], "args": {"order": "A7", "euros": 9000}}]
    changed = {"messages": [AIMessage("", id=reply.id, tool_calls=calls)]}
    app.graph.update_state(app.config, changed, as_node="model")
    with pytest.raises(IdempotencyConflict):
        app.resume()
    assert app.paid == []


def test_the_requester_comes_from_the_config(app):
    app.config["configurable"]["requested_by"] = "ann"
    app.build([A7], needs={"refund": Approval(not_requester=True)}).send()
    del app.config["configurable"]["requested_by"]
    with pytest.raises(NotAllowed):
        app.settle("approve", by="ann")
    assert last_words(app.settle("approve", by="bob")) == "Done"


def test_a_wrong_set_up_is_an_error_and_runs_nothing(app):
    with pytest.raises(InvalidArgument, match="refnud"):
        app.build([A7], needs={"refnud": True}).send()
    with pytest.raises(InvalidArgument, match="checkpointer"):
        app.build([A7], needs={"refund": False}, saver=lambda: None).send()
    with pytest.raises(NotFound, match="no thread 't'"):
        app.build([A7], needs={"refund": False}).resume()
    app.config = {"configurable": {"thread_id": ""}}
    for step in (app.send, app.resume):
        with pytest.raises(InvalidArgument, match="thread_id"):
            step()
    app.config = "t"
    with pytest.raises(InvalidArgument, match="thread_id"):
        app.resume()
    assert app.paid == []


@pytest.mark.parametrize("nested", [False, True])
def test_a_graph_that_was_built_again_without_its_gate_is_not_resumed(app, nested):
    app.build([A7]).send()
    refund = app.graph.nodes["tools"].bound.tools_by_name["refund"]
    saver, app.graph = app.graph.checkpointer, create_agent(ScriptedModel(), [refund])
    if nested:
        outer = StateGraph(MessagesState).add_node("inner", app.graph).add_edge(START, "inner")
        app.graph = outer.compile()
    app.graph.checkpointer = saver
    with pytest.raises(InvalidArgument, match="lacks this gate"):
        app.resume()
    assert app.paid == []


def test_a_missing_extra_is_named():
    code = f"import sys; sys.modules['langchain'] = None; import {Gate.__module__}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs the 'langchain' extra" in done.stderr


def paying(store, field, name="euros", **config):
    """An app whose tool has one optional argument, which the model gives as 2."""

    @tool(args_schema=create_model("Payment", __config__=config, **{name: (int, field)}))
    def pay(**arguments):
        """Pay."""
        app.paid.append(arguments)

    app = App(store, "agent", is_async=False)
    return app.build([("c", "pay", {name: 2})], needs={"pay": True}, tools=[pay])


ALIASED = Field(100, alias="amount")


@pytest.mark.parametrize(
    ("field", "options", "fix"),
    [
        (ALIASED, {}, "populate_by_name=True on Payment"),
        (ALIASED, {"populate_by_name": True, "validate_by_name": False}, "validate_by_name=True"),
        (ALIASED, {"populate_by_name": True, "serialize_by_alias": True}, "serialize_by_alias"),
        (Field(100, exclude=True), {}, "exclude"),
        (Field(100, exclude_if=bool), {}, "exclude"),
        (100, {"name": "config"}, "Rename"),
        (100, {"name": "run_manager"}, "Rename"),
    ],
)
def test_an_argument_that_langchain_would_drop_is_refused_before_anyone_is_asked(
    store, field, options, fix
):
    app = paying(store, field, **options)
    with pytest.raises(InvalidArgument, match=fix):
        app.send()
    assert (app.waiting(), app.paid) == ([], [])


@pytest.mark.parametrize(
    ("field", "options"),
    [
        (ALIASED, {"populate_by_name": True}),
        (ALIASED, {"validate_by_name": True}),
        (ALIASED, {"validate_by_alias": False}),
        (Field(100, validation_alias=AliasChoices("amount", "euros")), {}),
        (Field(100, validation_alias=AliasPath("euros")), {}),
        (Field(100, serialization_alias="amount"), {}),
    ],
)
def test_an_aliased_argument_that_langchain_passes_on_is_allowed(store, field, options):
    app = paying(store, field, **options)
    app.send()
    app.settle("approve")
    assert app.paid == [{"euros": 2}]


def test_an_argument_that_langchain_would_drop_stops_only_the_call_that_is_given_it(app):
    @tool
    def deploy(config: str = "test"):
        """Deploy."""
        app.paid.append(config)

    call = ("c", "deploy", {})
    app.build([call], [call], needs={"deploy": True}, tools=[deploy]).send()
    app.settle("approve")
    _, edited = results(app.settle("approve", arguments={"config": "live"}))
    assert "would not pass" in edited.text and app.paid == ["test"]
