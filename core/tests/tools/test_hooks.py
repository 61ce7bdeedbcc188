import asyncio
import json

from dex_agents_cli_core.config.model import Hook
from dex_agents_cli_core.messages import ToolResult, ToolSpec
from dex_agents_cli_core.tools.hooks import after_tool, before_tool, turn_end


def before(bench, name="write_file", **arguments):
    return asyncio.run(before_tool(bench.config, "session", ToolSpec(name, "", {}), arguments))


def test_the_event_is_data_on_stdin(bench, key):
    bench.configure(hooks=(Hook("before_tool", "cat > event; echo ignored"),))
    assert before(bench, path="$(touch x)", content=key) is None
    assert [path.name for path in bench.workspace.iterdir()] == ["event"]
    assert json.loads((bench.workspace / "event").read_text()) == {
        "event": "before_tool",
        "sessionId": "session",
        "workspace": str(bench.workspace),
        "tool": "write_file",
        "arguments": {"path": "$(touch x)", "content": "[masked:OPENAI_API_KEY]"},
    }


def test_the_first_refusal_blocks_and_only_for_its_tools(bench):
    refusal = Hook("before_tool", "echo frozen >&2; exit 2", frozenset({"write_file"}))
    bench.configure(hooks=(refusal, Hook("before_tool", "touch second")))
    assert before(bench) == "before_tool hook (exit 2): frozen"
    assert not (bench.workspace / "second").exists()
    assert before(bench, "read_file") is None
    assert (bench.workspace / "second").exists()


def test_a_hook_that_gives_no_verdict_blocks(bench, sleepers):
    bench.configure(hooks=(Hook("before_tool", "no-such-program"),))
    assert "exit 127" in before(bench)
    bench.configure(hooks=(Hook("before_tool", sleepers.command, timeout_seconds=1),))
    assert "timed out" in before(bench)
    assert not sleepers.alive()
    bench.workspace.rmdir()
    assert "could not start" in before(bench)


def test_feedback_and_failures_are_returned(bench):
    commands = ("grep -o saved", "true", "echo lint >&2; false")
    bench.configure(hooks=tuple(Hook(on, c) for on in ("after_tool", "turn_end") for c in commands))
    feedback = asyncio.run(
        after_tool(bench.config, "session", ToolSpec("t", "", {}), {}, ToolResult("saved"))
    )
    assert feedback == "saved\nafter_tool hook (exit 1): lint"
    failure = asyncio.run(turn_end(bench.config, "session", "completed", "saved"))
    assert failure == "turn_end hook (exit 1): lint"
