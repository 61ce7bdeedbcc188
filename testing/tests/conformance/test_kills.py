import sys

import pytest

from dex_agents_cli_testing.conformance import SCALE, on_each_harness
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


def test_the_check_fails_when_a_calls_start_is_not_recorded(new_machine, tmp_path):
    command = tmp_path / "unguarded"
    command.write_text(f"#!{sys.executable}{UNGUARDED}")
    command.chmod(0o700)
    with pytest.raises(AssertionError, match="took effect twice"):
        kill_repeatedly(new_machine(), 3, "unguarded", moments=["tool"], command=command)
