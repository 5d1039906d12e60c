import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from purra_interaction import InvalidArgument, ModelError, OutcomeUnknown, Preset, Reply, tool
from purra_interaction.integrations.otel import Telemetry
from tests.support import ON_BOTH_LOOPS, Script, ask, call, make_agent, paused, resumed

pytestmark = [*ON_BOTH_LOOPS, pytest.mark.on("sqlite")]


class Recorder:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("app").start_as_current_span

    def agent(self, store, model, *tools, content=False):
        return make_agent(store, model, *tools, telemetry=Telemetry(self.provider, content=content))

    def named(self, name):
        return [span for span in self.exporter.get_finished_spans() if span.name == name]

    def paths(self):
        spans = {span.context.span_id: span for span in self.exporter.get_finished_spans()}

        def path(span):
            return f"{path(spans[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, spans.values()))

    def text(self):
        return "".join(span.to_json() for span in self.exporter.get_finished_spans())


@pytest.fixture
def recorder():
    return Recorder()


@tool
def look_up(order: str) -> str:
    """Look an order up."""
    if order == "secret-missing":
        raise LookupError("secret-error")
    return "secret-result"


async def test_calls_children_and_a_tools_own_spans_nest_under_the_run(store, recorder):
    @tool
    def query() -> None:
        """Ask the database."""
        with recorder.span("SELECT"):
            pass

    child = make_agent(None, Script(call("query"), "Found"), query, preset=Preset("finder", "2"))
    model = Script(call("find", task="Find it"), "Done")
    agent = recorder.agent(store, model, child.as_tool("find", "Finds."))
    result = await agent.run("Go", conversation="chat-1")

    root, inner = "invoke_agent assistant", "invoke_agent assistant > invoke_agent finder"
    assert recorder.paths() == [
        root,
        *[f"{root} > chat script"] * 2,
        inner,
        *[f"{inner} > chat script"] * 2,
        f"{inner} > execute_tool query",
        f"{inner} > execute_tool query > SELECT",
    ]
    first = recorder.named("chat script")[0]
    assert first.kind is SpanKind.CLIENT
    assert dict(first.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "script",
        "gen_ai.request.model": "script",
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.conversation.id": "chat-1",
        "purra.run.id": result.run_id,
        "purra.scope": "default",
    }
    [finder] = recorder.named("invoke_agent finder")
    assert finder.attributes["purra.run.status"] == "completed"
    assert finder.end_time <= recorder.named("chat script")[-1].start_time


async def test_each_execution_links_to_the_one_before_with_nothing_shared_in_memory(reopen):
    first, second = Recorder(), Recorder()
    model, store = Script(ask(), "Done"), reopen()
    with first.span("POST /runs"):
        run = await first.agent(store, model).submit("Go")
    pause = await paused(run.result())
    later = reopen()
    await later.answer(pause.request_id, answers={"env": "staging"})
    await resumed(later, second.agent(later, model), pause.request_id)

    [submit], [before] = first.named("POST /runs"), first.named("invoke_agent assistant")
    [after] = second.named("invoke_agent assistant")
    for span, earlier in ((before, submit), (after, before)):
        assert [link.context[:2] for link in span.links] == [earlier.context[:2]]
    assert (before.attributes["purra.run.status"], before.status.is_ok) == ("waiting", True)
    assert [event.attributes["purra.request.id"] for event in before.events] == [pause.request_id]


@pytest.mark.parametrize("content", [False, True])
async def test_content_is_recorded_only_when_asked_for(store, recorder, content):
    def fail(request):
        raise RuntimeError("secret-failure")

    calls = [call("look_up", order="secret-order"), call("look_up", order="secret-missing")]
    model = Script(Reply("secret-reply \ud800", calls, opaque="signed"), fail)
    with pytest.raises(ModelError):
        agent = recorder.agent(store, model, look_up, content=content)
        await agent.run("secret-prompt", context="private")

    text = recorder.text()
    for word in ("prompt", "reply", "order", "result", "error", "failure"):
        assert (f"secret-{word}" in text) is content
    assert "signed" not in text and "private" not in text
    if content:
        seen = json.loads(recorder.named("chat script")[-1].attributes["gen_ai.input.messages"])
        assert [message["role"] for message in seen] == ["user", "assistant", "tool", "tool"]


async def test_failures_are_marked_by_their_kind(store, recorder):
    @tool
    async def pay() -> None:
        """Pay."""
        raise OutcomeUnknown("The line dropped.")

    def fail(request):
        raise RuntimeError

    calls = [call("pay"), call("look_up", order="secret-missing")]
    await paused(recorder.agent(store, Script(calls), pay, look_up).run("Go"))
    with pytest.raises(ModelError):
        await recorder.agent(store, Script(fail)).run("Go")

    spans = recorder.exporter.get_finished_spans()
    failed = [span for span in spans if span.status.status_code is StatusCode.ERROR]
    assert sorted((span.name, span.attributes["error.type"]) for span in failed) == [
        ("chat script", "RuntimeError"),
        ("execute_tool look_up", "tool_error"),
        ("execute_tool pay", "outcome_unknown"),
        ("invoke_agent assistant", ModelError.code),
    ]


@pytest.mark.parametrize("part", ["sampler", "exporter"])
async def test_telemetry_that_raises_does_not_harm_the_run(store, recorder, monkeypatch, part):
    def fail(*args, **kwargs):
        raise RuntimeError

    if part == "sampler":
        monkeypatch.setattr(recorder.provider.sampler, "should_sample", fail)
    else:
        monkeypatch.setattr(recorder.exporter, "export", fail)
    model = Script(call("look_up", order="17"), "Done")
    assert (await recorder.agent(store, model, look_up).run("Go")).output == "Done"
    assert [result.content for result in model.results] == ["secret-result"]


async def test_a_mistake_in_setting_up_telemetry_is_named(store, recorder):
    with pytest.raises(InvalidArgument, match=r"like Telemetry\(\)"):
        make_agent(store, Script(), telemetry=recorder.provider)
    with pytest.raises(InvalidArgument, match="takes a TracerProvider, not a bool"):
        Telemetry(True)
    with pytest.raises(InvalidArgument, match="must be True or False"):
        Telemetry(content="false")


@pytest.mark.parametrize(
    ("name", "provider"),
    [
        ("openai-chat:m", "openai"),
        ("pydantic-ai:azure-responses:m", "azure.ai.openai"),
        ("pydantic-ai:gateway/bedrock:m", "aws.bedrock"),
        ("pydantic-ai:ollama:m", "ollama"),
    ],
)
async def test_a_provider_has_the_name_that_the_conventions_give(store, recorder, name, provider):
    model = Script("Hi")
    model.name = name
    await recorder.agent(store, model).run("Go")
    assert recorder.named("chat m")[0].attributes["gen_ai.provider.name"] == provider
