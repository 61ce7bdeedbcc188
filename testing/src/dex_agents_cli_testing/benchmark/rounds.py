"""The time from one model request to the next, early and late in a long tool loop."""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from dex_agents_cli_testing.benchmark.bare_loops import PROMPT
from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, round_times, timed
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Reply, Request, Tokens
from dex_agents_cli_testing.targets import ONE_PER_HARNESS, Target

_NOTE = "A line of a note, about as long as a line of code.\n" * 5
_SPREAD = 7
"""A figure is the median of its round and this many on each side."""
_TIMEOUT = 1800


def rows(quick: bool) -> Iterator[Row]:
    for target in ONE_PER_HARNESS:
        if target.harness != "example":
            yield from harness_rows(target, quick)
    yield from core_rows(quick)


def harness_rows(target: Target, quick: bool) -> Iterator[Row]:
    late = (300, 1000) if target.harness == "builtin" else (300,)
    marks = (10, 40) if quick else (10, *late)
    ours = _loop_times(target, marks[-1], bare=False)
    bare = _loop_times(target, marks[-1], bare=True)
    for mark in marks:
        # Unlike the bare loop, ours commits every step to disk and offers all of its tools.
        limit = 1.0 if mark >= 300 else None
        what = f"{target.harness}: round {mark:,}"
        yield Row(what, _at(ours, mark), _at(bare, mark), "the bare framework", max_ratio=limit)


def core_rows(quick: bool) -> Iterator[Row]:
    marks = (10, 300) if quick else (10, 1000, 3000)
    with bench_machine() as machine:
        notes = _prepare(machine, marks[-1])
        arguments = ("-m", f"{__package__}.instant_harness", "-p", PROMPT)
        run = machine.run(*arguments, command=sys.executable, timeout=_TIMEOUT).expect()
        times = json.loads(run.stdout)
        reads = [timed(note.read_text)() for note in notes]
    for mark in marks:
        what = f"The core's share: round {mark:,}"
        yield Row(what, _at(times, mark), _at(reads, mark), "reading the file", max_excess=2)


def _loop_times(target: Target, last_mark: int, *, bare: bool) -> list[float]:
    with bench_machine(target) as machine:
        notes = _prepare(machine, last_mark)
        # A small count keeps compaction out of the measure.
        usage = Tokens(100, 10)
        machine.provider.script(*(Reply(calls=[target.read(note)], usage=usage) for note in notes))
        results: list[str] = []

        def finish(request: Request) -> str:
            results.extend(result.text for result in request.results)
            return "Done."

        machine.provider.script(finish)
        if bare:
            arguments = ("-m", f"{__package__}.bare_loops", target.harness, target.model)
            run = machine.run(
                *arguments, command=sys.executable, cwd=machine.workspace, timeout=_TIMEOUT
            )
        else:
            run = machine.run("-p", PROMPT, timeout=_TIMEOUT)
        run.expect()
        if sum(_NOTE.splitlines()[0] in text for text in results) != len(notes):
            raise AssertionError(f"{target} did not read all {len(notes)} notes")
        return round_times(machine.provider)


def _prepare(machine: Machine, last_mark: int) -> list[Path]:
    """Write one note for each round, and allow a turn of that length."""
    count = last_mark + _SPREAD + 1
    machine.configure(limits={"model_calls_per_turn": count + 1})
    return [machine.file(f"{number:05}.txt", _NOTE) for number in range(count)]


def _at(times: list[float], mark: int) -> float:
    return statistics.median(times[mark - _SPREAD - 1 : mark + _SPREAD])
