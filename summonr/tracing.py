"""A run's events as OpenTelemetry spans, under the GenAI semantic conventions."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from summonr import __version__, events
from summonr.endpoint import Endpoint
from summonr.engine.streams import Feed
from summonr.errors import ProviderError, SummonrError
from summonr.extras import require_extra
from summonr.messages import Role, Usage
from summonr.result import Result

if TYPE_CHECKING:
    from opentelemetry import trace

Attributes = dict[str, Any]
Seats = Mapping[Role, Endpoint]
# The catalog's names that the conventions spell differently.
_PROVIDERS = {"google": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai"}


class Tracer:
    """Records runs, rounds and tool calls as spans: `Agent(tracer=Tracer())`.

    No span holds a prompt, a reply, a tool's arguments or output, or an error's text.
    Any number of agents may share one, on any threads.

    Args:
        provider: Where the spans go. By default, the application's global provider.
    """

    def __init__(self, provider: trace.TracerProvider | None = None) -> None:
        require_extra("otel", "Tracing", "opentelemetry.trace")
        from opentelemetry import trace

        self._tracer = trace.get_tracer("summonr", __version__, provider)

    @classmethod
    def otlp(cls) -> Tracer:
        """One that exports over OTLP/HTTP, as the `OTEL_*` variables say, and flushes at exit."""
        require_extra("otel", "Tracing", "opentelemetry.exporter.otlp.proto.http")
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        service = os.environ.get("OTEL_SERVICE_NAME") or "summonr"
        provider = TracerProvider(resource=Resource.create({"service.name": service}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        return cls(provider)

    async def trace(
        self, work: Callable[[Feed], Awaitable[Result[Any]]], feed: Feed, seats: Seats
    ) -> Result[Any]:
        """Run `work` inside a span, reading its events on their way to `feed`."""
        attributes = _request("invoke_agent", seats["implement"]) | {"gen_ai.agent.name": "summonr"}
        with self._tracer.start_as_current_span(
            "invoke_agent summonr",
            attributes=attributes,
            record_exception=False,  # An error's text can quote the prompt.
            set_status_on_exception=False,
        ) as span:
            spans = _Spans(self._tracer, span, feed, seats)
            try:
                result = await work(spans)
            except BaseException as error:
                spans.end(error.result if isinstance(error, SummonrError) else None, _type(error))
                raise
            spans.end(result, None if result.ok else result.status)
            return result


class _Spans(Feed):
    """One run's feed. It sees each event as it is emitted, so a slow consumer skews no time."""

    def __init__(self, tracer: trace.Tracer, run: trace.Span, feed: Feed, seats: Seats) -> None:
        from opentelemetry import trace

        self._tracer, self._run, self._feed, self._seats = tracer, run, feed, seats
        self._parent = trace.set_span_in_context(run)
        self._client = trace.SpanKind.CLIENT
        self._shared: Attributes = {}
        self._tools: dict[str, trace.Span] = {}

    @property
    def abandoned(self) -> bool:  # type: ignore[override]
        return self._feed.abandoned

    @property
    def unread(self) -> int:  # type: ignore[override]
        return self._feed.unread

    async def drain(self) -> None:
        await self._feed.drain()

    def emit(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self._shared = {"gen_ai.conversation.id": event.session}
                self._run.set_attributes(self._shared)
            case events.RoundFinished():
                self._round(event)
            case events.ToolStarted():
                self._tool(event)
            case events.ToolFinished() if span := self._tools.pop(event.id, None):
                _mark(span, None if event.ok else "tool_error")
                span.end()
            case events.Retrying():
                self._run.add_event("summonr.retry", {"summonr.wait_secs": event.wait_secs})
        self._feed.emit(event)

    def end(self, result: Result[Any] | None, error: str | None) -> None:
        while self._tools:
            _, span = self._tools.popitem()
            _mark(span, error or "cancelled")
            span.end()
        _mark(self._run, error)
        if result:
            outcome = {"summonr.status": result.status, "summonr.verified": result.verified}
            self._run.set_attributes(_spent(result.usage, result.cost) | outcome)

    def _round(self, event: events.RoundFinished) -> None:
        endpoint = self._seats.get(event.role) or self._seats["implement"]
        operation = "generate_content" if endpoint.wire == "gemini" else "chat"
        attributes = _request(operation, endpoint) | _spent(event.usage, event.cost) | self._shared
        attributes |= {"gen_ai.request.model": event.model, "summonr.role": event.role}
        began = time.time_ns() - int(event.secs * 1e9)
        self._tracer.start_span(
            f"{operation} {event.model}", self._parent, self._client, attributes, start_time=began
        ).end()

    def _tool(self, event: events.ToolStarted) -> None:
        attributes = self._shared | {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": event.tool,
            "gen_ai.tool.call.id": event.id,
            "gen_ai.tool.type": "function",
        }
        name = f"execute_tool {event.tool}"
        self._tools[event.id] = self._tracer.start_span(name, self._parent, attributes=attributes)


def _request(operation: str, endpoint: Endpoint) -> Attributes:
    provider = endpoint.catalog or endpoint.name
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": endpoint.model,
    }


def _spent(usage: Usage, cost: float | None) -> Attributes:
    tokens = {
        "gen_ai.usage.input_tokens": usage.prompt,  # By the conventions, with the cached ones.
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cached,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
    }
    return tokens if cost is None else tokens | {"summonr.cost_usd": cost}


def _type(error: BaseException) -> str:
    if isinstance(error, ProviderError):
        return error.kind
    return "cancelled" if isinstance(error, asyncio.CancelledError) else type(error).__name__


def _mark(span: trace.Span, error: str | None) -> None:
    if error:
        from opentelemetry.trace import StatusCode

        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
