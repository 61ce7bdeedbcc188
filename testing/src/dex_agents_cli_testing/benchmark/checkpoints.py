"""What undo's checkpoints add to a turn, beside the same turn with --no-persist, which has none."""

import itertools
from collections.abc import Callable, Iterator

from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, interleaved
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Call


def rows(quick: bool) -> Iterator[Row]:
    for files in (5_000,) if quick else (5_000, 50_000):
        with bench_machine(warm=True) as machine:
            yield from _rows_for(machine, files)


def _rows_for(machine: Machine, files: int) -> Iterator[Row]:
    for n in range(files):
        machine.file(f"src/{n // 2500}/{n // 25}/file{n}.py", f"value = {n}\n" * 40)
    target, numbers = machine.target, itertools.count()
    turns: list[tuple[str, Callable[[], Call], float]] = [
        ("only reads", lambda: target.read("src/0/0/file0.py"), 10),
        ("writes a file", lambda: target.write("notes", str(next(numbers))), 200),
        ("runs a command", lambda: target.shell("echo more >> src/0/0/file1.py"), 200),
    ]
    bare, first = (_turn(machine, turns[2][1], *flags)() for flags in (["--no-persist"], []))
    yield Row(f"The first command ever in {files:,} files", first, bare, "no checkpoint")
    for what, call, most in turns:
        measures = _turn(machine, call), _turn(machine, call, "--no-persist")
        ours, bare = interleaved(*measures, repeats=9, warm_ups=2)
        title = f"A turn that {what}, {files:,} files"
        yield Row(title, ours, bare, "no checkpoint", max_excess=most)


def _turn(machine: Machine, call: Callable[[], Call], *flags: str) -> Callable[[], float]:
    def measure() -> float:
        machine.provider.script(call(), "done")
        return float(machine.ask("go", "--permissions", "bypass", *flags)["durationMs"])

    return measure
