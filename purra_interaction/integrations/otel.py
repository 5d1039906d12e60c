"""OpenTelemetry spans for runs, model calls and tools, named by the GenAI conventions.

A span cannot stay open across a pause, so a run has one for each execution. Each links to the one
before it, whose id the journal keeps, and the first links to the span that submitted the run.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from purra_interaction.base.credentials import redacted
from purra_interaction.base.jsontext import Json, dumps, encodable
from purra_interaction.base.log import log
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.state import CallNode, RunNode
from purra_interaction.domain.types.messages import Message, Reply, ToolResult
from purra_interaction.errors import InvalidArgument
from purra_interaction.extras import needing
from purra_interaction.runtime.model import ModelRequest, provider_and_model
from purra_interaction.runtime.tracing import Trace, Tracer

with needing("otel", "Telemetry"):
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.trace import Link, Span, SpanKind, StatusCode, TracerProvider
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

__all__ = ["Telemetry"]

_W3C = TraceContextTextMapPropagator()
# The GenAI conventions' names for providers, where they differ from the prefix of a model's name.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock-mantle": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-gla": "gcp.gemini",
    "google-interactions": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "grok": "x_ai",
    "mistral": "mistral_ai",
    "openai-chatgpt": "openai",
    "openai-codex": "openai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


class Telemetry(Tracer):
    """Pass it to the root agent as `telemetry=`. It covers the agent's children too.

    Args:
        tracer_provider: By default, the global one.
        content: Also record prompts, replies, arguments, results and the text of errors.
    """

    def __init__(
        self, tracer_provider: TracerProvider | None = None, *, content: bool = False
    ) -> None:
        if not isinstance(tracer_provider, TracerProvider | None):
            kind = type(tracer_provider).__name__
            raise InvalidArgument(f"Telemetry takes a TracerProvider, not a {kind}.")
        if not isinstance(content, bool):  # "false", from a setting, would record everything
            raise InvalidArgument(f"`content` must be True or False, not {content!r}.")
        self._tracer = trace.get_tracer("purra_interaction", tracer_provider=tracer_provider)
        self._content = content

    def mark(self) -> str:
        return _mark(trace.get_current_span())

    @contextmanager
    def execution(self, tree: Tree, scope: str, conversation: str | None) -> Iterator[Trace]:
        shared = {"purra.scope": scope, "gen_ai.conversation.id": conversation}
        execution = _Execution(self._tracer, self._content, tree, shared)
        try:
            yield execution
        except Exception as error:
            execution.fail(execution.root, type(error).__qualname__, str(error))
            raise
        finally:
            for span in reversed(execution.agents.values()):
                span.end()


class _Execution(Trace):
    def __init__(self, tracer: trace.Tracer, content: bool, tree: Tree, shared: Json) -> None:
        self._tracer, self._content, self._shared, self._root_id = tracer, content, shared, tree.id
        self.agents: dict[str, Span] = {}  # the open spans, by `RunNode.key`
        before = trace.get_current_span(_W3C.extract({"traceparent": tree.trace}))
        self._links = [Link(before.get_span_context())] if tree.trace else []
        self.root = self._agent(tree.root)
        self.mark = _mark(self.root)

    @contextmanager
    def model_call(
        self, run: RunNode, model: str, request: ModelRequest
    ) -> Iterator[Callable[[Reply], None]]:
        provider, name = provider_and_model(model)
        provider = provider.removeprefix("gateway/")
        about: Json = {
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider or name),
            "gen_ai.request.model": name,
            "gen_ai.request.max_tokens": request.max_output_tokens,
        }
        if self._content:
            about["gen_ai.system_instructions"] = dumps([_text(request.instructions)])
            about["gen_ai.input.messages"] = dumps([*map(_message, request.messages)])
        with self._call(run, "chat", name, about, SpanKind.CLIENT) as span:
            yield lambda reply: span.set_attributes(_attributes(self._replied(reply)))

    @contextmanager
    def tool_call(self, call: CallNode) -> Iterator[Callable[[e.Entry], None]]:
        about = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.message.id,
            "gen_ai.tool.call.arguments": dumps(call.arguments) if self._content else None,
        }

        def note(outcome: e.Entry) -> None:
            if isinstance(outcome, e.ToolInterrupted):
                self.fail(span, "outcome_unknown", outcome.message or outcome.cause)
            elif isinstance(outcome, e.Finished) and outcome.is_error:
                self.fail(span, "tool_error", outcome.content)
            elif isinstance(outcome, e.Finished) and self._content:
                span.set_attribute("gen_ai.tool.call.result", encodable(outcome.content))

        with self._call(call.run, "execute_tool", call.name, about) as span:
            yield note

    def committed(self, draft: Draft) -> None:
        for entry in draft.entries:
            run = draft.tree.runs[entry.run]
            if isinstance(entry, e.Opened):
                about = {"purra.request.id": entry.request, "purra.request.kind": entry.kind}
                self._agent(run).add_event("purra.request.opened", about)
            elif isinstance(entry, e.StatusMoved) and entry.status != "running":
                span = self._agent(run)
                span.set_attribute("purra.run.status", entry.status)
                if entry.error:
                    self.fail(span, entry.error["code"], entry.error["message"])
                if run.parent:
                    self.agents.pop(run.key).end()

    def fail(self, span: Span, kind: str, message: str) -> None:
        """The message may quote a prompt or an argument, so it counts as content."""
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, encodable(redacted(message)) if self._content else None)

    def _agent(self, run: RunNode) -> Span:
        if run.key not in self.agents:
            name, revision = run.preset
            about = {"gen_ai.agent.name": name, "gen_ai.agent.version": revision}
            parent = self._within(run.parent.run) if run.parent else None
            links = [] if run.parent else self._links
            span = self._start(run, "invoke_agent", name, about, context=parent, links=links)
            self.agents[run.key] = span
        return self.agents[run.key]

    def _within(self, run: RunNode) -> Context:
        return trace.set_span_in_context(self._agent(run))

    @contextmanager
    def _call(
        self, run: RunNode, verb: str, name: str, about: Json, kind: SpanKind = SpanKind.INTERNAL
    ) -> Iterator[Span]:
        """A span that is current, so that what the call itself traces falls under it."""
        span = self._start(run, verb, name, about, context=self._within(run), kind=kind)
        with trace.use_span(span, True, record_exception=False, set_status_on_exception=False):
            try:
                yield span
            except Exception as error:
                self.fail(span, type(error).__qualname__, str(error))
                raise

    def _start(self, run: RunNode, verb: str, name: str, about: Json, **options: Any) -> Span:
        known = {"gen_ai.operation.name": verb, "purra.run.id": run.key or self._root_id}
        attributes = _attributes(self._shared | known | about)
        title = encodable(f"{verb} {name}")
        try:
            return self._tracer.start_span(title, attributes=attributes, **options)
        except Exception:  # the SDK catches what a processor raises, but not a sampler
            log.warning("The span %s could not be started", title, exc_info=True)
            return trace.INVALID_SPAN

    def _replied(self, reply: Reply) -> Json:
        reason = "length" if reply.incomplete else "tool_call" if reply.calls else "stop"
        about: Json = {"gen_ai.response.finish_reasons": [reason]}
        if usage := reply.usage:
            about["gen_ai.usage.input_tokens"] = usage.input_tokens
            about["gen_ai.usage.output_tokens"] = usage.output_tokens
            about["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read_tokens or None
            about["gen_ai.usage.cache_creation.input_tokens"] = usage.cache_write_tokens or None
        if self._content:
            about["gen_ai.output.messages"] = dumps([_message(reply) | {"finish_reason": reason}])
        return about


def _mark(span: Span) -> str:
    carrier: dict[str, str] = {}
    _W3C.inject(carrier, trace.set_span_in_context(span))
    return carrier.get("traceparent", "")


def _attributes(values: Json) -> Json:
    """Exporters refuse None, and lone surrogates."""
    given = {name: value for name, value in values.items() if value is not None}
    return {name: encodable(v) if isinstance(v, str) else v for name, v in given.items()}


def _text(text: str) -> Json:
    return {"type": "text", "content": text}


def _message(message: Message) -> Json:
    if isinstance(message, ToolResult):
        part = {"type": "tool_call_response", "id": message.call_id, "response": message.content}
        return {"role": "tool", "parts": [part]}
    parts = [_text(message.text)] if message.text else []
    if not isinstance(message, Reply):
        return {"role": "user", "parts": parts}
    for call in message.calls:
        parts.append(
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        )
    return {"role": "assistant", "parts": parts}
