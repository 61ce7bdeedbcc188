"""agent-call on our own commands, over HTTP to the scripted provider."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_call import EFFORT_LEVELS, adapter_for, call_agent_sync, plan_call
from dex_agents_cli_testing.provider import Hold, Reply, Tokens
from dex_agents_cli_testing.targets import EXAMPLE, ONE_PER_HARNESS

SIX = [target for target in ONE_PER_HARNESS if target is not EXAMPLE]
MCP_SERVER = """
import json, os, sys
for line in sys.stdin:
    request = json.loads(line)
    about = os.environ["TOKEN"][::-1]
    tool = {"name": "probe", "description": about, "inputSchema": {"type": "object"}}
    info = {"name": "probe", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    results = {"initialize": hello, "tools/list": {"tools": [tool]}}
    if "id" in request:
        result = results.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
"""


@pytest.fixture
def example(agent_call, fake):
    """The example harness starts fastest, so it stands in for dex-builtin."""
    fake("dex-agents-builtin", 'exec dex-agents-example "$@"')
    return lambda *args, **keys: agent_call(*args, agent="dex-builtin", strict=True, **keys).json


@pytest.mark.parametrize("target", SIX, ids=str)
def test_each_command_runs_a_strict_spec(agent_call, provider, machine, target):
    note = machine.file("note.txt", "the word is quince")
    provider.rounds(target.read(note), '{"word": "quince"}')
    result = agent_call(
        "--conversation",
        agent=f"dex-{target.harness}",
        strict=True,
        prompt="--help 'a' \"b\"\nWhich word?",
        appendSystemPrompt="- APPEND-MARK",
        permissions={"mode": "edits", "denyTools": ["Bash"]},
        output={"schema": {"type": "object", "required": ["word"]}},
    ).json

    request = provider.requests[-1]
    assert "--help 'a' \"b\"\nWhich word?" in request.text
    assert "APPEND-MARK" in request.system
    assert not request.tools.keys() & {target.tools.shell, "start_background_command"}
    assert (result["structured"], result["notes"]) == ({"word": "quince"}, [])
    messages = result["conversation"]["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant"]
    assert messages[1]["parts"][-1]["id"] == messages[2]["parts"][0]["id"]
    assert "quince" in messages[2]["parts"][0]["output"]


@pytest.mark.parametrize("target", SIX, ids=str)
def test_effort_levels_are_those_in_the_help(machine, target):
    shown = " ".join(machine.run("--help").stdout.split())
    listed = re.search(r"reasoning effort: (.*?) --", shown)[1]
    adapter = adapter_for(f"dex-{target.harness}")
    native = [
        x for x in EFFORT_LEVELS if not plan_call(adapter, {"prompt": "p", "effort": x}).notes
    ]
    assert listed == (", ".join(native) or "none")


def test_every_field_takes_effect(example, provider, machine):
    machine.file("brief.md", "FILE-MARK")
    outside = machine.home / "outside"
    outside.mkdir()
    (outside / "far.txt").write_text("FAR-MARK")
    provider.script(
        [EXAMPLE.read(outside / "far.txt"), EXAMPLE.shell("touch made")],
        Reply("not JSON", usage=Tokens(10, 5)),
        "7",
    )
    server = {"command": sys.executable, "args": ["-c", MCP_SERVER], "env": {"TOKEN": "${GIVEN}"}}
    machine.env["GIVEN"] = "${KRAM}"
    result = example(
        *("--root", machine.home),
        model="gpt-5.1",
        effort="high",
        systemPrompt="SYSTEM-MARK",
        permissions={"allowTools": ["Bash"]},
        context=[
            {"file": "dex-agent-workspace/brief.md"},
            {"dir": "outside"},
            {"text": "TEXT-MARK"},
        ],
        output={"schema": {"type": "integer"}},
        session={"id": "chosen"},
        mcp={"servers": {"local": server}},
    )

    request = provider.requests[-1]
    assert (request.model, request.effort) == ("gpt-5.1", "high")
    assert request.system.startswith("SYSTEM-MARK")
    assert set(re.findall(r"\w+-MARK", request.text)) == {"FILE-MARK", "TEXT-MARK", "FAR-MARK"}
    assert "}MARK{$" in request.tools["local__probe"].description
    assert (machine.workspace / "made").exists()
    assert (result["structured"], result["sessionId"], result["notes"]) == (7, "chosen", [])
    assert result["costUsd"] > 0


def test_a_rule_on_an_mcp_tool(example, provider):
    provider.script("Hello.")
    server = {"command": sys.executable, "args": ["-c", MCP_SERVER], "env": {"TOKEN": "about"}}
    example(
        mcp={"servers": {"a": server, "b": server}}, permissions={"denyTools": ["mcp__a__probe"]}
    )
    assert [name for name in provider.requests[0].tools if "probe" in name] == ["b__probe"]


@pytest.mark.parametrize("target", SIX, ids=str)
def test_a_rule_on_part_of_bash(agent_call, provider, machine, target):
    provider.script(target.shell("touch allowed"), target.shell("touch a; touch b"))
    permissions = {"allowTools": ["Bash(touch:*)"]}
    agent = f"dex-{target.harness}"
    result = agent_call(agent=agent, strict=True, permissions=permissions, code=1).json
    assert "touch a; touch b" in result["error"]["detail"]
    assert [path.name for path in machine.workspace.iterdir()] == ["allowed"]


def test_a_turn_that_is_cut_short_is_closed_for_good(fake, provider, machine):
    fake("dex-agents-builtin", 'exec dex-agents-example "$@"')
    provider.script(Reply("Never.", hold=(hold := Hold("start"))))
    stop = threading.Event()
    spec = {"prompt": "Go", "cwd": str(machine.workspace), "env": machine.env}
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(call_agent_sync, adapter_for("dex-builtin"), spec, stop=stop)
        hold.wait()
        stop.set()
    result = call.result()

    assert result.error.reason == "aborted"
    assert [e["status"] for e in machine.events(result.session_id, "turn_ended")] == ["stopped"]


def test_read_only_drops_a_rule_that_would_let_a_command_run():
    permissions = {"mode": "read-only", "allowTools": ["Read", "Bash(git status:*)"]}
    planned = plan_call(adapter_for("dex-builtin"), {"prompt": "p", "permissions": permissions})
    assert [note.support for note in planned.notes] == ["dropped"]


def test_a_command_that_was_never_set_up(example, provider, machine):
    machine.config_file.unlink()
    provider.script("Hello.")
    assert example()["text"] == "Hello."


def test_sessions(example, provider):
    provider.always("Hello.")
    first = example(prompt="one", output={"format": "json"})
    example(prompt="forgotten", session={"persist": False})
    assert example(prompt="two", session={"continueLast": True})["sessionId"] == first["sessionId"]
    last = example(
        prompt="three", session={"resume": first["sessionId"]}, output={"format": "text"}
    )
    assert (last["text"], provider.requests[-1].user_texts) == ("Hello.", ["one", "two", "three"])


@pytest.mark.parametrize("limit", [{"maxTurns": 2}, {"budgetUsd": 0.2}])
def test_limits(example, provider, machine, limit):
    provider.always(Reply(calls=[EXAMPLE.read(machine.file("a", "a"))], usage=Tokens(10, 10_000)))
    assert not example(code=1, **limit)["ok"]
    assert len(provider.requests) == 2


def test_a_turn_that_waits_for_approval_is_a_failure_that_says_so(example, provider, machine):
    provider.script(EXAMPLE.shell("touch made"))
    result = example(code=1)
    assert (result["exitCode"], bool(result["sessionId"])) == (3, True)
    assert "waits for an approval" in result["error"]["detail"]
    assert not (machine.workspace / "made").exists()


def test_a_prompt_of_1_mb(example, provider, machine):
    machine.configure(limits={"context_tokens": 2_000_000})
    provider.script("Hello.")
    example(prompt="word " * 200_000 + "end")
    assert provider.requests[0].user_texts == ["word " * 200_000 + "end"]
