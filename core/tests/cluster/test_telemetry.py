"""Spans, as an OTLP collector on loopback receives them."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from dex_agents_cli_testing.machine import free_port
from dex_agents_cli_testing.provider import Call, Reply, Tokens


class Collector(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url, self.bodies = f"http://127.0.0.1:{self.server_port}", []

    @property
    def spans(self):
        batches = map(ExportTraceServiceRequest.FromString, self.bodies)
        scopes = (scope for b in batches for r in b.resource_spans for scope in r.scope_spans)
        return [span for scope in scopes for span in scope.spans]


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def collector(machine):
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, args=(0.05,)).start()
        machine.configure(telemetry={"endpoint": collector.url})
        yield collector
        collector.shutdown()


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def test_a_turn_that_two_processes_run_is_one_trace_with_no_content(
    collector, machine, provider, target
):
    calls = [target.shell("echo private; exit 1"), Call("private_tool", {})]
    provider.rounds(Reply("private", calls, usage=Tokens(100, 7)), Reply("private"))
    session = machine.ask("private", code=3)["sessionId"]
    machine.run("sessions", "approve", session).expect()
    machine.run("--resume", session).expect()

    *children, turn = collector.spans
    assert [span.name for span in collector.spans] == [
        "chat gpt-5.2",
        f"execute_tool {calls[0].name}",
        "execute_tool unknown",
        "chat gpt-5.2",
        "invoke_agent dex-agents-example",
    ]
    assert not turn.parent_span_id
    for span in children:
        assert (span.trace_id, span.parent_span_id) == (turn.trace_id, turn.span_id)
        assert span.start_time_unix_nano <= span.end_time_unix_nano <= turn.end_time_unix_nano
        assert attributes(span)["gen_ai.conversation.id"] == session
    chat = attributes(children[0])
    assert (chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]) == (100, 7)
    assert attributes(children[2])["error.type"] == "failed"
    assert b"private" not in b"".join(collector.bodies)


def test_content_is_sent_when_asked_for_with_keys_masked(collector, machine, provider, target):
    machine.configure(telemetry={"endpoint": f"{collector.url}/v1/traces", "content": True})
    key = machine.env["OPENAI_API_KEY"]
    provider.script(target.read(machine.file("notes", "buy milk")), f"You need {key}.")
    machine.ask("What do I need?")

    _, tool, chat, turn = map(attributes, collector.spans)
    assert "buy milk" in tool["gen_ai.tool.call.result"]
    assert "You need" in chat["gen_ai.output.messages"]
    assert "What do I need?" in turn["gen_ai.input.messages"]
    assert key.encode() not in b"".join(collector.bodies)


def test_the_standard_variables_alone_turn_nothing_on(collector, machine, provider):
    machine.configure(telemetry=None)
    provider.script("Hello.")
    machine.ask("Hello.", env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
    assert not collector.bodies


def test_a_collector_that_is_down_does_not_fail_the_turn(machine, provider, without):
    machine.configure(telemetry={"endpoint": f"http://127.0.0.1:{free_port()}"})
    provider.script("Hello.")
    assert machine.run("-p", "Hello.").expect().stderr == ""
    missing = machine.run("-p", "Hello.", env=without("opentelemetry")).expect(2)
    assert "opentelemetry-exporter-otlp-proto-http" in missing.stderr
