"""What a huge paste, answer or session costs the chat.

It runs in a pseudo-terminal with no emulator. Figures are medians of runs that take turns.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from dex_agents_cli_testing.benchmark.bare_terminal import BareTerminal
from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, interleaved
from dex_agents_cli_testing.benchmark.seeding import Seeder
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Reply

_BARE = (sys.executable, "-c", "import prompt_toolkit; prompt_toolkit.prompt('› ')")
_BARE_NAME = "a bare prompt-toolkit prompt"
_SECTION = """## A heading

A paragraph with **bold** text and `code`, long enough that it has to wrap on any usual terminal.

- one item
- another item

```python
def total(items):
    return sum(item.price for item in items)  # no tax
```

| name | size |
|---|--:|
| a | 1 |

"""
_ANSWERS: dict[str, Callable[[int], str]] = {
    "mixed Markdown": lambda size: _SECTION * (size // len(_SECTION)),
    "one code block": lambda size: "```python\n" + "total = add(1, 2)  # a sum\n" * (size // 27),
}


def rows(quick: bool) -> Iterator[Row]:
    repeats = 1 if quick else 3
    with bench_machine() as machine:
        yield from _pastes(machine, repeats)
        yield from _answers(machine, repeats)
        yield from _resumes(machine, repeats, (1_000, 10_000) if quick else (10_000, 100_000))


@contextmanager
def _terminal(machine: Machine, *argv: str) -> Iterator[BareTerminal]:
    with BareTerminal(machine, *argv) as terminal:
        terminal.wait_for("›")
        yield terminal


def _since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def _pastes(machine: Machine, repeats: int) -> Iterator[Row]:
    def paste(size: int, *argv: str) -> float:
        data = "\x1b[200~" + ("x" * 49 + "\r") * (size // 50) + "\x1b[201~§"
        with _terminal(machine, *argv) as terminal:
            start = time.perf_counter()
            terminal.type(data)
            terminal.wait_for("§")
            return _since(start)

    for size in (100_000, 1_000_000):
        ours, bare = interleaved(
            partial(paste, size, machine.target.command),
            partial(paste, size, *_BARE),
            repeats=repeats,
        )
        yield Row(f"Paste {size // 1000:,} kB, then echo a key", ours, bare, _BARE_NAME)


def _answers(machine: Machine, repeats: int) -> Iterator[Row]:
    def per_kilobyte(text: str) -> float:
        machine.provider.script("Warm.¶", Reply(text + "\n§", chunk_size=20))
        with _terminal(machine, machine.target.command) as terminal:
            terminal.type("first\r")
            terminal.wait_for("¶")
            start = time.perf_counter()
            terminal.type("second\r")
            # Only a printed line ends this way; a previewed one does not.
            terminal.wait_for("§\x1b[0m\r")
            return _since(start) / (len(text) / 1000)

    for name, make in _ANSWERS.items():
        large, small = interleaved(
            partial(per_kilobyte, make(100_000)),
            partial(per_kilobyte, make(10_000)),
            repeats=repeats,
        )
        what = f"Stream a 100 kB answer, {name}"
        yield Row(what, large, small, "a 10 kB answer", "ms per kB", max_ratio=1.5)


def _resumes(machine: Machine, repeats: int, sizes: tuple[int, int]) -> Iterator[Row]:
    def recap(session_id: str, last_answer: str) -> float:
        with BareTerminal(machine, machine.target.command, "--resume", session_id) as terminal:
            start = time.perf_counter()
            terminal.wait_for(last_answer)
            return _since(start)

    seeder = Seeder(machine)
    short = partial(recap, "short", seeder.session("short", 8))
    longs = [partial(recap, f"s{size}", seeder.session(f"s{size}", size)) for size in sizes]
    baseline, *times = interleaved(short, *longs, repeats=repeats)
    for size, ours in zip(sizes, times, strict=True):
        yield Row(f"Resume to the recap of {size:,} events", ours, baseline, "8 events")
