import asyncio
import subprocess
import sys

import psutil
import pytest

from dex_agents_cli_core.tools.background import stop_all
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.jobs import all_jobs
from dex_agents_cli_testing.waiting import wait_until

OWNER = """
import asyncio, os, sys
from pathlib import Path
from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.tools.background import BackgroundJobs
from dex_agents_cli_core.tools.base import CallContext

config = Config(path=Path("/absent.yaml"), model="m", workspace=Path.cwd())
context = CallContext("session", "call", config, print, sandboxed=sys.argv[2] == "True")
asyncio.run(BackgroundJobs("session").start(context, sys.argv[1]))
sys.stdin.read()
os.kill(os.getpid(), 9)
"""


def start(bench, command):
    return bench.call("start_background_command", command=command).summary.split()[-1]


def start_and_die(bench, sleepers, sandboxed):
    argv = [sys.executable, "-c", OWNER, f"echo up; {sleepers.command}", str(sandboxed)]
    with subprocess.Popen(argv, cwd=bench.workspace, stdin=subprocess.PIPE) as owner:
        wait_until(sleepers.alive)
        children = psutil.Process(owner.pid).children()
    assert owner.returncode == -9
    for child in children:
        wait_until(lambda child=child: not child.is_running() or child.status() == "zombie")
    [job] = all_jobs("session")
    return job


def test_it_asks_unless_sandboxed(bench):
    assert "keeps running" in bench.propose("start_background_command", command="x").caution
    bench.sandboxed = True
    assert bench.propose("start_background_command", command="x").caution is None
    leaving = bench.propose("start_background_command", command="x", outside_sandbox=True)
    assert "outside the sandbox" in leaving.caution
    assert "keeps running" in leaving.caution


def test_the_log_is_capped_masked_and_keeps_the_newest(bench, key):
    bench.put("key", key)
    job = start(bench, "yes 123456789 | head -n 4000000; cat key; exit 4")
    result = bench.call("read_background_command", id=job, lines=2, wait_seconds=90)
    assert result.summary == "exit 4"
    assert result.text.endswith(":\n123456789\n[masked:OPENAI_API_KEY]")
    files = list((bench.home / ".dex/agents/sessions/session/jobs").iterdir())
    assert sum(path.stat().st_size for path in files) < 17 * 2**20
    assert not any(key in path.read_text() or path.stat().st_mode & 0o77 for path in files)


def test_an_approved_job_outlives_its_owner_and_a_later_one_stops_it(bench, sleepers):
    job = start_and_die(bench, sleepers, sandboxed=False)
    assert f"{job.id} (running): echo up" in bench.call("list_background_commands").text
    wait_until(lambda: bench.call("read_background_command", id=job.id).text.endswith("\nup"))
    for _ in range(2):
        assert bench.call("stop_background_command", id=job.id).summary == "stopped"
        assert not sleepers.alive()


def test_a_job_that_nobody_approved_ends_with_its_owner(bench, sleepers):
    job = start_and_die(bench, sleepers, sandboxed=True)
    wait_until(lambda: not sleepers.alive() and not job.running())


def test_one_call_starts_one_job(bench, sleepers):
    context = bench.context()
    asyncio.run(bench.jobs.start(context, sleepers.command))
    with pytest.raises(ToolError, match="already started"):
        asyncio.run(bench.jobs.start(context, sleepers.command))
    wait_until(sleepers.alive)
    asyncio.run(stop_all("session"))
    assert not sleepers.alive()


def test_a_killed_keeper_takes_its_job_along(bench, sleepers):
    job = start(bench, f"exec {sleepers.command}")
    wait_until(sleepers.alive)[0].parent().kill()
    result = bench.call("read_background_command", id=job, wait_seconds=90)
    assert result.summary == "ended, outcome unknown"
    wait_until(lambda: not sleepers.alive())
