"""Long sessions, long lists, a crowded journal and a soak.

- Seeded sessions are finished turns of seven events, each with a file read. None is compacted,
  which is the worst case: a resume sends the whole history. Figures are medians of 3 runs, or of
  9 for `sessions` and `--help`.
- A resume is timed to its first request, headless, with the warm process up. `example` is the core
  with no framework.
- The soak is one turn of `builtin` that reads a new 1 kB file each round, and compacts at a window
  of 50,000 tokens. Early is the end of its first tenth.
"""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from dex_agents_cli_testing.benchmark.measuring import (
    LONG_TIMEOUT,
    NOTE,
    NOTE_LINE,
    Row,
    bench_machine,
    interleaved,
    megabytes,
    round_times,
    to_first_request,
    write_notes,
)
from dex_agents_cli_testing.benchmark.seeding import Seeder
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Call, Request, Step
from dex_agents_cli_testing.targets import EXAMPLE, Target, find_target

_BUILTIN = find_target("builtin")
_IN_STEP = 10
"""Ten times the job may take ten times as long, and no longer."""


def rows(quick: bool) -> Iterator[Row]:
    sizes, repeats = ((1_000, 10_000), 1) if quick else ((10_000, 100_000), 3)
    for target in (EXAMPLE, _BUILTIN):
        yield from long_sessions(target, sizes, repeats)
    yield from long_lists((100, 1_000) if quick else (1_000, 10_000), 3 * repeats)
    yield crowded_journal(*((4, 10) if quick else (20, 50)))
    yield from soak(300 if quick else 5_000)


def long_sessions(target: Target, sizes: tuple[int, int], repeats: int) -> Iterator[Row]:
    small, large = sizes
    with bench_machine(target, warm=True) as machine:
        seeder = Seeder(machine)
        last_answers = {size: seeder.session(f"s{size}", size) for size in sizes}

        def turn(*flags: str) -> float:
            return to_first_request(machine, target.command, *flags, "-p", "Go on.")

        def growth(what: str, times: Sequence[float]) -> Row:
            baseline = f"{small:,} events"
            return Row(f"{what} {large:,} events", times[1], times[0], baseline, "ms", _IN_STEP)

        resumes = (partial(turn, "--resume", f"s{size}") for size in sizes)
        new, *times = interleaved(turn, *resumes, repeats=repeats)
        what = f"{target.harness}: resume"
        yield Row(f"{what} {small:,} events", times[0], new, "a new session", max_excess=200)
        yield growth(what, times)
        if target is not EXAMPLE:
            return

        for verb in ("show", "export"):
            commands = (
                _command(machine, last_answers[n], "sessions", verb, f"s{n}") for n in sizes
            )
            yield growth(f"`sessions {verb}` of", interleaved(*commands, repeats=repeats))
        forks = (partial(turn, "--resume", f"s{size}", "--fork") for size in sizes)
        yield growth("`--fork` of", interleaved(*forks, repeats=repeats, warm_ups=0))


def long_lists(counts: tuple[int, int], repeats: int) -> Iterator[Row]:
    with bench_machine() as few, bench_machine() as many:
        for machine, count in zip((few, many), counts, strict=True):
            Seeder(machine).sessions(count)

        def row(
            expected: str, *words: str, ratio: float | None = None, ms: float | None = None
        ) -> Row:
            measures = (_command(machine, expected, *words) for machine in (many, few))
            ours, baseline = interleaved(*measures, repeats=repeats)
            what = f"`{' '.join(words)}` with {counts[1]:,} sessions"
            return Row(what, ours, baseline, f"with {counts[0]:,}", max_ratio=ratio, max_value=ms)

        yield row("Question 0?", "sessions", ms=150)
        yield row("usage:", "--help", ms=150)
        # Only the oldest session matches, so all are searched.
        yield row("Hello.", "sessions", "search", "hello", ratio=_IN_STEP)


def crowded_journal(commands: int, rounds: int) -> Row:
    def all_at_once(machines: Sequence[Machine]) -> float:
        start = time.perf_counter()
        for running in [machine.spawn("-p", "Go.") for machine in machines]:
            assert "Done." in running.wait(timeout=LONG_TIMEOUT).expect().stdout
        return time.perf_counter() - start

    with ExitStack() as stack:
        machines = [stack.enter_context(bench_machine()) for _ in range(commands)]
        for machine in machines:
            machine.provider.rounds(*map(EXAMPLE.read, write_notes(machine, rounds)), "Done.")
        apart, shared = all_at_once(machines), all_at_once(machines[:1] * commands)
    what = f"{commands} commands of {rounds} rounds at once, on one journal"
    return Row(what, shared, apart, "a journal each", "s", max_ratio=1.5)


def soak(rounds: int) -> Iterator[Row]:
    tenth = rounds // 10
    weights: list[tuple[float, float]] = []

    def weighing(step: Step) -> Step:
        def answer(request: Request) -> Step:
            assert NOTE_LINE in request.text, "the notes are not being read"
            weights.append(megabytes(machine))
            return step

        return answer

    with bench_machine(_BUILTIN, warm=True) as machine:
        calls: list[Call] = [*map(_BUILTIN.read, write_notes(machine, rounds))]
        machine.configure(limits={"model_calls_per_turn": 2 * rounds, "context_tokens": 50_000})
        steps = *calls[:tenth], weighing(calls[tenth]), *calls[tenth + 1 :], weighing("Done.")
        machine.provider.script(*steps)
        machine.run("-p", "Go.", timeout=LONG_TIMEOUT).expect()
        times = round_times(machine.provider)
        stored = sum(path.stat().st_size for path in machine.agents_home.glob("journal.db*"))

    when, early = f"after {rounds:,} rounds", f"after {tenth:,}"
    for whose, before, after in zip(("command", "warm process"), *weights, strict=True):
        yield Row(f"Soak: memory of the {whose} {when}", after, before, early, "MB", 1.2)
    first, last = statistics.median(times[:tenth]), statistics.median(times[-tenth:])
    yield Row(f"Soak: a round of the last {tenth}", last, first, f"the first {tenth}", "ms", 1.2)
    said = sum(len(call.text) + len(NOTE) for call in calls)
    yield Row(f"Soak: the journal {when}", stored / 1e6, said / 1e6, "calls and results", "MB")


def _command(machine: Machine, expected: str, *words: str) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        running = machine.spawn(*words)
        # Waiting with a timeout polls, which would blur these milliseconds.
        running.process.wait()
        taken = (time.perf_counter() - start) * 1000
        assert expected in running.wait().expect().stdout, f"no {expected!r} from {words}"
        return taken

    return measure
