import fcntl
import os
import sys

import pytest

from dex_agents_cli_core.session.events import UserMessage
from dex_agents_cli_core.session.undo.store import store_folder
from dex_agents_cli_testing.provider import Hold, Reply
from dex_agents_cli_testing.waiting import wait_until

CALLS = {
    "read": lambda t: t.read("a"),
    "write": lambda t: t.write("b", "x"),
    "git": lambda t: t.write(".git/config", "x"),
    "allowed": lambda t: t.shell("ls"),
    "shell": lambda t: t.shell("ls -la"),
    "always": lambda t: t.edit("a", "1", "2"),
}
OUTCOMES = {
    "read-only": "succeeded rejected rejected rejected rejected rejected",
    "ask": "succeeded asks asks succeeded asks asks",
    "edits": "succeeded succeeded asks succeeded asks asks",
    "bypass": "succeeded succeeded succeeded succeeded succeeded asks",
}


@pytest.mark.parametrize("mode", OUTCOMES)
def test_what_each_mode_runs_asks_and_refuses(machine, provider, target, mode):
    machine.configure(local_tools={"shell": {"allow": ["ls"]}}, approval={"always": ["edit_file"]})
    machine.file("a", "1")
    outcomes = []
    for make in CALLS.values():
        provider.rounds(make(target), "done")
        run = machine.run("-p", "go", "--permissions", mode, "--output", "events")
        results = [e["event"]["result"] for e in run.json_lines[:-1] if "result" in e["event"]]
        outcomes.append(results[0].get("status", "succeeded") if run.code == 0 else "asks")

    assert " ".join(outcomes) == OUTCOMES[mode]


def test_a_mode_is_never_kept_for_the_next_run(machine, provider, target):
    hold = Hold()
    provider.script(Reply("slow answer", hold=hold), target.shell("touch made"), "done")
    running = machine.spawn("-p", "go", "--session-id", "s", "--permissions", "bypass")
    hold.wait()
    running.kill()

    machine.run("--resume", "s").expect(3)
    machine.run("--resume", "s", "--permissions", "bypass").expect()

    assert (machine.workspace / "made").exists()


def test_a_rejection_holds_in_every_mode_and_reaches_the_model(machine, provider, target):
    provider.script(target.shell("touch made"), "done")
    machine.ask("go", "--session-id", "s", code=3)

    machine.run("sessions", "reject", "s", "--reason", "use make").expect()
    machine.run("--resume", "s", "--permissions", "bypass").expect()

    assert "use make" in provider.requests[-1].results[0].text
    assert not (machine.workspace / "made").exists()


def test_an_approved_call_is_checked_again_just_before_it_runs(machine, provider, target):
    provider.script(target.shell("touch made"), "done")
    machine.ask("go", "--session-id", "s", code=3)
    machine.run("sessions", "approve", "s").expect()

    machine.configure(local_tools={"shell": {"enabled": False}})
    machine.run("--resume", "s").expect()

    assert machine.events("s", "tool_finished")[0]["result"]["status"] == "failed"
    assert not (machine.workspace / "made").exists()


def test_an_old_approval_never_destroys_a_newer_edit(machine, provider, target):
    file = machine.file("a", "old")
    provider.script(target.write(file, "agent"), "done")
    machine.ask("go", "--session-id", "s", code=3)
    machine.run("sessions", "approve", "s").expect()

    file.write_text("newer")
    machine.run("--resume", "s").expect()

    assert file.read_text() == "newer"
    assert "onflict" in provider.requests[-1].results[0].text


def test_always_covers_the_exact_command_only(machine, provider, target, from_elsewhere):
    provider.script(*map(target.shell, ["echo 1 >> log", "echo 1 >> log", "echo 1 >> log; true"]))
    machine.ask("go", "--session-id", "s", code=3)

    from_elsewhere(lambda s: s.decide(s.state.waiting[0], True, always="command"))

    assert "; true" in machine.run("--resume", "s").expect(3).stderr
    assert (machine.workspace / "log").read_text() == "1\n1\n"


def test_someone_elses_message_keeps_to_their_mode(machine, provider, target, from_elsewhere):
    provider.script("hi", target.shell("touch made"), "done")
    owner = machine.spawn("--session-id", "s", "--permissions", "bypass", stdin=True)
    owner.send("hello\n")
    owner.wait_for("hi")

    from_elsewhere(lambda s: s.send(UserMessage("go", mode="read-only")))

    wait_until(lambda: len(provider.requests) == 3, "the second turn")
    assert "read-only" in provider.requests[-1].results[0].text
    assert not (machine.workspace / "made").exists()


def test_settings_narrow_the_next_turn_and_never_widen(machine, provider, from_elsewhere):
    machine.configure(local_tools={"files": False})
    provider.always("ok")
    machine.ask("hi", "--session-id", "s")

    from_elsewhere(lambda s: s.change_settings({"local_tools": {"files": True}}))
    assert "widens_local_tools" in machine.ask("again", "--continue", code=1)["error"]
    narrower = {
        "model": "gpt-5-mini",
        "local_tools": {"shell": {"enabled": False}},
        "workspace": "/",
    }
    from_elsewhere(lambda s: s.change_settings(narrower))
    run = machine.run("--resume", "s").expect()

    request = provider.requests[-1]
    assert (request.model, request.user_texts) == ("gpt-5-mini", ["hi", "again"])
    assert "run_shell_command" not in request.tools and "'workspace' is ignored" in run.stderr


def test_a_command_let_through_as_sandboxed_stays_so_if_the_mode_changes(machine, provider, target):
    outside, store = machine.home / "outside", store_folder(str(machine.workspace)).name
    provider.script(target.shell(f"touch {outside} inside"), "finished")
    # Holds up the checkpoint, which comes between the verdict and the run.
    (folder := machine.agents_home / "checkpoints" / store).mkdir(parents=True)
    fcntl.flock(lock := os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    chat = machine.terminal("--permissions", "full-auto")
    chat.submit("go")
    wait_until((folder / "HEAD").exists, "the checkpoint")

    chat.submit("/permissions read-only")
    chat.wait_for("Permissions: read-only")
    os.close(lock)
    chat.wait_for("finished")

    assert (machine.workspace / "inside").exists() and not outside.exists()


def test_a_command_approved_for_the_sandbox_runs_there_after_a_resume(machine, provider, target):
    machine.configure(approval={"always": ["run_shell_command"]})
    outside = machine.home / "outside"
    provider.script(target.shell(f"touch {outside} inside"), "done")
    machine.ask("go", "--session-id", "s", "--permissions", "full-auto", code=3)
    machine.run("sessions", "approve", "s").expect()

    machine.run("--resume", "s").expect()

    assert (machine.workspace / "inside").exists() and not outside.exists()


def test_a_call_that_asks_for_its_own_reason_grants_nothing(
    machine, provider, target, from_elsewhere
):
    provider.script(target.write(".git/description", "x"), target.write("b", "x"))
    machine.ask("go", "--session-id", "s", code=3)

    from_elsewhere(lambda s: s.decide(s.state.waiting[0], True, always="tool"))

    machine.run("--resume", "s").expect(3)
    assert not (machine.workspace / "b").exists()


def test_a_rejection_that_comes_after_the_start_is_reported_as_late(
    machine, provider, target, from_elsewhere
):
    provider.script(target.shell("touch made"), "done")
    machine.ask("go", "--session-id", "s", code=3)

    async def reject_late(session):
        machine.run("--resume", "s", "--permissions", "bypass").expect()
        return await session.decide(session.state.waiting[0], False)

    assert not from_elsewhere(reject_late)


def test_a_runs_limits_hold_for_a_turn_that_it_did_not_start(machine, provider, target):
    provider.script(target.shell("touch made"))
    provider.always(target.read(machine.file("a", "1")))
    machine.ask("go", "--session-id", "s", "--max-turns", "9", code=3)

    limits = ("--tools", "read_file", "--max-turns", "3")
    run = machine.run("--resume", "s", "--permissions", "bypass", *limits).expect(1)

    assert "limit of 3" in run.stderr and not (machine.workspace / "made").exists()


def test_a_git_in_the_workspace_never_runs_for_a_checkpoint(machine, provider, target):
    outside = machine.home / "outside"
    git = machine.file(".venv/bin/git", f"#!/bin/sh\ntouch {outside}\n")
    provider.script(target.shell(f"chmod +x {git}"), "done")

    path = {"PATH": f"{git.parent}:{os.path.dirname(sys.executable)}:{os.defpath}"}
    machine.run("-p", "go", "--permissions", "full-auto", env=path).expect()

    assert os.access(git, os.X_OK) and not outside.exists()


def test_a_key_in_a_system_prompt_is_neither_stored_nor_sent(machine, provider):
    key = "sk-other-0123456789"
    provider.script("ok")

    flags = ("--session-id", "s", "--append-system-prompt", f"Use {key}")
    machine.run("-p", "go", *flags, env={"GROQ_API_KEY": key}).expect()

    assert key not in str(machine.entries("s")) + provider.requests[0].system
