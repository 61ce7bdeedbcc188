"""`worker` and `--detach` behave the same on SQLite, on PostgreSQL and with Temporal."""

import signal
import sqlite3
import time
from contextlib import closing

import pytest

from dex_agents_cli_testing.provider import Hold, Reply
from dex_agents_cli_testing.team import start_worker
from dex_agents_cli_testing.waiting import wait_until

BYPASS = ("--permissions", "bypass")


@pytest.fixture(params=["alone", "team", "pool"])
def everywhere(request):
    if request.param != "alone":
        request.getfixturevalue(request.param)


def detach(machine, *arguments):
    return machine.run("-p", "Go.", "--detach", *arguments).expect().stdout.strip()


def statuses(machine, session):
    return [event["result"].get("status") for event in machine.events(session, "tool_finished")]


def test_a_detached_turn_waits_for_a_worker_and_says_so(everywhere, machine, provider, ending):
    provider.always("Hello.")
    early = machine.run("-p", "Go.", "--detach").expect()
    assert "dex-agents-example worker" in early.stderr
    assert not provider.requests

    worker = start_worker(machine)
    late = machine.run("-p", "Go.", "--detach").expect()

    assert late.stderr == ""
    for run in (early, late):
        assert ending(run.stdout.strip())["status"] == "completed"
    assert len(provider.requests) == 2
    worker.signal(signal.SIGTERM)
    worker.wait().expect()
    assert "No worker" in machine.run("-p", "Go.", "--detach").stderr


def test_a_parked_turn_holds_no_place_and_goes_on_when_approved(
    everywhere, machine, provider, target, ending
):
    provider.rounds(target.shell("echo ran >> marks"), "Done.")
    worker = start_worker(machine, "--concurrency", "1", *BYPASS)
    first, second = detach(machine), detach(machine)
    for session in (first, second):
        worker.wait_for(f"{session}: waiting")
    assert not (machine.workspace / "marks").exists()

    machine.run("sessions", "approve", first).expect()
    machine.run("sessions", "reject", second).expect()

    assert ending(first)["status"] == ending(second)["status"] == "completed"
    assert (machine.workspace / "marks").read_text() == "ran\n"


def test_a_sender_cannot_lift_the_workers_permissions(machine, provider, target):
    provider.rounds(target.shell("touch made"), "Done.")
    worker = start_worker(machine)
    worker.wait_for(f"{detach(machine, *BYPASS)}: waiting")
    assert not (machine.workspace / "made").exists()


def test_on_term_it_finishes_the_running_tool_and_starts_no_other(
    everywhere, machine, provider, target, gate, ending
):
    provider.rounds([target.shell(gate.command), target.shell("touch second")], "Done.")
    worker = start_worker(machine, *BYPASS)
    session = detach(machine, *BYPASS)
    gate.wait()

    worker.signal(signal.SIGTERM)
    worker.wait_for("Finishing")
    gate.open()
    worker.wait().expect()

    assert len(machine.events(session, "tool_started")) == 1
    assert not (machine.workspace / "second").exists()
    start_worker(machine, *BYPASS)
    assert ending(session)["status"] == "completed"
    assert statuses(machine, session) == [None, None]
    assert gate.runs == 1


def test_a_second_signal_ends_it_at_once(everywhere, machine, provider, target, gate):
    provider.rounds(target.shell(gate.command), "Done.")
    worker = start_worker(machine, *BYPASS)
    detach(machine, *BYPASS)
    gate.wait()
    worker.signal(signal.SIGTERM)
    worker.wait_for("Finishing")
    worker.signal(signal.SIGINT)
    worker.wait().expect(130)
    machine.assert_no_processes()


def test_it_finishes_the_turn_of_a_killed_terminal(machine, provider, target, gate, ending):
    provider.rounds(target.shell(gate.command), "Done.")
    start_worker(machine, *BYPASS)
    terminal = machine.spawn("-p", "Go.", "--session-id", "s", *BYPASS)
    gate.wait()
    terminal.kill()

    assert ending("s")["status"] == "completed"
    assert statuses(machine, "s") == ["outcome_unknown"]
    assert gate.runs == 1


def test_it_runs_as_many_at_once_as_it_may_and_no_more(machine, provider, ending):
    holds = [Hold("start") for _ in range(3)]
    provider.script(*(Reply("Done.", hold=hold) for hold in holds))
    sessions = [detach(machine) for _ in holds]
    start_worker(machine, "--concurrency", "2")
    provider.wait_for_requests(2)

    assert not machine.events(sessions[2], "turn_started")
    for hold in holds:
        hold.release()
    assert [ending(session)["status"] for session in sessions] == ["completed"] * 3


def test_it_leaves_other_environments_alone(machine, provider, ending):
    provider.always("Done.")
    elsewhere = detach(machine, "-w", machine.file("other/file").parent)
    start_worker(machine)
    ending(detach(machine))
    assert not machine.events(elsewhere, "turn_started")


def test_a_session_that_cannot_be_run_neither_spins_nor_holds_up_others(machine, provider, ending):
    provider.always("Done.")
    broken = detach(machine)
    with closing(sqlite3.connect(machine.agents_home / "journal.db")) as database, database:
        database.execute("UPDATE events SET body = json_set(body, '$.v', 99)")
    began = time.monotonic()
    worker = start_worker(machine, "--concurrency", "1")

    wait_until(lambda: worker.stderr.count(f"{broken} was written by a newer release") >= 2)

    assert ending(detach(machine))["status"] == "completed"
    assert worker.stderr.count(f"{broken}: ") <= 1 + (time.monotonic() - began) / 2


def test_a_killed_worker_is_no_longer_counted_on(machine):
    start_worker(machine).kill()
    wait_until(lambda: "No worker" in machine.run("-p", "Go.", "--detach").stderr)


def test_it_does_not_start_without_its_key(machine):
    run = machine.run("worker", env={"OPENAI_API_KEY": None}).expect(2)
    assert "OPENAI_API_KEY" in run.stderr
