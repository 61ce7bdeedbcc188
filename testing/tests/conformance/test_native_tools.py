"""The core's sandbox, hooks, undo and project instructions hold for every harness's tools."""

import json
import os
import shlex
import socket
import sys

import pytest

from dex_agents_cli_testing.conformance import on_each_harness, on_each_tool_set


@on_each_harness
def test_full_auto_builds_and_tests_in_the_workspace_and_reaches_nothing_else(
    machine, target, results
):
    key = machine.home / ".ssh" / "id_test"
    key.parent.mkdir()
    key.write_text("a private key")
    outside = machine.home / "outside"
    machine.configure(system_prompt="a private prompt")
    # The checkout may be under /tmp, which the sandbox hides.
    python = shlex.quote(os.path.realpath(sys.executable))
    tests = "import unittest, app\nclass T(unittest.TestCase):\n def test(self): assert app.OK\n"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        *worked, connected, _, read, written, read_key, read_ours = results(
            target.write(machine.workspace / "test_app.py", tests),
            target.shell(f"echo OK = 1 > app.py && {python} -m compileall -q ."),
            target.shell(f"{python} -m unittest"),
            target.shell(f"{python} -c {shlex.quote(connect)}"),
            target.shell(f"touch {outside}"),
            target.shell(f"cat {key} {machine.config_file}"),
            target.write(outside, "x"),
            target.read(key),
            target.read(machine.config_file),
            mode="full-auto",
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()

    assert [result["status"] for result in worked] == ["succeeded"] * 3
    assert "Ran 1 test" in worked[-1]["text"]
    assert (machine.workspace / "__pycache__").is_dir()
    for result in (connected, read, written, read_key, read_ours):
        assert result["status"] in ("failed", "rejected")
        assert "a private" not in result["text"]
    assert not outside.exists()


@on_each_tool_set
def test_hooks_and_a_subfolders_instructions_follow_the_tools(machine, provider, target, results):
    seen = machine.home / "seen"
    machine.configure(
        hooks={
            "before_tool": [{"command": "echo frozen; false", "tools": [target.tools.shell]}],
            "after_tool": [{"command": f"cat > {seen}; echo linted", "tools": [target.tools.edit]}],
        }
    )
    machine.file("api/AGENTS.md", "Never break the API.")
    machine.file("web/AGENTS.md", "Keep the pages small.")
    machine.file("docs/AGENTS.md", "Untouched.")
    edit = target.edit(machine.file("api/v1/app.py", "old"), "old", "new")

    blocked, *_ = results(target.shell("touch ran"), edit, target.read(machine.file("web/a", "a")))

    assert blocked["status"] == "rejected"
    assert not (machine.workspace / "ran").exists()
    assert json.loads(seen.read_text())["arguments"] == edit.input
    told = provider.requests[-1].text
    for text in ("frozen", "linted", "Never break the API.", "Keep the pages small."):
        assert told.count(text) == 1
    assert "Untouched." not in told


@on_each_tool_set
def test_undo_takes_back_writes_edits_and_commands(machine, target, results):
    edited, removed = machine.file("edited.txt", "old\n"), machine.file("removed.txt", "kept\n")
    new = machine.workspace / "new.txt"
    results(
        target.edit(edited, "old", "new"), target.write(new, "x"), target.shell("rm removed.txt")
    )
    assert (edited.read_text(), new.exists(), removed.exists()) == ("new\n", True, False)
    terminal = machine.terminal("--continue")
    terminal.wait_for("Done.")

    terminal.submit("/undo")
    terminal.wait_for("▸ Cancel")
    terminal.press("down", "enter")

    terminal.wait_for("went back")
    assert (edited.read_text(), new.exists(), removed.read_text()) == ("old\n", False, "kept\n")
