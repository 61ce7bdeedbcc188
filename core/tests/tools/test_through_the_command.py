import shlex
import socket
import sys

import pytest

from dex_agents_cli_testing.provider import Call
from dex_agents_cli_testing.waiting import wait_until

BYPASS = ("--permissions", "bypass")
FULL_AUTO = ("--permissions", "full-auto")


def shell(command, **more):
    return Call("run_shell_command", {"command": command, **more})


def test_a_killed_agent_leaves_no_process(machine, provider, sleepers):
    provider.script(shell(f"({sleepers.command} &); {sleepers.command}"))
    agent = machine.spawn("-p", "go", *BYPASS)
    wait_until(lambda: len(sleepers.alive()) == 2, lambda: agent.stderr)
    agent.kill()
    machine.assert_no_processes()


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce the cap")
def test_more_output_than_memory(machine, provider, target):
    provider.script(shell("yes | head -c 800000000"), "Done.")
    capped = ("-c", 'ulimit -d 400000; exec "$@"', "sh", target.command, "-p", "go", *BYPASS)
    machine.run(*capped, command="/bin/sh").expect()
    [result] = provider.requests[-1].results
    assert "799,970,000 characters omitted" in result.text


def test_no_key_reaches_the_model_the_screen_or_our_files(machine, provider):
    key = machine.env["OPENAI_API_KEY"]
    machine.file(".env", f"KEY={key}\nMODE=a\n")
    edit = Call("edit_file", {"path": ".env", "old_text": "MODE=a", "new_text": "MODE=b"})
    printing = shell("echo $OPENAI_API_KEY; env; cat .env; seq 20000")
    provider.script([printing, Call("read_file", {"path": ".env"}), edit], "Done.")
    finished = machine.run("-p", "go", "--output", "events", *BYPASS).expect()
    assert provider.requests[-1].text.count("KEY=[masked:") == 2
    assert key not in provider.requests[-1].text + finished.stdout + finished.stderr
    files = [path for path in machine.agents_home.rglob("*") if path.is_file()]
    assert [path for path in files if key.encode() in path.read_bytes()] == []


def test_full_auto_works_in_the_workspace_and_nowhere_else(machine, provider):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()})"
        connect = shell(f"python3 -c {shlex.quote(code)}")
        others = [shell("touch built ~/escaped"), shell(f"cat {machine.config_file}")]
        provider.script([connect, *others], "Done.")
        machine.ask("go", *FULL_AUTO)
    connected, _, read = provider.requests[-1].results
    assert "ConnectionRefusedError" in connected.text or "PermissionError" in connected.text
    assert "connectors" not in read.text
    assert (machine.workspace / "built").exists()
    assert not (machine.home / "escaped").exists()


def test_leaving_the_sandbox_waits_for_a_person(machine, provider):
    provider.script(shell("touch ~/escaped", outside_sandbox=True), "Done.")
    session = machine.ask("go", *FULL_AUTO, code=3)["sessionId"]
    assert not (machine.home / "escaped").exists()
    machine.run("sessions", "approve", session).expect()
    machine.run("--resume", session, *FULL_AUTO).expect()
    assert (machine.home / "escaped").exists()


def test_a_background_command_is_found_on_resume_and_ends_with_its_session(
    machine, provider, sleepers
):
    provider.script(Call("start_background_command", {"command": sleepers.command}), "Started.")
    session = machine.ask("go", *BYPASS)["sessionId"]
    [process] = wait_until(sleepers.alive)
    provider.script(Call("list_background_commands"), "Listed.")
    machine.ask("again", "--resume", session)
    assert "(running)" in provider.requests[-1].results[-1].text
    assert sleepers.alive() == [process]
    machine.run("sessions", "delete", session).expect()
    machine.assert_no_processes()


def test_hooks_block_give_feedback_and_see_the_end(machine, provider):
    machine.configure(
        hooks={
            "before_tool": [{"command": "echo frozen; false", "tools": ["write_file"]}],
            "after_tool": [{"command": "echo checked", "tools": ["list_directory"]}],
            "turn_end": [{"command": "cat > ended"}],
        }
    )
    write = Call("write_file", {"path": "f", "content": "x"})
    provider.script([write, Call("list_directory")], "Done.")
    machine.ask("go", *BYPASS)
    blocked, _ = provider.requests[-1].results
    assert "frozen" in blocked.text
    assert "checked" in provider.requests[-1].text
    assert not (machine.workspace / "f").exists()
    assert '"text": "Done."' in (machine.workspace / "ended").read_text()
