import asyncio
import http.server
import sys
import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from summonr import Agent, ConfigError, ProviderError, Tracer, Usage
from summonr.testing import ScriptedModel, call, fail, reply
from tests.support import summonr

RUN = "invoke_agent summonr"


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def provider(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


def errors(exporter):
    return {s.name: s.attributes.get("error.type") for s in exporter.get_finished_spans()}


def test_a_run_is_a_tree_under_the_callers_span_with_no_text(provider, exporter):
    usage = Usage(input=10, cached=5, cache_write=1, output=2)
    script = [reply("private", calls=[call("read", path="private")], usage=usage)]
    model = ScriptedModel([*script, reply("private", usage=usage)])
    with provider.get_tracer("app").start_as_current_span("request"):
        result = Agent(model.endpoint, tracer=Tracer(provider)).run("private")
    spans = first, tool, second, run, request = exporter.get_finished_spans()
    assert [s.name for s in spans[:4]] == ["chat scripted", "execute_tool read", first.name, RUN]
    assert first.parent == tool.parent == second.parent == run.context
    assert run.parent == request.context
    assert first.attributes["gen_ai.usage.input_tokens"] == 16
    assert run.attributes["gen_ai.usage.output_tokens"] == 4
    assert tool.attributes["gen_ai.conversation.id"] == result.session.id
    assert (tool.attributes["error.type"], run.status.is_ok) == ("tool_error", True)
    assert not any("private" in span.to_json() for span in spans)
    used = {key for span in spans for key in span.attributes if key.startswith("gen_ai.")}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


def test_a_failed_run_ends_its_span_without_the_servers_words(provider, exporter):
    agent = Agent(ScriptedModel([fail(400, "private")]).endpoint, tracer=Tracer(provider))
    with pytest.raises(ProviderError):
        agent.run("Hi")
    assert errors(exporter) == {RUN: "rejected"}
    assert "private" not in exporter.get_finished_spans()[0].to_json()


@pytest.mark.parametrize("how", ["cancel", "break"])
def test_a_cancelled_run_ends_its_open_spans(provider, exporter, how):
    async def wait() -> str:
        """Wait."""
        await asyncio.Event().wait()

    agent = Agent(ScriptedModel([call("wait")]).endpoint, tools=[wait], tracer=Tracer(provider))
    with agent.stream("Hi") as events:
        for event in events:
            if event.type == "tool_started":
                if how == "break":
                    break
                agent.cancel()
    cancelled = dict.fromkeys(["execute_tool wait", RUN], "cancelled")
    assert errors(exporter) == {"chat scripted": None} | cancelled


def test_concurrent_agents_that_share_a_tracer_get_a_trace_each(provider, exporter):
    tracer = Tracer(provider)
    models = [ScriptedModel([call("read", path="."), "Done"]) for _ in range(8)]

    async def all_at_once():
        await asyncio.gather(*(Agent(m.endpoint, tracer=tracer).arun("Hi") for m in models))

    asyncio.run(all_at_once())
    spans = exporter.get_finished_spans()
    pairs = {(s.context.trace_id, s.attributes["gen_ai.conversation.id"]) for s in spans}
    assert (len(spans), len(pairs), len(dict(pairs))) == (32, 8, 8)


def test_the_command_exports_only_when_asked(monkeypatch):
    names = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            (resource,) = ExportTraceServiceRequest.FromString(body).resource_spans
            names.extend(span.name for span in resource.scope_spans[0].spans)
            self.send_response_only(200)
            self.end_headers()

    collector = http.server.HTTPServer(("127.0.0.1", 0), Collector)
    with collector, ScriptedModel(["One", "Two"]) as model:
        threading.Thread(target=collector.serve_forever, args=[0.005], daemon=True).start()
        url = f"http://127.0.0.1:{collector.server_port}"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("SUMMONR_BASE_URL", model.url)
        assert summonr("--model", "m", "-p", "Hi").stdout == "One\n"
        assert summonr("--model", "m", "--trace", "-p", "Hi").stdout == "Two\n"
        collector.shutdown()
    assert names == ["chat m", RUN]


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.trace", None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[otel\]"'):
        Tracer()
