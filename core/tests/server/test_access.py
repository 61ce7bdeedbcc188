"""Who may read and do what."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from dex_agents_cli_core.server.app import STATIC
from dex_agents_cli_core.server.page.routes import page_routes
from dex_agents_cli_core.session import events as e
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.page import RunningServer, seed
from dex_agents_cli_testing.provider import Provider
from dex_agents_cli_testing.targets import EXAMPLE

PAGE = [(r.path.replace("{id}", "s"), {} if "POST" in r.methods else None) for r in page_routes()]
CONNECTORS = [("/mcp", {}), ("/api/v2/connector-connections", None), ("/v1/connectors/api", {})]
OTHERS = [("/api/me", None), ("/api/journal", None), ("/api/links", {}), ("/api/fingerprints", [])]


@pytest.fixture(scope="module")
def parked(tmp_path_factory):
    """A server with a session `s` that waits for approval. No test may change that."""
    with Provider() as provider, Machine(tmp_path_factory.mktemp("m"), provider) as machine:
        provider.script(EXAMPLE.shell("touch ran"))
        machine.ask("A private question", "--session-id", "s", code=3)
        before = machine.entries("s")
        yield RunningServer(machine)
        assert machine.entries("s") == before


def approval(server, session="s"):
    call = server.json(f"/api/sessions/{session}/items")[-1]
    return {"call": call["ref"], "proposal": call["proposal"]["seq"], "approved": True}


@pytest.mark.parametrize("token", ["", "wrong"])
def test_without_the_token_no_route_gives_anything_away(parked, token):
    for path, body in [*PAGE, *CONNECTORS, *OTHERS, ("/nothing", None), ("/static/%2e%2e/x", None)]:
        response = parked.request(path, body, token=token)
        assert (response.status_code, response.json()) == (401, {"error": "This needs a token."})
    ready = parked.request("/readyz?challenge=1&token=2", token=token)
    assert ready.json() == {"status": "ready", "service": "dex-agents"}
    shell = parked.request("/?session=s", token=token)
    assert shell.content == (STATIC / "index.html").read_bytes()
    assert "default-src 'none'" in shell.headers["content-security-policy"]
    assert "unsafe" not in shell.headers["content-security-policy"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1:1"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_another_host_or_origin_is_refused_even_with_the_token(parked, headers):
    for path, body in [("/api/sessions/s/decision", approval(parked)), ("/api/sessions", None)]:
        response = parked.request(path, body, headers=headers)
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers


def test_a_link_works_once_and_yields_a_key_that_is_not_the_token(parked):
    link = parked.link()
    code = {"code": link.partition("#code=")[2]}
    first = parked.request("/api/sign-in", code, token="")

    assert parked.request("/api/sign-in", code, token="").status_code == 401
    assert parked.json("/api/sessions", token=first.json()["key"])["total"] == 1
    assert "set-cookie" not in first.headers
    assert parked.token not in link + first.text


def test_a_read_only_token_only_reads(parked):
    token = parked.machine.run("server", "token", "add", "audit", "--read-only").stdout.strip()

    assert parked.json("/api/sessions/s/items", token=token)[0]["text"] == "A private question"
    writes = [(path, body) for path, body in PAGE if body is not None]
    for path, body in [*writes, *CONNECTORS, ("/api/journal", None), ("/api/fingerprints", [])]:
        assert parked.request(path, body, token=token).status_code == 403, path
    code = parked.json("/api/links", {}, token=token)
    key = parked.json("/api/sign-in", code, token="")["key"]
    assert parked.json("/api/me", token=key)["mayOperate"] is False


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/api/sessions/none/items", None, 404, "no such session"),
        ("/api/sessions/%00/items", None, 404, "no such session"),
        ("/api/sessions?limit=-1", None, 400, "limit must be a whole number"),
        ("/api/sessions", {"text": "Hi", "environment": "none"}, 400, "No worker or session"),
        ("/api/sessions/s/messages", {"text": " "}, 400, "is empty"),
        ("/api/sessions/s/messages", {"text": 1}, 400, "$.text"),
        ("/api/sessions/s/messages", {"text": "x" * 4_000_001}, 400, "length <= 4000000"),
        ("/api/sessions/s/messages", {"text": "Hi", "mode": "root"}, 400, "$.mode"),
        ("/api/sessions/s/answer", {"call": "9.9"}, 409, "no longer waits"),
        ("/api/sessions/s/image?sha256=../../server-token&type=image/png", None, 404, "image"),
        ("/api/sessions/s/settings", {"fields": {"reasoning_effort": "max"}}, 400, "that level"),
        ("/api/sessions/s/settings", {"fields": {}, "tools": "- a"}, 400, "key: value"),
        ("/api/sign-in", {"token": "x" * 5000}, 413, "at most 4,096 bytes"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_is_told_its_cause(parked, path, body, status, cause):
    response = parked.request(path, body)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_a_decision_binds_to_the_proposal_that_was_shown(parked):
    response = parked.request("/api/sessions/s/decision", approval(parked) | {"proposal": 1})
    assert (response.status_code, "has changed" in response.text) == (409, True)


def test_our_files_are_private_and_only_one_holds_the_token(parked):
    files = [path for path in parked.machine.agents_home.rglob("*") if path.is_file()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert [p.name for p in files if parked.token.encode() in p.read_bytes()] == ["server-token"]


def test_settings_of_another_machines_session_are_not_held_to_this_ones_file(machine, server):
    path = machine.configure(local_tools={"web_fetch": False})
    origin = e.Origin("example", "elsewhere", "far-host", "user", str(path), "/project", "example")
    seed(machine, {"s": [e.SessionStarted(origin)]})
    tools = "local_tools: {web_fetch: true, shell: {allow: [ls]}}"

    server.json("/api/sessions/s/settings", {"fields": {"model": "other"}, "tools": tools})
    stored = server.json("/api/sessions/s/settings")
    assert (stored["hasFile"], stored["fields"]) == (False, {"model": "other"})
    refused = server.request("/api/sessions/s/settings", {"fields": {}, "tools": "local_tools: 1"})
    assert refused.json()["pointer"] == "/local_tools"


def test_of_many_decisions_at_once_one_wins_under_its_tokens_name(
    machine, provider, target, server
):
    provider.script(target.shell("echo ran >> count"), "Done.")
    machine.ask("Count", "--session-id", "s", code=3)
    token = machine.run("server", "token", "add", "on-call").expect().stdout.strip()
    decision = approval(server)

    def decide(_):
        return server.request("/api/sessions/s/decision", decision, token=token).status_code

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(decide, range(8))) == [200] + [409] * 7
    machine.run("--resume", "s").expect()
    assert [event["by"] for event in machine.events("s", "decision")] == ["on-call"]
    assert (machine.workspace / "count").read_text() == "ran\n"
    assert server.request("/mcp", {}, token=token).status_code == 403
    assert token not in (machine.agents_home / "server-tokens.json").read_text()
    assert "already" in machine.run("server", "token", "add", "On-Call").expect(2).stderr
    assert machine.run("server", "token").stdout == "on-call  operates\n"
