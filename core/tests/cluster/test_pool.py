"""Workers on Temporal."""

import base64
import json
import os
import re
import signal
from collections import Counter

import pytest

from dex_agents_cli_testing.machine import free_port
from dex_agents_cli_testing.provider import Reply
from dex_agents_cli_testing.team import start_worker
from dex_agents_cli_testing.waiting import wait_until

BYPASS = ("--permissions", "bypass")
CHAOS_SESSIONS = int(os.environ.get("DEX_AGENTS_CHAOS_SESSIONS", "30"))
CHAOS_ROUNDS = 4


def workflows(temporal, session):
    listed = temporal.command("workflow", "list", "--output", "json").stdout
    return [w for w in json.loads(listed) if w["execution"]["workflowId"].endswith(f"/{session}")]


def test_temporal_sees_only_the_id_and_keeps_nothing_open_for_a_parked_turn(
    pool, temporal, machine, provider, target
):
    provider.rounds(Reply("A private reply.", [target.shell("echo private")]), "Done.")
    start_worker(machine)
    pool.submit({"parked": "A private question."})

    def closed():
        found = workflows(temporal, "parked")
        return all(w["status"].endswith("COMPLETED") for w in found) and found

    workflow_id = wait_until(closed)[0]["execution"]["workflowId"]
    history = temporal.command("workflow", "show", "-w", workflow_id, "--output", "json").stdout
    payloads = {base64.b64decode(data) for data in re.findall(r'"data":\s*"([^"]*)"', history)}
    assert payloads == {b'"parked"'}
    assert "private" not in history
    assert pool.count("call_proposed") == 1
    assert not pool.with_journal(lambda journal: journal.is_owned("parked"))


def test_another_worker_goes_on_after_a_kill_and_does_not_repeat_the_command(
    pool, machine, new_machine, provider, target, gate, ending
):
    provider.rounds(target.shell(gate.command), "Done.")
    doomed = start_worker(machine, *BYPASS)
    pool.submit({"s": "Go."})
    gate.wait()
    start_worker(pool.join(new_machine()), *BYPASS)

    doomed.kill()

    assert ending("s")["status"] == "completed"
    assert "unknown" in provider.requests[-1].results[0].text
    assert gate.runs == 1


def test_a_restart_of_temporal_loses_no_request_and_cuts_no_tool_short(
    pool, temporal, machine, provider, target, gate, ending
):
    provider.rounds(target.shell(gate.command), "Done.")
    start_worker(machine, *BYPASS)
    pool.submit({"before": "Go."})
    gate.wait()

    temporal.stop()
    try:
        pool.submit({"during": "Go."})
    finally:
        temporal.start()
    gate.wait(2)
    [running] = wait_until(lambda: workflows(temporal, "before"))
    temporal.command("workflow", "terminate", "-w", running["execution"]["workflowId"])
    gate.open()

    for session in ("before", "during"):
        assert ending(session)["status"] == "completed"
        assert "through" in machine.events(session, "tool_finished")[0]["result"]["text"]
    assert gate.runs == 2


def test_a_worker_that_cannot_use_temporal_says_why(pool, machine, without):
    def refusal(code, **launch):
        [line] = machine.run("worker", **launch).expect(code).stderr.splitlines()
        return line

    assert "temporalio" in refusal(2, env=without("temporalio"))
    assert "nowhere" in refusal(1, env={"TEMPORAL_NAMESPACE": "nowhere"})
    address = f"127.0.0.1:{free_port()}"
    machine.configure(dex={"server": pool.address, "temporal": address})
    assert address in refusal(1)


@pytest.mark.timeout(300 + 2 * CHAOS_SESSIONS)
def test_every_session_finishes_once_through_kills_freezes_and_restarts(
    pool, postgres, temporal, machine, new_machine, provider, target
):
    def step(request):
        if request.round == CHAOS_ROUNDS:
            return "Done."
        session = request.user_texts[0]
        # Only `go` lets a session end, so that every fault finds work under way.
        pause = "until [ -e go ]; do sleep 0.2; done" if session.endswith("0") else "sleep 0.1"
        return target.shell(f"echo {session}:{request.round} >> effects; {pause}")

    provider.always(step)
    machines = [machine, pool.join(new_machine()), pool.join(new_machine())]
    workers = [start_worker(each, *BYPASS) for each in machines]
    names = [f"s{number}" for number in range(CHAOS_SESSIONS)]
    patience = 90 + CHAOS_SESSIONS

    def kill(index):
        workers[index].kill()
        workers[index] = start_worker(machines[index], *BYPASS)

    def freeze(index):
        workers[index].signal(signal.SIGSTOP)
        return lambda: workers[index].signal(signal.SIGCONT)

    faults = [lambda: kill(0), lambda: freeze(1), postgres.restart, temporal.restart]
    faults += [lambda: kill(2), postgres.restart] * (CHAOS_SESSIONS // 200)
    thaws = []
    for wave, fault in enumerate(faults):
        started = pool.count("tool_started")
        batch = names[wave :: len(faults)]
        pool.submit({name: name for name in batch})
        pool.wait_for("tool_started", started + len(batch), patience)
        thaws.append(fault())
    machine.file("go")
    # The frozen worker's sessions must finish without it. It then wakes with stale leases.
    pool.wait_for("turn_ended", len(names), patience)
    before = pool.entries()
    for thaw in filter(None, thaws):
        thaw()
    for worker in workers:
        worker.signal(signal.SIGTERM)
    for worker in workers:
        worker.wait().expect()

    journals = pool.entries()
    assert journals == before
    effects = Counter((machine.workspace / "effects").read_text().split())
    assert set(effects.values()) == {1}
    outcomes = Counter()
    for name in names:
        events = [entry["event"] for entry in journals[name]]
        assert [entry["seq"] for entry in journals[name]] == list(range(1, len(events) + 1))
        assert events[-1] == {"type": "turn_ended", "status": "completed"}
        kinds = Counter(event["type"] for event in events)
        assert kinds["reply"] - 1 == kinds["tool_started"] == kinds["tool_finished"] == CHAOS_ROUNDS
        results = [event["result"] for event in events if event["type"] == "tool_finished"]
        for number, result in enumerate(results):
            outcomes[status := result.get("status", "succeeded")] += 1
            assert status == "outcome_unknown" or effects[f"{name}:{number}"] == 1
    assert set(outcomes) <= {"succeeded", "outcome_unknown"}
    print(f"{len(names)} sessions, {len(faults)} faults, {len(effects)} effects, {outcomes}")
