import sys

import pytest

from dex_agents_cli_testing.conformance import SCALE, on_each_harness, on_each_tool_set
from dex_agents_cli_testing.kills.killer import MOMENTS, kill_repeatedly
from dex_agents_cli_testing.targets import find_target

pytestmark = pytest.mark.timeout(300 * SCALE)

UNGUARDED = """
from dex_agents_cli_core.session.calls import CallRunner
from dex_agents_cli_testing.example_harness import run

async def skip(*_):
    pass

assert CallRunner._commit_start
CallRunner._commit_start = skip
run()
"""

DYING_BEFORE_A_RESULT = """
import os, pkgutil, sys
from dex_agents_cli_core.session.events import ToolFinished
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal

append, doomed = SqliteJournal.append, sys.argv.pop(1)

def append_or_die(self, session, drafts, *rest, **named):
    if any(isinstance(d.event, ToolFinished) and d.event.call.endswith(doomed) for d in drafts):
        os.kill(os.getpid(), 9)
    return append(self, session, drafts, *rest, **named)

SqliteJournal.append = append_or_die
pkgutil.resolve_name(sys.argv.pop(1))()
"""


def survives(machine, **options):
    each = SCALE * (2 if machine.target.harness == "builtin" else 1)
    counts = kill_repeatedly(machine, each * len(MOMENTS), str(machine.target), **options)
    print(machine.target, options, dict(counts))
    assert counts == dict.fromkeys(MOMENTS, each)


@on_each_harness
def test_work_goes_on_after_any_kill_and_nothing_happens_twice(machine):
    survives(machine)


@pytest.mark.parametrize("target", [find_target("builtin")], ids=str)
def test_the_same_holds_when_two_commands_race_to_resume(machine):
    survives(machine, racing=True)


@on_each_tool_set
def test_a_kill_between_an_effect_and_its_result_repeats_nothing(machine, provider, target):
    """That gap is too short for a kill from outside to be sure of hitting it."""
    file = machine.workspace / "marks"
    calls = [
        target.write(file, "written\n"),
        target.edit(file, "written", "written, edited"),
        target.shell("echo run >> marks"),
    ]
    provider.rounds(calls, "Done.")
    entry = f"dex_agents_{target.harness.replace('-', '_')}_cli:run"
    machine.run("-p", "Go.", "--session-id", "s", "--detach").expect()
    resume = ("--resume", "s", "--permissions", "bypass")

    for place, content in enumerate(["written\n", "written, edited\n", "written, edited\nrun\n"]):
        dying = ("-c", DYING_BEFORE_A_RESULT, f".{place}", entry, *resume)
        machine.run(*dying, command=sys.executable).expect(-9)
        assert file.read_text() == content

    assert machine.run(*resume).expect().stdout == "Done.\n"
    assert file.read_text() == content
    written, _, ran = (end["result"] for end in machine.events("s", "tool_finished"))
    assert (written.get("status", "succeeded"), ran["status"]) == ("succeeded", "outcome_unknown")


def test_the_check_fails_when_a_calls_start_is_not_recorded(new_machine, tmp_path):
    command = tmp_path / "unguarded"
    command.write_text(f"#!{sys.executable}{UNGUARDED}")
    command.chmod(0o700)
    with pytest.raises(AssertionError, match="took effect twice"):
        kill_repeatedly(new_machine(), 3, "unguarded", moments=["tool"], command=command)
