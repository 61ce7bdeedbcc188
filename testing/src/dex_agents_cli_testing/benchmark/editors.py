"""How long an editor waits for the agent to start, and for a long session to load."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import aclosing
from functools import partial

from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
from dex_agents_cli_core.session.session import draft
from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, interleaved, timed
from dex_agents_cli_testing.machine import Machine

_START = ("initialize", {"protocolVersion": 1})


def rows(quick: bool) -> Iterator[Row]:
    repeats = 1 if quick else 5
    with bench_machine() as machine:
        ours, library = interleaved(
            lambda: _last_request(machine, _START),
            timed(lambda: machine.run("-c", "import acp", command=sys.executable).expect()),
            repeats=repeats,
        )
        yield Row("Start, to the first response", ours, library, "importing the protocol library")
        place = {"cwd": str(machine.workspace), "mcpServers": []}
        for size in (1_000, 10_000):
            stored = place | {"sessionId": asyncio.run(_long_session(machine, size))}
            ours, new = interleaved(
                partial(_last_request, machine, _START, ("session/load", stored)),
                partial(_last_request, machine, _START, ("session/new", place)),
                repeats=repeats,
            )
            yield Row(f"Load and replay {size:,} events", ours, new, "a new session")


def _last_request(machine: Machine, *requests: tuple[str, object]) -> float:
    """Milliseconds from the last request to its response, in a new process."""
    argv, pipe = [machine.target.command, "acp"], subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, env=machine.env, text=True) as agent:
        assert agent.stdin is not None
        assert agent.stdout is not None
        for method, params in requests:
            start = time.perf_counter()
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(request), file=agent.stdin, flush=True)
            response = next(m for m in map(json.loads, agent.stdout) if "id" in m)
            assert "result" in response, response
        return (time.perf_counter() - start) * 1000


async def _long_session(machine: Machine, size: int) -> str:
    """A real turn with one tool call, and copies of it."""
    machine.provider.script(machine.target.read(machine.file("a.txt", "A line.\n" * 50)), "Read.")
    session_id: str = machine.ask("Read a.txt.")["sessionId"]
    async with aclosing(SqliteJournal(machine.agents_home)) as journal:
        entries = await journal.read(session_id)
        call, answer = (x.event for x in entries if isinstance(x.event, e.Reply))
        result = next(x.event.result for x in entries if isinstance(x.event, e.ToolFinished))
        events: list[e.Event] = []
        for seq in range(len(entries) + 1, size, 7):
            ref = f"{seq + 2}.0"
            events += [
                e.UserMessage("Again."),
                e.TurnStarted(seq),
                call,
                e.ToolStarted(ref, "read"),
            ]
            events += [e.ToolFinished(ref, result), answer, e.TurnEnded("completed")]
        await journal.append(session_id, list(map(draft, events)), len(entries))
    return session_id
