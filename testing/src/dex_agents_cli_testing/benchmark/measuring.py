"""What a subject reports, and how it measures it."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil

from dex_agents_cli_testing.machine import WARM_PROCESS, Machine
from dex_agents_cli_testing.provider import Call, Provider, Reply, Request, Tokens
from dex_agents_cli_testing.targets import EXAMPLE, Target

NOTE_LINE = "A line of a note, about as long as a line of code."
NOTE = f"{NOTE_LINE}\n" * 20
SMALL_USAGE = Tokens(100, 10)
"""Reporting so few tokens keeps compaction out of a measure."""
SPREAD = 15
"""The time at a round is the median of that round and up to this many on each side."""
LONG_TIMEOUT = 900


@dataclass(frozen=True)
class Row:
    """One comparison, with both sides measured in the same run. Less is better."""

    what: str
    ours: float
    baseline: float
    baseline_name: str
    unit: str = "ms"
    max_ratio: float | None = None
    max_excess: float | None = None
    """The most that ours may exceed the baseline by, in the row's unit."""
    max_value: float | None = None
    stretch: "Row | None" = None
    """A harder goal for the same figure. Missing it fails no check."""

    @property
    def ratio(self) -> float | None:
        return self.ours / self.baseline if self.baseline else None

    @property
    def target(self) -> str:
        limits = []
        if self.max_ratio is not None:
            limits.append(f"ratio ≤ {self.max_ratio:g}")
        if self.max_excess is not None:
            limits.append(f"adds ≤ {self.max_excess:g} {self.unit}")
        if self.max_value is not None:
            limits.append(f"≤ {self.max_value:g} {self.unit}")
        return ", ".join(limits)

    @property
    def met(self) -> bool | None:
        if not self.target:
            return None
        return (
            (self.max_ratio is None or self.ours <= self.baseline * self.max_ratio)
            and (self.max_excess is None or self.ours - self.baseline <= self.max_excess)
            and (self.max_value is None or self.ours <= self.max_value)
        )


@dataclass(frozen=True)
class Table:
    """Figures or findings with no target: a column maps each name that has one to its cell."""

    columns: Mapping[str, Mapping[str, float | str]]
    plotted: Sequence[str] = ()
    """The columns that `--plot` draws."""


def interleaved(*measures: Callable[[], float], repeats: int, warm_ups: int = 1) -> list[float]:
    """The median of each measure. They take turns, so a change in load falls on all alike."""
    samples: list[list[float]] = [[] for _ in measures]
    for repeat in range(warm_ups + repeats):
        for offset in range(len(measures)):
            index = (repeat + offset) % len(measures)
            samples[index].append(measures[index]())
    return [statistics.median(values[warm_ups:]) for values in samples]


def timed(action: Callable[[], object]) -> Callable[[], float]:
    """A measure of how many milliseconds the action takes."""

    def measure() -> float:
        start = time.perf_counter()
        action()
        return (time.perf_counter() - start) * 1000

    return measure


def round_times(provider: Provider) -> list[float]:
    """Milliseconds from each model request to the next."""
    return [(b.arrived - a.arrived) * 1000 for a, b in pairwise(provider.requests)]


def at_round(times: Sequence[float], mark: int) -> float:
    spread = min(SPREAD, mark - 1)
    return statistics.median(times[mark - spread - 1 : mark + spread])


def write_notes(machine: Machine, count: int) -> list[Path]:
    """A 1 kB file for each round, and leave to take that many rounds in a turn."""
    machine.configure(limits={"model_calls_per_turn": count + 1})
    return [machine.file(f"{number:05}.txt", NOTE) for number in range(count)]


def script_reads(
    machine: Machine,
    count: int,
    read: Callable[[Path], Call],
    at_end: Callable[[], object] = lambda: None,
) -> None:
    """Each reply reads a new note. The provider refuses the last request unless it has them all."""

    def finish(request: Request) -> str:
        if (found := sum(NOTE_LINE in result.text for result in request.results)) != count:
            raise AssertionError(f"{found} of {count} notes were read")
        at_end()
        return "Done."

    steps = (Reply(calls=[read(note)], usage=SMALL_USAGE) for note in write_notes(machine, count))
    machine.provider.script(*steps, finish)


def to_first_request(machine: Machine, *argv: str, wait: bool = True) -> float:
    """Milliseconds from starting a command. It then ends its turn, or is killed if not `wait`."""
    machine.provider.reset()
    machine.provider.always(Reply("Hello.", usage=SMALL_USAGE))
    start = time.monotonic()
    running = machine.spawn(*argv[1:], command=argv[0], cwd=machine.workspace)
    if wait:
        running.wait().expect()
    first = machine.provider.wait_for_requests()
    running.kill()
    return (first.arrived - start) * 1000


def megabytes(machine: Machine) -> tuple[float, float]:
    """The resident memory of the machine's processes: all but the warm one, and the warm one."""
    sizes = [0.0, 0.0]
    for process in machine.processes():
        with suppress(psutil.Error):
            sizes[WARM_PROCESS in process.cmdline()] += process.memory_info().rss / 1e6
    return sizes[0], sizes[1]


@contextmanager
def bench_machine(target: Target = EXAMPLE, *, warm: bool = False) -> Iterator[Machine]:
    """A machine whose provider does as little work as it can."""
    with (
        tempfile.TemporaryDirectory(prefix="dex-") as root,
        Provider(validate=False, keep_bodies=False) as provider,
        Machine(Path(root), provider, target, warm=warm) as machine,
    ):
        yield machine
