import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from dex_agents_cli_testing.waiting import wait_until

SUSPEND_IN_A_TRANSACTION = """
import os, pathlib, signal, sys
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
with SqliteJournal(pathlib.Path(sys.argv[1]))._transaction():
    os.kill(os.getpid(), signal.SIGTSTP)
"""


def test_ctrl_z_never_leaves_the_journal_locked(tmp_path):
    command = [sys.executable, "-c", SUSPEND_IN_A_TRANSACTION, tmp_path]
    with subprocess.Popen(command, process_group=0) as child:
        wait_until(lambda: psutil.Process(child.pid).status() == "stopped", "the process to stop")
        try:
            with closing(sqlite3.connect(tmp_path / "journal.db", timeout=0)) as other:
                other.execute("BEGIN IMMEDIATE")
        finally:
            os.kill(child.pid, signal.SIGCONT)
    assert child.returncode == 0


def test_only_the_user_can_open_what_a_run_leaves(machine, provider, target):
    provider.script(target.shell("yes | head -c 500000"), "done")
    machine.ask("go", "--permissions", "bypass")

    modes = {path: path.stat().st_mode & 0o777 for path in (machine.home / ".dex").rglob("*")}

    assert machine.agents_home / "journal.db" in modes
    assert {path: mode for path, mode in modes.items() if mode & 0o077} == {}


@pytest.mark.parametrize(
    "change",
    [
        "PRAGMA user_version=2",
        """UPDATE events SET body = replace(body, '"v":1', '"v":2') WHERE seq = 3""",
        """UPDATE events SET body = replace(body, 'turn_started', 'novelty')""",
    ],
)
def test_a_newer_format_is_refused_and_left_untouched(machine, provider, change):
    provider.script("hi")
    session = machine.ask("hello")["sessionId"]
    path = machine.agents_home / "journal.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(change)
    before = path.read_bytes()

    refused = machine.run("--resume", session, "-p", "more").expect(1)

    assert "newer release" in refused.stderr and len(refused.stderr.splitlines()) == 1
    assert path.read_bytes() == before


def test_a_file_that_is_no_journal_is_named_and_kept(machine):
    path = machine.agents_home / "journal.db"
    path.write_text("not a database " * 100)

    refused = machine.run("sessions").expect(1)

    assert f"{path}: file is not a database" in refused.stderr
    assert path.read_text() == "not a database " * 100


def test_commands_that_race_to_create_the_journal_all_succeed(machine, provider):
    provider.always("hi")

    runs = [machine.spawn("-p", f"message {n}") for n in range(10)]

    assert [run.wait().stdout for run in runs] == ["hi\n"] * 10
    assert len(machine.run("sessions", "--output", "json").json) == 10
