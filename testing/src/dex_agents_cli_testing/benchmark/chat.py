"""How soon the chat echoes a key, and what a huge paste, answer or session costs it."""

import asyncio
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any

import pexpect

from dex_agents_cli_core.messages import Assistant, Text
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
from dex_agents_cli_core.session.session import draft
from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, interleaved
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Reply
from dex_agents_cli_testing.targets import ONE_PER_HARNESS
from dex_agents_cli_testing.waiting import PATIENCE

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
    repeats = 2 if quick else 11
    for target in ONE_PER_HARNESS:
        with bench_machine(target, warm=True) as machine:
            if shutil.which(target.command, path=machine.env["PATH"]):
                ours, bare = interleaved(
                    partial(_to_echo, machine, target.command),
                    partial(_to_echo, machine, *_BARE),
                    repeats=repeats,
                )
                yield Row(f"Echoing prompt, {target.command}", ours, bare, _BARE_NAME, max_ratio=2)
    with bench_machine() as machine:
        yield from _pastes(machine, repeats)
        yield from _answers(machine, repeats)
        yield from _resumes(machine, repeats, (1_000, 10_000) if quick else (10_000, 100_000))


@contextmanager
def _terminal(machine: Machine, *argv: str) -> Iterator[Any]:
    """A bare pseudo-terminal: an emulator's own work would drown what is measured."""
    command = shutil.which(argv[0], path=machine.env["PATH"]) or argv[0]
    environment: Any = machine.env | {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
    child: Any = pexpect.spawn(
        command, list(argv[1:]), PATIENCE, 65536, cwd=str(machine.home), env=environment
    )
    child.delaybeforesend = child.delayafterread = None
    try:
        child.expect_exact("›".encode())
        yield child
    finally:
        child.close(force=True)


def _since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def _to_echo(machine: Machine, *argv: str) -> float:
    start = time.perf_counter()
    with _terminal(machine, *argv) as child:
        child.send("§".encode())
        child.expect_exact("§".encode())
        return _since(start)


def _pastes(machine: Machine, repeats: int) -> Iterator[Row]:
    def paste(size: int, *argv: str) -> float:
        data = b"\x1b[200~" + (b"x" * 49 + b"\r") * (size // 50) + "\x1b[201~§".encode()
        with _terminal(machine, *argv) as child:
            start = time.perf_counter()
            while data:
                data = data[os.write(child.child_fd, data) :]
            child.expect_exact("§".encode())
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
        with _terminal(machine, machine.target.command) as child:
            child.send("first\r")
            child.expect_exact("¶".encode())
            start = time.perf_counter()
            child.send("second\r")
            # Only a printed line ends this way; a previewed one does not.
            child.expect_exact("§\x1b[0m\r".encode())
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
    def recap(session_id: str) -> float:
        start = time.perf_counter()
        with _terminal(machine, machine.target.command, "--resume", session_id) as child:
            child.expect_exact("§".encode())
            return _since(start)

    def read(session_id: str) -> float:
        start = time.perf_counter()
        machine.run("--resume", session_id).expect()
        return _since(start)

    for size in sizes:
        machine.provider.script("Hello.")
        session_id = machine.ask("Hello")["sessionId"]
        asyncio.run(_lengthen(machine, session_id, size))
        ours, baseline = interleaved(
            partial(recap, session_id), partial(read, session_id), repeats=repeats
        )
        yield Row(f"Recap of {size:,} events", ours, baseline, "resuming with no terminal")


async def _lengthen(machine: Machine, session_id: str, size: int) -> None:
    async with aclosing(SqliteJournal(machine.agents_home)) as journal:
        last = len(await journal.read(session_id))
        events: list[e.Event] = []
        for seq in range(last + 1, size, 4):
            reply = e.Reply(Assistant((Text("An answer. §"),)))
            events += [e.UserMessage("Go on."), e.TurnStarted(seq), reply, e.TurnEnded("completed")]
        await journal.append(session_id, list(map(draft, events)), last)
