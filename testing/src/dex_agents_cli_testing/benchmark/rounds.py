"""The core's own share of a round, early and late in a long turn.

The model is a function in the same process that answers at once. Each round commits its steps
to disk and reads a new 1 kB file.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace

from dex_agents_cli_testing.benchmark.measuring import (
    LONG_TIMEOUT,
    SPREAD,
    Row,
    at_round,
    bench_machine,
    timed,
    write_notes,
)


def rows(quick: bool) -> Iterator[Row]:
    marks = (10, 100) if quick else (10, 1000, 3000)
    with bench_machine() as machine:
        notes = write_notes(machine, marks[-1] + SPREAD)
        arguments = ("-m", f"{__package__}.instant_harness", "-p", "Go.")
        run = machine.run(*arguments, command=sys.executable, timeout=LONG_TIMEOUT).expect()
        times = json.loads(run.stdout)
        reads = [timed(note.read_text)() for note in notes]
    for mark in marks:
        what = f"The core's share of round {mark:,}"
        row = Row(what, at_round(times, mark), at_round(reads, mark), "reading the file")
        yield replace(row, max_value=2, stretch=replace(row, max_value=1))
