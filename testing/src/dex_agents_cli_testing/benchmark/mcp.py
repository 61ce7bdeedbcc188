"""What an MCP server's tools add to a start and to a round."""

import statistics
import sys
from collections.abc import Iterator
from functools import partial

from dex_agents_cli_testing.benchmark.measuring import (
    Row,
    bench_machine,
    interleaved,
    round_times,
    timed,
)
from dex_agents_cli_testing.fake_mcp import FakeMcp
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Call

_BARE_LISTING = """
import asyncio, os, sys, mcp
async def main():
    async with mcp.Client(sys.argv[1], mode="legacy") as client:
        await client.list_tools()
        os._exit(0)
asyncio.run(main())
"""
_SCHEMA = {
    "type": "object",
    "$defs": {"id": {"type": ["string", "integer"], "description": "The record's id."}},
    "properties": {"id": {"$ref": "#/$defs/id"}, "tags": {"items": {"type": "string"}}},
}


def rows(quick: bool) -> Iterator[Row]:
    repeats, rounds = (2, 10) if quick else (9, 40)
    for count in (50, 500):
        with bench_machine() as machine, bench_machine() as plain, FakeMcp() as server:
            for number in range(count):
                server.tool(f"t{number}", description="Finds a record.", inputSchema=_SCHEMA)
            machine.configure(mcp_servers={"s": server.over_http})
            bare = partial(machine.run, "-c", _BARE_LISTING, server.url, command=sys.executable)
            ours, without, listing = interleaved(
                timed(partial(_turn, machine)),
                timed(partial(_turn, plain)),
                timed(bare),
                repeats=repeats,
            )
            what = f"What {count} MCP tools add to a one-reply run"
            yield Row(what, ours - without, listing, "the mcp package listing them", max_ratio=1.5)

            local = machine.target.read(machine.file("a.txt", "a"))
            ours, baseline = interleaved(
                partial(_round, machine, Call("s__t0"), rounds),
                partial(_round, machine, local, rounds),
                repeats=repeats,
            )
            what = f"A round that calls one of {count} MCP tools"
            yield Row(what, ours, baseline, "one that reads a file", max_excess=10)


def _turn(machine: Machine, *calls: Call) -> None:
    machine.provider.requests.clear()
    machine.provider.script(*calls, "Done.")
    machine.ask("Go.", "--permissions", "bypass")


def _round(machine: Machine, call: Call, rounds: int) -> float:
    _turn(machine, *[call] * rounds)
    return statistics.median(round_times(machine.provider))
