"""Workers on PostgreSQL and Temporal's development server, all on this machine.

A round reads a new 1 kB file. The killed worker is in a shell command, and its replacement starts
at the kill. The worker parks 300 sessions itself; the rest are copies of one of those. Workers,
services and the provider share the cores, so more workers help only where cores are free.
"""

import asyncio
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from dex_agents_cli_core.session.journal.base import Journal
from dex_agents_cli_core.session.journal.postgres.leases import LEASE_SECONDS
from dex_agents_cli_core.workers.presence import serving
from dex_agents_cli_testing.benchmark.measuring import (
    LONG_TIMEOUT,
    NOTE,
    SMALL_USAGE,
    Row,
    bench_machine,
    round_times,
    script_reads,
)
from dex_agents_cli_testing.benchmark.peers import temporal_turn
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.processes import Running
from dex_agents_cli_testing.provider import Reply
from dex_agents_cli_testing.services import Postgres, Temporal
from dex_agents_cli_testing.targets import EXAMPLE, Target, find_target
from dex_agents_cli_testing.team import Team, start_worker
from dex_agents_cli_testing.waiting import wait_until

PEER = "Pydantic AI on Temporal"

_BYPASS = ("--permissions", "bypass")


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
        yield _crash_row(services)
        yield _parked_row(services, *((30, 1000) if quick else (300, 10_000)))
        yield from _throughput_rows(services, 15 if quick else 150)


def _round_rows(services: _Services, quick: bool) -> Iterator[Row]:
    count, long_count = (10, 200) if quick else (50, 2000)
    peer = temporal_turn(quick)[0]
    ours = statistics.median(_pooled_rounds(services, find_target("pydantic-ai"), count))
    yield Row(f"pydantic-ai in a pool: a round, of {count}", ours, peer, PEER, max_ratio=0.1)
    last = statistics.median(_pooled_rounds(services, EXAMPLE, long_count)[-15:])
    what = f"A pooled turn of {long_count:,} rounds: its last"
    yield Row(what, last, peer, f"{PEER}, a round of {count}")


def _pooled_rounds(services: _Services, target: Target, count: int) -> list[float]:
    with services.pool(target) as (team, machine):
        machine.configure(limits={"model_calls_per_turn": count + 1})
        script_reads(machine, count, target.read)
        worker = start_worker(machine)
        team.submit({"s": "Go."})
        wait_until(lambda: "s: " in worker.stderr, "the turn to end", LONG_TIMEOUT)
        if "s: completed" not in worker.stderr:
            raise AssertionError(worker.stderr)
        return round_times(machine.provider)


def _crash_row(services: _Services) -> Row:
    with services.pool() as (team, machine):
        machine.provider.script(EXAMPLE.shell("echo ran >> marks; sleep 600"), "Done.")
        doomed = start_worker(machine, *_BYPASS)
        team.submit({"s": "Go."})
        marks = machine.workspace / "marks"
        wait_until(marks.exists, "the command to start")
        doomed.kill()
        killed = time.monotonic()
        machine.spawn("worker", *_BYPASS)
        seconds = machine.provider.wait_for_requests(2).arrived - killed
        if marks.read_text() != "ran\n":
            raise AssertionError("the command ran again")
    what = "From a worker's kill -9 to the turn's next request"
    return Row(what, seconds, LEASE_SECONDS, "the lease", "s", max_value=10)


def _parked_row(services: _Services, served: int, count: int) -> Row:
    async def copy_to_count(journal: Journal) -> None:
        entries = await journal.read("s0")
        await asyncio.gather(*(journal.append(f"s{n}", entries, 0) for n in range(served, count)))

    with services.pool() as (team, machine):
        machine.provider.always(EXAMPLE.shell("true"))
        worker = start_worker(machine)
        empty = _idle_cpu(worker)
        team.submit({f"s{number}": "Go." for number in range(served)})
        team.wait_for("call_proposed", served, LONG_TIMEOUT)
        team.with_journal(copy_to_count)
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
        read = Reply(calls=[EXAMPLE.read(machine.file("note.txt", NOTE))], usage=SMALL_USAGE)
        machine.provider.rounds(*[read] * 19, "Done.")
        for _ in range(workers):
            start_worker(machine)
        began = time.monotonic()
        team.submit({f"s{number}": "Go." for number in range(sessions)})
        requests = machine.provider.requests
        wait_until(lambda: len(requests) >= 20 * sessions, "every round", LONG_TIMEOUT)
        team.wait_for("turn_ended", sessions)
        return len(requests) / (time.monotonic() - began)
