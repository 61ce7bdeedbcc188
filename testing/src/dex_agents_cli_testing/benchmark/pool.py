"""Workers on PostgreSQL and Temporal, beside Pydantic AI's own Temporal integration."""

import secrets
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from dex_agents_cli_core.workers.presence import serving
from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, round_times
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.processes import Running
from dex_agents_cli_testing.provider import Call, Reply, Request, Tokens
from dex_agents_cli_testing.services import Postgres, Temporal
from dex_agents_cli_testing.targets import EXAMPLE, Target, find_target
from dex_agents_cli_testing.team import Team, start_worker
from dex_agents_cli_testing.waiting import wait_until

PEER = "Pydantic AI on Temporal"

_NOTE = "A line of a note, about as long as a line of code.\n" * 20
_COMMAND = "echo ran >> marks; until [ -e open ]; do sleep 0.05; done"
_BYPASS = ("--permissions", "bypass")
_USAGE = Tokens(100, 10)
"""A small count keeps compaction out of the measure."""
_TIMEOUT = 1800


@dataclass
class _Services:
    postgres: Postgres
    temporal: Temporal

    @contextmanager
    def pool(self, target: Target = EXAMPLE) -> Iterator[tuple[Team, Machine]]:
        with bench_machine(target) as machine:
            yield Team(machine, self.postgres.new_database(), self.temporal.address), machine


def rows(quick: bool) -> Iterator[Row]:
    with Postgres() as postgres, Temporal() as temporal:
        services = _Services(postgres, temporal)
        yield from _round_rows(services, quick)
        yield from _crash_rows(services, quick)
        yield _parked_row(services, 300 if quick else 10_000)
        yield from _throughput_rows(services, 30 if quick else 300)


def peer_rounds(temporal: Temporal, count: int) -> list[float]:
    """Milliseconds for each round in which the peer reads a new 1 kB file."""
    with bench_machine() as machine:
        _script_reads(machine, count, lambda path: Call("read_file", {"path": path}))
        _start_peer(machine, temporal, secrets.token_hex(6)).wait(timeout=_TIMEOUT).expect()
        return round_times(machine.provider)


def peer_crash(temporal: Temporal) -> tuple[float, int]:
    """After a kill -9 in a shell tool: seconds until the turn goes on, and the command's runs."""
    name = secrets.token_hex(6)
    with bench_machine() as machine:
        machine.provider.script(Call("shell", {"command": _COMMAND}), "Done.")
        doomed = _start_peer(machine, temporal, name)
        return _crash(machine, doomed, lambda: _start_peer(machine, temporal, name))


def _round_rows(services: _Services, quick: bool) -> Iterator[Row]:
    count, long_count = (20, 200) if quick else (50, 2000)
    peer = statistics.median(peer_rounds(services.temporal, count))
    ours = statistics.median(_pooled_rounds(services, find_target("pydantic-ai"), count))
    yield Row(f"pydantic-ai in a pool: a round, of {count}", ours, peer, PEER, max_ratio=0.1)
    last = statistics.median(_pooled_rounds(services, EXAMPLE, long_count)[-15:])
    what = f"A pooled turn of {long_count:,} rounds: its last"
    yield Row(what, last, peer, f"{PEER}, a round of {count}")


def _pooled_rounds(services: _Services, target: Target, count: int) -> list[float]:
    with services.pool(target) as (team, machine):
        machine.configure(limits={"model_calls_per_turn": count + 1})
        _script_reads(machine, count, target.read)
        worker = start_worker(machine)
        team.submit({"s": "Go."})
        wait_until(lambda: "s: " in worker.stderr, "the turn to end", _TIMEOUT)
        if "s: completed" not in worker.stderr:
            raise AssertionError(worker.stderr)
        return round_times(machine.provider)


def _script_reads(machine: Machine, count: int, read: Callable[[str], Call]) -> None:
    def finish(request: Request) -> str:
        if sum(_NOTE[:40] in result.text for result in request.results) != count:
            raise AssertionError(f"not all {count} notes were read")
        return "Done."

    notes = (machine.file(f"{number:05}.txt", _NOTE) for number in range(count))
    steps = (Reply(calls=[read(str(note))], usage=_USAGE) for note in notes)
    machine.provider.script(*steps, finish)


def _crash_rows(services: _Services, quick: bool) -> Iterator[Row]:
    with services.pool() as (team, machine):
        machine.provider.script(EXAMPLE.shell(_COMMAND), "Done.")
        doomed = start_worker(machine, *_BYPASS)
        team.submit({"s": "Go."})
        seconds, runs = _crash(machine, doomed, lambda: machine.spawn("worker", *_BYPASS))
    what = "From a worker's kill -9 to the turn's next request"
    yield Row(what, seconds, 10, "the limit", "s", max_ratio=1)
    if not quick:
        peer_seconds, peer_runs = peer_crash(services.temporal)
        yield Row(what, seconds, peer_seconds, PEER, "s")
        yield Row("Runs of the interrupted command", runs, peer_runs, PEER, "runs", max_ratio=0.5)


def _crash(machine: Machine, doomed: Running, replace: Callable[[], object]) -> tuple[float, int]:
    marks = machine.workspace / "marks"
    wait_until(marks.exists, "the command to start")
    doomed.kill()
    killed = time.monotonic()
    machine.file("open")
    replace()
    requests = machine.provider.requests
    wait_until(lambda: len(requests) > 1, "the turn to go on", 300)
    return requests[1].arrived - killed, len(marks.read_text().split())


def _parked_row(services: _Services, count: int) -> Row:
    with services.pool() as (team, machine):
        machine.provider.always(EXAMPLE.shell("true"))
        worker = start_worker(machine)
        empty = _idle_cpu(worker)
        team.submit({f"s{number}": "Go." for number in range(count)})
        team.wait_for("call_proposed", count, _TIMEOUT)
        [origin] = team.with_journal(serving)
        ours = f"ExecutionStatus='Running' AND TaskQueue='dex-{origin.environment}'"
        counting = ("workflow", "count", "--query", ours)
        wait_until(lambda: "Total: 0" in services.temporal.command(*counting).stdout, timeout=300)
        parked = _idle_cpu(worker)
    what = f"A worker's CPU with {count:,} parked sessions"
    return Row(what, parked, empty, "with none", "ms/s", max_excess=5)


def _idle_cpu(worker: Running, seconds: float = 5) -> float:
    process = psutil.Process(worker.pid)
    time.sleep(1)
    before = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    return (sum(process.cpu_times()[:2]) - before) * 1000 / seconds


def _throughput_rows(services: _Services, sessions: int) -> Iterator[Row]:
    rates = [_rounds_per_second(services, workers, sessions) for workers in (1, 2, 3)]
    for workers, rate in enumerate(rates, 1):
        what = f"Workers: {workers}, for {sessions} sessions of 20 rounds (more is better)"
        yield Row(what, rate, rates[0], "one worker", "rounds/s")


def _rounds_per_second(services: _Services, workers: int, sessions: int) -> float:
    with services.pool() as (team, machine):
        read = Reply(calls=[EXAMPLE.read(machine.file("note.txt", _NOTE))], usage=_USAGE)
        machine.provider.rounds(*[read] * 19, "Done.")
        for _ in range(workers):
            start_worker(machine)
        began = time.monotonic()
        team.submit({f"s{number}": "Go." for number in range(sessions)})
        requests = machine.provider.requests
        wait_until(lambda: len(requests) >= 20 * sessions, "every round", _TIMEOUT)
        team.wait_for("turn_ended", sessions)
        return len(requests) / (time.monotonic() - began)


def _start_peer(machine: Machine, temporal: Temporal, name: str) -> Running:
    arguments = ("-m", f"{__package__}.pydantic_on_temporal", temporal.address, name)
    return machine.spawn(*arguments, command=sys.executable, cwd=machine.workspace)
