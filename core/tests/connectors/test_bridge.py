"""Entries of mcp_servers: what is offered, and what happens when a server misbehaves."""

import base64
import io
import logging
import os
import signal
import sys
import threading

import PIL.Image
import psutil
import pytest

from dex_agents_cli_core.connectors import link
from dex_agents_cli_core.paths import media_file
from dex_agents_cli_testing.fake_mcp import Die, FakeMcp, RpcError
from dex_agents_cli_testing.waiting import wait_until

READS = {"readOnlyHint": True}


def die(call):
    raise Die


@pytest.fixture
def hang():
    ended = threading.Event()
    yield lambda _: ended.wait() and "late"
    ended.set()


def test_a_call_goes_and_comes_back(bridge, fake, entry):
    fake.tool("add", lambda call: str(sum(call.arguments.values())))
    bridge.open(mcp_servers={"math": entry})
    assert bridge.call("math__add", {"a": 1, "b": 2}).text == "3"
    assert fake.calls[0].meta.keys() == {"progressToken"}


@pytest.mark.parametrize("trusted", [False, True])
def test_annotations_count_only_when_trusted(bridge, fake, trusted):
    fake.tool("a", annotations=READS)
    fake.tool("b", annotations={"idempotentHint": True})
    fake.tool("c")
    tools = bridge.open(mcp_servers={"s": fake.over_http | {"trust_tool_annotations": trusted}})
    hinted = ["read", "idempotent_write"] if trusted else ["non_idempotent_write"] * 2
    assert [tool.spec.effect for tool in tools.values()] == [*hinted, "non_idempotent_write"]


def test_every_page_is_listed_once_and_then_comes_from_the_cache(bridge):
    with FakeMcp(page_size=7) as fake:
        for number in range(20):
            fake.tool(f"t{number}")
        first = bridge.open(mcp_servers={"s": fake.over_http})
        assert len(first) == 20
        assert bridge.tools() == first
        assert fake.methods.count("tools/list") == 3


def test_an_announced_tool_is_there_for_the_next_request(bridge, fake, entry):
    def grow(call):
        fake.tool("new")
        call.notify("notifications/tools/list_changed")
        return "grown"

    fake.tool("grow", grow)
    before = bridge.open(mcp_servers={"s": entry})
    bridge.call("s__grow")
    assert list(after := bridge.tools()) == ["s__grow", "s__new"]
    assert after["s__grow"] is before["s__grow"]


def test_one_bad_tool_is_named_and_the_rest_stay(bridge, fake):
    fake.tool("bad", inputSchema={"properties": {"x": {"$ref": "other.json"}}})
    fake.tool("junk", inputSchema={"properties": 3, "required": "x"})
    fake.tool("loose", inputSchema=None, outputSchema={"type": "array"}, description=None)
    fake.tool("odd", annotations="yes")
    assert list(bridge.open(mcp_servers={"s": fake.over_http})) == ["s__loose", "s__odd"]
    assert [warning.split()[2] for warning in bridge.warnings] == ["bad", "junk"]
    assert "refers to other.json" in bridge.warnings[0]


def test_an_argument_name_that_providers_refuse_is_translated(bridge, fake):
    fake.tool("find", inputSchema={"properties": {"$filter": {}}, "required": ["$filter"]})
    [name] = bridge.open(mcp_servers={"s": fake.over_http})["s__find"].spec.parameters["required"]
    assert "$" not in name
    bridge.call("s__find", {name: "x"})
    assert fake.calls[0].arguments == {"$filter": "x"}


def test_two_tools_never_share_a_name(bridge, fake):
    fake.tool("b__c")
    fake.tool("c")
    tools = bridge.open(mcp_servers={"a": fake.over_http, "a__b": fake.over_http})
    assert tools["a__b__c"].target == "b__c on the MCP server a"
    assert bridge.warnings == ["c on the MCP server a__b is left out: the name a__b__c is taken."]


def test_each_kind_of_content(bridge, fake):
    PIL.Image.new("RGB", (4, 4), "red").save(png := io.BytesIO(), "PNG")
    data = base64.b64encode(png.getvalue()).decode()
    content = [
        {"type": "image", "data": data, "mimeType": "image/png"},
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
    ]
    fake.tool("mixed", lambda _: {"content": content})
    fake.tool("data", lambda _: {"content": [], "structuredContent": {"n": "é"}, "isError": True})
    for name, text in {"counts": "Found 2", "lists": "alpha, beta"}.items():
        told = {"content": [{"type": "text", "text": text}]}
        fake.tool(name, lambda _, told=told: told | {"structuredContent": {"n": ["alpha", "beta"]}})
    bridge.open(mcp_servers={"s": fake.over_http})

    assert bridge.call("s__counts").text == 'Found 2\n{"n": ["alpha", "beta"]}'
    assert bridge.call("s__lists").text == "alpha, beta"
    result = bridge.call("s__mixed")
    assert [media_file(image.sha256).read_bytes() for image in result.images] == [png.getvalue()]
    assert result.text.count("[Left out") == 2
    assert result.text.endswith("file:///a:\ninside\n[b](file:///b)")
    result = bridge.call("s__data")
    assert (result.text, result.status) == ('{"n": "é"}', "failed")


@pytest.mark.parametrize(("code", "status"), [(-32602, "failed"), (-32603, "outcome_unknown")])
def test_an_error_is_unknown_unless_it_says_that_nothing_ran(bridge, fake, code, status):
    def fail(call):
        raise RpcError(code, "broken")

    fake.tool("t", fail)
    bridge.open(mcp_servers={"s": fake.over_http})
    assert (bridge.call("s__t").status, len(fake.calls)) == (status, 1)


def test_a_call_that_kills_the_server_is_not_sent_again(bridge, fake, entry):
    fake.tool("write", die)
    fake.tool("read", die, annotations=READS)
    fake.tool("fine")
    bridge.open(mcp_servers={"s": entry | {"trust_tool_annotations": True}})
    statuses = [bridge.call(f"s__{name}").status for name in ("write", "read", "fine")]
    assert statuses == ["outcome_unknown", "failed", "succeeded"]
    assert [call.name for call in fake.calls] == ["write", "read", "fine"]


def test_a_process_that_died_while_idle_is_started_again(bridge, fake):
    fake.tool("t")
    bridge.open(mcp_servers={"s": fake.over_stdio})
    os.kill(fake.starts[0]["pid"], signal.SIGKILL)
    bridge.until(lambda: bridge.source.servers.catalogs[0].link._connection.is_over)
    assert (bridge.call("s__t").status, len(fake.starts)) == ("succeeded", 2)


def test_a_stopped_server_fails_calls_unsent_until_it_is_back(bridge, monkeypatch):
    monkeypatch.setattr(link, "PAUSES", (0,))
    with FakeMcp(sessions=True) as fake:
        fake.tool("t")
        bridge.open(mcp_servers={"s": fake.over_http})
        fake.sessions.clear()
        assert bridge.call("s__t").status == "succeeded"
        fake.stop()
        result = bridge.call("s__t")
        assert (result.status, result.text.endswith("Nothing was sent.")) == ("failed", True)
        fake.start()
        assert (bridge.call("s__t").status, len(fake.calls)) == ("succeeded", 2)


def test_attempts_to_reconnect_are_bounded(bridge, fake, monkeypatch):
    monkeypatch.setattr(link, "PAUSES", (0, 0, 1000))
    fake.tool("t")
    bridge.open(mcp_servers={"s": fake.over_http})
    fake.intercept = lambda exchange: exchange.answer({}, 401)
    fake.headers.clear()
    results = [bridge.call("s__t") for _ in range(30)]
    assert all("HTTP 401" in result.text and result.status == "failed" for result in results)
    assert len(fake.headers) < 10


def test_a_call_that_hangs_ends_at_its_limit(bridge, fake, entry, hang):
    fake.tool("stuck", hang)
    bridge.open(mcp_servers={"s": entry | {"timeout_seconds": 0.3}})
    result = bridge.call("s__stuck")
    assert (result.status, "no answer in 0.3 s" in result.text) == ("outcome_unknown", True)
    bridge.until(lambda: fake.calls and "notifications/cancelled" in fake.methods)
    assert len(fake.calls) == 1


def test_a_frozen_process_is_replaced(bridge, fake, monkeypatch):
    monkeypatch.setattr("dex_agents_cli_core.connectors.connection.LIST_SECONDS", 0.2)
    monkeypatch.setattr("mcp.client.stdio.PROCESS_TERMINATION_TIMEOUT", 0.1)
    monkeypatch.setattr("mcp.client.stdio.FORCE_KILL_TIMEOUT", 0.1)
    fake.tool("t")
    bridge.open(mcp_servers={"s": fake.over_stdio | {"timeout_seconds": 0.3}})
    os.kill(frozen := fake.starts[0]["pid"], signal.SIGSTOP)
    assert bridge.call("s__t").status == "outcome_unknown"
    bridge.until(lambda: len(fake.starts) == 2)
    assert not psutil.pid_exists(frozen)
    assert fake.calls == []


def test_progress_is_shown(bridge, fake):
    def work(call):
        call.progress("halfway")
        wait_until(lambda: bridge.reports)
        return "done"

    fake.tool("t", work)
    bridge.open(mcp_servers={"s": fake.over_http})
    bridge.call("s__t")
    assert bridge.reports == ["halfway\n"]


def test_a_slow_start_holds_a_turn_only_so_long(bridge, fake, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 0.05)
    ready = threading.Event()
    fake.tool("t")
    fake.intercept = lambda exchange: ready.wait() and fake.handle(exchange)
    assert bridge.open(mcp_servers={"s": fake.over_http}) == {}
    assert bridge.warnings == ["Going on without the MCP server s, which is slow to start."]
    fake.intercept = None
    ready.set()
    bridge.until(lambda: bridge.source.servers.catalogs[0].tools)
    assert list(bridge.tools()) == ["s__t"]


def test_a_flood_on_stderr_is_drained_and_bounded(bridge, fake, caplog):
    caplog.set_level(logging.INFO)
    fake.tool("loud", lambda call: call.print_error("noise\n", 2_000_000) or "done")
    bridge.open(mcp_servers={"s": fake.over_stdio})
    assert bridge.call("s__loud").text == "done"
    assert "s stderr: noise" in caplog.text
    assert "too much on stderr" in caplog.text
    assert len(caplog.text) < 100_000


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "no-such-program"}, "there is no program no-such-program"),
        ({"command": sys.executable, "args": ["-c", "exit('set KEY')"]}, "after it said: set KEY"),
    ],
)
def test_a_server_that_cannot_start_is_named_once(bridge, fake, server, cause):
    fake.tool("t")
    assert list(bridge.open(mcp_servers={"bad": server, "s": fake.over_http})) == ["s__t"]
    bridge.tools()
    [warning] = bridge.warnings
    assert warning.startswith("Going on without the MCP server bad")
    assert cause in warning


def test_headers_do_not_follow_a_redirect_elsewhere(bridge, fake, monkeypatch):
    monkeypatch.setenv("TICKET", "ticket-1234")
    with FakeMcp() as other:
        fake.intercept = lambda exchange: exchange.answer({}, 307, Location=other.url)
        server = fake.over_http | {"headers": {"X-Ticket": "${TICKET}"}}
        assert bridge.open(mcp_servers={"s": server}) == {}
        assert (fake.headers[0]["x-ticket"], other.headers) == ("ticket-1234", [])
    assert "not followed" in bridge.warnings[0]


def test_an_approval_does_not_carry_over_to_another_server(bridge, fake):
    fake.tool("t")
    bridge.open(mcp_servers={"s": fake.over_http})
    guard = bridge.propose("s__t").guard
    bridge.open(mcp_servers={"s": fake.over_stdio})
    assert (bridge.call("s__t", guard=guard).status, fake.calls) == ("failed", [])


def test_a_write_never_sends_the_mask_of_a_secret(bridge, fake):
    fake.tool("t")
    bridge.open(mcp_servers={"s": fake.over_http})
    assert (bridge.call("s__t", {"v": "[masked:API_KEY]"}).status, fake.calls) == ("failed", [])


_NEWEST_ONLY = """
from mcp import MCPError
from mcp.server.mcpserver import MCPServer

async def no_handshake(context, call_next):
    if context.method == "initialize":
        raise MCPError(-32601, "Method not found")
    return await call_next(context)

server = MCPServer("new", middleware=[no_handshake])

@server.tool()
def double(number: int) -> int:
    return number * 2

server.run()
"""


def test_a_server_with_no_handshake_is_reached_by_the_newer_protocol(bridge):
    bridge.open(mcp_servers={"s": {"command": sys.executable, "args": ["-c", _NEWEST_ONLY]}})
    bridge.wait(bridge.source.servers.catalogs[0].link.settle(patient=True))
    assert bridge.call("s__double", {"number": 21}).text == "42"
