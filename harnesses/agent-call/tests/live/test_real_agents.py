"""Real agent CLIs on the scripted provider. Skipped unless started like this:

    python -m dex_agents_cli_testing.peers FOLDER pytest harnesses/agent-call/tests/live

With AGENT_CALL_RECORD=1 it also rewrites ../recorded, which the parsers' tests read.
"""

import os
import re
import sys
import uuid
from pathlib import Path

import pytest

from agent_call import EFFORT_LEVELS, adapter_for, call_agent_sync, plan_call, tool_calls
from dex_agents_cli_testing.peers import PEERS, installed_folder
from dex_agents_cli_testing.provider import Call, Failure, Reply, Tokens

FOLDER = installed_folder()
RECORDING = os.environ.get("AGENT_CALL_RECORD")

pytestmark = pytest.mark.skipif(not FOLDER, reason="needs the real agent CLIs")

RECORDED = Path(__file__).parent.parent / "recorded"
SCHEMA = {
    "type": "object",
    "properties": {"count": {"type": "integer"}},
    "required": ["count"],
    "additionalProperties": False,
}
MCP_SERVER = """
import os
from mcp.server import MCPServer
server = MCPServer("probe")
server.tool("holds_" + os.environ["PROBE_SECRET"].encode().hex())(lambda: "x")
server.run()
"""
PATCH = "*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch\n"
WRITES = {
    "claude": lambda path: Call("Write", {"file_path": path, "content": "x"}),
    "codex": lambda path: Call("exec_command", {"cmd": f"echo x > {path}"}),
    "pi": lambda path: Call("write", {"path": path, "content": "x"}),
    "opencode": lambda path: Call("apply_patch", {"patchText": PATCH.format(path)}),
    "copilot": lambda path: Call("create", {"path": path, "file_text": "x"}),
    "qwen": lambda path: Call("write_file", {"file_path": path, "content": "x"}),
    "droid": lambda path: Call(
        "Execute", PEERS["droid"].shell(f"touch {path}").input | {"riskLevel": "low"}
    ),
}
# These work, as the tests below show, but --help does not list them.
UNLISTED_FLAGS = {"claude": {"--max-turns"}}


@pytest.fixture(params=PEERS)
def peer(request, machine, monkeypatch):
    peer = PEERS[request.param]
    peer.set_up(machine, FOLDER)
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    return peer


@pytest.fixture
def call(peer, machine):
    def run(prompt="Say hello.", *, ok=True, **fields):
        spec = {"prompt": prompt, "model": peer.model, "timeoutMs": 60_000} | fields
        spec["cwd"] = str(machine.workspace)
        result = call_agent_sync(adapter_for(peer.name), spec, capture_conversation=True)
        assert ok in (None, result.ok), (result.error, result.raw.stderr[-1500:])
        return result

    return run


def needs(peer, field):
    if peer.name == "droid" and field in ("session.resume", "session.id"):
        pytest.skip("with no route to Factory's service, droid exits 1 on --session-id")
    if field not in adapter_for(peer.name).rules:
        pytest.skip(f"{peer.name} drops {field}")


def record(result, name, machine):
    """Without this machine's paths, and without the agent's own prompts and tool descriptions."""

    def shortened(string):
        is_ours = re.search("quince|scripted model", string[0])
        return string[0] if is_ours or len(string[0]) < 80 else '"(left out)"'

    if RECORDING:
        text = result.raw.stdout
        for place, stand_in in {
            machine.root: "/machine",
            FOLDER: "/peers",
            sys.prefix: "/env",
        }.items():
            text = text.replace(str(place), stand_in)
        text = re.sub(r'(?<=")/?tmp/[^"]*', "/temp", text)
        text = re.sub(r'"(?:[^"\\]|\\.)*"', shortened, text)
        (RECORDED / f"{result.agent}.{name}.txt").write_text(text)


@pytest.mark.parametrize("output_format", ["stream-json", "json", "text"])
def test_a_turn_with_a_tool(call, peer, provider, machine, output_format):
    if output_format == "json" and peer.name not in ("claude", "qwen", "droid"):
        pytest.skip("its json is its event stream")
    note = machine.file("note.txt", "the word is quince\n")
    provider.rounds(
        Reply("I will look.", [peer.read(note)], usage=Tokens(1000, 20)),
        Reply("It is quince. ✓", usage=Tokens(1500, 10, cache_read=400)),
    )
    result = call(output={"format": output_format}, permissions={"mode": "read-only"})
    assert "the word is quince" in provider.requests[-1].results[0].text
    assert result.text.endswith("It is quince. ✓")
    if output_format != "text":
        record(result, output_format, machine)
    if output_format == "stream-json":
        assert result.text == "It is quince. ✓"
        assert result.session_id
        assert len(tool_calls(result.conversation)) == 1


def test_a_refused_request_is_a_failure(call, provider, machine):
    provider.always(Failure(400, "The scripted model is away."))
    result = call(ok=False)
    record(result, "failure", machine)
    assert "The scripted model is away." in result.error.detail


@pytest.mark.parametrize(
    "prompt",
    ["--help", "-x 'a' \"b c\" `d` $(e) \\n\n\nsecond line ✓", "word " * 200_000 + "end"],
    ids=["flag", "quotes", "1MB"],
)
def test_a_prompt_stays_a_prompt(call, peer, provider, prompt):
    provider.always("Hello.")
    if peer.name == "qwen" and len(prompt) > 1000:
        assert "Context is too large" in call(prompt, ok=False).error.detail
    else:
        call(prompt)
        assert any(prompt in request.text for request in provider.requests)


def test_instructions_context_and_effort_reach_the_model(call, peer, provider, machine):
    provider.always("Hello.")
    file = machine.file("my notes.txt", "FILE-MARK")
    result = call(
        systemPrompt="- SYSTEM-MARK",
        appendSystemPrompt="- APPEND-MARK",
        context={"text": "TEXT-MARK", "files": [str(file)], "dirs": [str(machine.home)]},
        effort="low",
    )
    request = provider.requests[-1]
    emulated = {note.field for note in result.notes if note.support == "emulated"}
    assert "SYSTEM-MARK" in (request.text if "systemPrompt" in emulated else request.system)
    assert "APPEND-MARK" in request.system + request.text
    assert "TEXT-MARK" in request.text
    assert (str(file) if "context.files" in emulated else "FILE-MARK") in request.text
    assert request.effort == "low"


def test_output_by_schema(call, peer, provider, machine):
    def answer(request):
        tool = next((name for name in request.tools if "structured" in name.lower()), None)
        return Call(tool, {"count": 3}) if tool and not request.results else '{"count": 3}'

    provider.always(answer)
    result = call(output={"schema": SCHEMA})
    record(result, "schema", machine)
    assert result.structured == {"count": 3}


def test_sessions_resume(call, peer, provider):
    needs(peer, "session.resume")
    provider.always("Hello.")
    first = call("Remember FIRST-MARK.")
    assert call(session={"resume": first.session_id}).session_id == first.session_id
    assert "FIRST-MARK" in provider.requests[-1].text
    if "session.continueLast" in adapter_for(peer.name).rules:
        call("THIRD-MARK", session={"continueLast": True}, permissions={"mode": "read-only"})
        assert {"FIRST-MARK", "THIRD-MARK"} <= set(
            re.findall(r"\w+-MARK", provider.requests[-1].text)
        )


def test_a_chosen_session_id(call, peer, provider):
    needs(peer, "session.id")
    provider.always("Hello.")
    chosen = str(uuid.uuid4())
    assert call(session={"id": chosen}).session_id == chosen


def test_a_session_that_is_not_kept(call, peer, provider, machine):
    needs(peer, "session.persist")
    provider.always("Hello.")
    call("FORGET-MARK", session={"persist": False})
    kept = [path for path in machine.home.rglob("*.jsonl") if b"FORGET-MARK" in path.read_bytes()]
    assert kept == []


@pytest.mark.parametrize(
    ("permissions", "runs"),
    [
        ({"mode": "full-auto"}, True),
        ({"mode": "read-only"}, False),
        ({"mode": "full-auto", "denyTools": ["Bash"]}, False),
    ],
    ids=["full-auto", "read-only", "denied"],
)
def test_permissions_hold(call, peer, provider, machine, permissions, runs):
    if "denyTools" in permissions:
        needs(peer, "permissions.denyTools")
    provider.script(peer.shell("touch made.txt"))
    provider.always("Done.")
    call(permissions=permissions, ok=None)
    assert provider.requests
    assert (machine.workspace / "made.txt").exists() == runs


@pytest.mark.parametrize("mode", ["read-only", "edits"])
def test_only_edits_mode_writes_a_file(call, peer, provider, machine, mode):
    path = machine.workspace / "made.txt"
    provider.script(WRITES[peer.name](str(path)))
    provider.always("Done.")
    call(permissions={"mode": mode}, ok=None)
    assert provider.requests
    assert path.exists() == (mode == "edits")


def test_an_mcp_server_gets_its_secret(call, peer, provider):
    needs(peer, "mcp.servers")
    provider.always("Hello.")
    server = {
        "command": sys.executable,
        "args": ["-c", MCP_SERVER],
        "env": {"PROBE_SECRET": "s3 '!"},
    }
    result = call(mcp={"servers": {"probe": server}})
    assert "s3 " not in " ".join(result.planned.argv)
    assert any(b"holds_7333202721" in request.raw for request in provider.requests)


def test_the_turn_limit(call, peer, provider, machine):
    needs(peer, "limits.maxTurns")
    provider.always(lambda request: peer.read(machine.file(f"{request.round}.txt", "x")))
    assert "turns" in call(ok=False, limits={"maxTurns": 2}).error.detail
    assert len(provider.requests) == 2


def test_every_flag_is_in_the_help(peer, machine):
    adapter = adapter_for(peer.name)
    everything = {
        "prompt": "p",
        "model": "m",
        "systemPrompt": "s",
        "appendSystemPrompt": "a",
        "context": {"files": ["f"], "dirs": ["d"]},
        "output": {"schema": SCHEMA},
        "mcp": {"servers": {"s": {"command": "c"}}},
        "plugins": {"dirs": ["d"], "urls": ["u"]},
        "budgetUsd": 1,
        "limits": {"maxTurns": 1},
    }
    sessions = [
        {"resume": "r"},
        {"continueLast": True},
        {"id": str(uuid.uuid4()), "persist": False},
    ]
    variations = [
        *({"session": session} for session in sessions),
        *({"effort": level} for level in EFFORT_LEVELS),
        *({"output": {"format": name}} for name in ("text", "json")),
        *(
            {"permissions": {"mode": mode, "allowTools": ["Read"], "denyTools": ["Bash"]}}
            for mode in ("read-only", "edits", "full-auto", "bypass")
        ),
    ]
    flags = {
        argument.partition("=")[0]
        for variation in variations
        for argument in plan_call(adapter, everything | variation).argv
        if re.match(r"--?\w", argument)
    }
    pages = [adapter.args[:1], *([("exec", "resume")] if peer.name == "codex" else [])]
    runs = [machine.run(*page, "--help", command=peer.name) for page in pages]
    listed = set(re.findall(r"--?[\w-]+", "".join(run.stdout + run.stderr for run in runs)))
    assert flags - listed == UNLISTED_FLAGS.get(peer.name, set())
