"""What a subject reports, and how it measures it."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Provider
from dex_agents_cli_testing.targets import EXAMPLE, Target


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
        return ", ".join(limits)

    @property
    def met(self) -> bool | None:
        if not self.target:
            return None
        return (self.max_ratio is None or self.ours <= self.baseline * self.max_ratio) and (
            self.max_excess is None or self.ours - self.baseline <= self.max_excess
        )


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


@contextmanager
def bench_machine(target: Target = EXAMPLE, *, warm: bool = False) -> Iterator[Machine]:
    """A machine whose provider does as little work as it can."""
    with (
        tempfile.TemporaryDirectory(prefix="dex-") as root,
        Provider(validate=False, keep_bodies=False) as provider,
        Machine(Path(root), provider, target, warm=warm) as machine,
    ):
        yield machine
