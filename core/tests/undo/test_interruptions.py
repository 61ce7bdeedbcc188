"""Undo around crashes, waits, hooks and moves."""

import asyncio
import time
from contextlib import aclosing

import pytest

from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.opening import open_journal
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.undo import rewind
from dex_agents_cli_testing.provider import Failure
from dex_agents_cli_testing.waiting import wait_until


@pytest.mark.parametrize("stopped", [False, True])
def test_edits_made_after_a_crash_are_not_the_sessions(project, provider, target, stopped):
    machine, made = project.machine, project.root / "made"
    mine = machine.file("mine", "old")
    provider.script(target.shell("touch made; sleep 600"), "done")
    running = machine.spawn("-p", "go", "--session-id", "s", "--permissions", "bypass")
    wait_until(made.exists, "the command")
    running.kill()
    killed = time.time()
    wait_until(lambda: time.time() > killed + 1.1, "a person to have had time")
    mine.write_text("an afternoon's work")
    new = machine.file("new", "more work")

    if stopped:
        machine.run("sessions", "stop", "s").expect()
        machine.ask("hello", "--resume", "s")
    else:
        machine.run("--resume", "s").expect()
    project.rewind(project.points()[0])

    assert mine.read_text() == "an afternoon's work" and new.exists() and not made.exists()


def test_a_wait_ends_the_checkpoint_that_another_subagent_held_open(project, provider, target):
    machine = project.machine
    machine.configure(approval={"always": ["write_file"]})
    slow = target.shell("touch started; until [ -e go ]; do sleep 0.02; done")

    def step(request):
        if request.user_texts[0] == "ask":
            wait_until((project.root / "started").exists, "the other's command")
            return target.write("x", "x")
        return "done" if request.results else slow

    provider.script([target.task("run"), target.task("ask")])
    provider.always(step)
    running = machine.spawn("-p", "go", "--session-id", "s", "--permissions", "bypass")
    wait_until((project.root / "started").exists, "the command")
    wait_until(lambda: len(machine.events("s", "call_proposed")) == 2, "the approval")
    machine.file("go")
    running.wait().expect(3)

    assert [c["moment"] for c in machine.events("s", "checkpoint")] == ["before", "after"]


def test_what_a_hook_does_to_a_written_file_is_undone_with_it(project, target):
    project.machine.configure(hooks={"after_tool": [{"command": "echo formatted >> new"}]})
    project.turn(target.write("new", "text\n"))

    assert project.rewind().kept == [] and project.files() == {}


def test_an_undone_turn_is_not_retried(project, provider):
    project.turn()
    provider.script(Failure.quota())
    project.machine.ask("a mistake", "--resume", "s", code=1)
    project.rewind()
    provider.always("carrying on")

    project.machine.run("--resume", "s").expect()

    assert len(provider.requests) == 2


def begin_undo(project):
    async def work(session):
        point = (await rewind.rewind_points(session))[-1]
        await session.record((await rewind.plan_rewind(session, project.config, point)).restore)

    project.owning(work)


def test_a_half_finished_undo_never_touches_another_workspace(project, provider, target):
    project.turn(target.write("new", "text"))
    begin_undo(project)
    other = project.machine.home / "other"
    other.mkdir()
    (other / "new").write_text("text")
    (other / "new").chmod((project.root / "new").stat().st_mode)
    provider.script("ok")

    project.machine.ask("hi", "--resume", "s", "--adopt", "-w", str(other))

    assert (other / "new").exists()


def test_an_undo_whose_data_is_gone_leaves_the_session_usable(project, provider):
    project.turn()
    lost = e.FileChange("a", None, e.FileVersion("1" * 40, 0o100644))
    project.owning(lambda session: session.record(e.RestoreStarted(None, (lost,))))
    provider.script("ok")

    run = project.machine.run("-p", "hi", "--resume", "s").expect()

    assert "not on this machine" in run.stderr
    assert "took back" not in provider.requests[-1].text


def test_an_undo_that_was_cancelled_is_finished_before_the_next_turn(project, provider):
    machine = project.machine
    provider.always("answer")
    chat = machine.spawn("--session-id", "s", stdin=True)
    chat.send("first\n")
    chat.wait_for("answer")

    async def leave_begun():
        async with aclosing(await open_journal("auto")) as journal:
            session = await Session.open(journal, "s")
            await session.request(e.RestoreStarted(session.state.turn.seq))

    asyncio.run(leave_begun())
    chat.wait(b"second\n")
    machine.ask("third", "--resume", "s")

    assert provider.requests[-1].user_texts == ["second", "third"]
