import asyncio
import os
import subprocess
import sys

import pytest

from dex_agents_cli_core.processes import Exit, run_process
from dex_agents_cli_core.ties import Tie
from dex_agents_cli_testing.waiting import wait_until

DAEMON = (
    "import os, sys; os.fork() and os._exit(0); os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])"
)


def scattering(sleepers):
    """A script that leaves four sleepers, each harder to find than the last."""
    daemon = f"{sys.executable} -S -c '{DAEMON}'"
    cleared = "env -i" if sys.platform == "linux" else ""
    sleep = sleepers.command
    return (
        f"{sleep} & (trap '' TERM; env -i {sleep} &); {daemon} {sleep}; {daemon} {cleared} {sleep}"
    )


def all_four(sleepers):
    wait_until(lambda: len(sleepers.alive()) == 4)


def sh(script, **options):
    return run_process(["/bin/sh", "-c", script], env=os.environ, grace=0.05, **options)


@pytest.mark.parametrize("ending", ["exit", "cancel", "stop"])
def test_the_whole_tree_ends(sleepers, tmp_path, ending):
    async def scenario():
        stop = asyncio.Event()
        script = f"{scattering(sleepers)}; until [ -e go ]; do sleep 0.01; done"
        task = asyncio.create_task(sh(script, cwd=tmp_path, stop=stop))
        await asyncio.to_thread(all_four, sleepers)
        {"exit": (tmp_path / "go").touch, "cancel": task.cancel, "stop": stop.set}[ending]()
        return (await asyncio.gather(task, return_exceptions=True))[0]

    outcome = asyncio.run(scenario())
    assert not sleepers.alive()
    if ending == "cancel":
        assert isinstance(outcome, asyncio.CancelledError)
    else:
        assert outcome == Exit(0 if ending == "exit" else -15)


@pytest.mark.parametrize(
    "owner",
    [
        "asyncio.run(run_process(argv, env=os.environ))",
        "subprocess.run(Tie().wrap(argv), start_new_session=True)",
    ],
)
def test_the_whole_tree_ends_when_its_owner_is_killed(sleepers, owner):
    program = (
        "import asyncio, os, subprocess, sys\n"
        "from dex_agents_cli_core.processes import run_process\n"
        "from dex_agents_cli_core.ties import Tie\n"
        f"argv = ['sh', '-c', sys.argv[1]]\n{owner}"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, f"{scattering(sleepers)}; wait"]
    ) as process:
        all_four(sleepers)
        process.kill()
    wait_until(lambda: not sleepers.alive())


def test_other_processes_are_left_alone(sleepers):
    async def scenario():
        async with Tie():
            bystander = subprocess.Popen(sleepers.command.split())
            neighbour = asyncio.create_task(sh(sleepers.command))
            await asyncio.to_thread(wait_until, lambda: len(sleepers.alive()) == 2)
        assert len(sleepers.alive()) == 2
        neighbour.cancel()
        await asyncio.wait([neighbour])
        assert bystander.poll() is None
        bystander.kill()
        bystander.wait()

    asyncio.run(scenario())


def test_term_comes_first_and_last_words_are_kept():
    async def scenario():
        stop, output = asyncio.Event(), []
        script = "trap 'echo bye; exit 7' TERM; echo ready; while :; do sleep 0.01; done"
        outcome = await run_process(
            ["sh", "-c", script],
            env=os.environ,
            on_stdout=lambda data: (output.append(data), stop.set()),
            stop=stop,
            grace=90,
        )
        return outcome, b"".join(output)

    assert asyncio.run(scenario()) == (Exit(7), b"ready\nbye\n")


def test_input_arrives_whole_and_may_be_ignored():
    data, output = os.urandom(2**21), []
    asyncio.run(sh("cat", stdin=data, on_stdout=output.append))
    assert b"".join(output) == data
    assert asyncio.run(sh("exit 3", stdin=data)) == Exit(3)


def test_a_failing_sink_ends_the_command():
    with pytest.raises(ZeroDivisionError):
        asyncio.run(sh("yes", on_stdout=lambda _: 1 / 0))


def test_a_missing_program_is_an_error_not_an_exit_code():
    with pytest.raises(FileNotFoundError):
        asyncio.run(run_process(["no-such-program"], env=os.environ))


def test_ending_a_script_never_lets_its_next_command_run(tmp_path):
    async def scenario():
        # Many shells, so that any order of signals would reach some child before its parent.
        script = "(sleep 600; echo > ran) & " * 20 + "echo ready; wait"
        for _ in range(5):
            stop = asyncio.Event()
            await sh(script, cwd=tmp_path, stop=stop, on_stdout=lambda _, stop=stop: stop.set())

    asyncio.run(scenario())

    assert not (tmp_path / "ran").exists()
