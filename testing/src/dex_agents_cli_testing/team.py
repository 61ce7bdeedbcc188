"""Machines that share a workspace and a journal, for tests and benchmarks of workers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.base import Journal
from dex_agents_cli_core.session.journal.postgres import open_postgres
from dex_agents_cli_core.session.session import draft
from dex_agents_cli_core.workers.presence import serving
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.processes import Running
from dex_agents_cli_testing.services import query
from dex_agents_cli_testing.waiting import PATIENCE, wait_until

T = TypeVar("T")


def start_worker(machine: Machine, *arguments: str) -> Running:
    worker = machine.spawn("worker", *arguments)
    worker.wait_for("Ready")
    return worker


class Team:
    def __init__(self, first: Machine, address: str, temporal: str | None = None) -> None:
        self.address, self.workspace = address, first.workspace
        dex = {"server": address, "environment": address.rpartition("/")[2]}
        self._dex = dex | {"temporal": temporal} if temporal else dex
        self.join(first)

    def join(self, machine: Machine) -> Machine:
        machine.configure(dex=self._dex, workspace=str(self.workspace))
        return machine

    def submit(self, prompts: Mapping[str, str], mode: e.Mode = "bypass") -> None:
        """What `--detach` does, for many session ids at once. A worker must be running."""

        async def send(journal: Journal) -> None:
            [origin] = await serving(journal)
            started = draft(e.SessionStarted(origin))
            await asyncio.gather(
                *(
                    journal.append(session, [started, draft(e.UserMessage(text, mode=mode))], 0)
                    for session, text in prompts.items()
                )
            )

        self.with_journal(send)

    def with_journal(self, use: Callable[[Journal], Awaitable[T]]) -> T:
        async def run() -> T:
            async with aclosing(await open_postgres(self.address)) as journal:
                return await use(journal)

        return asyncio.run(run())

    def count(self, event_type: str) -> int:
        statement = "SELECT count(*) FROM dex_events WHERE type = %s"
        return int(query(self.address, statement, event_type)[0][0])

    def wait_for(self, event_type: str, count: int, timeout: float = PATIENCE) -> None:
        def failure() -> str:
            return f"{count} of {event_type}, and saw {self.count(event_type)}"

        wait_until(lambda: self.count(event_type) >= count, failure, timeout)

    def entries(self) -> dict[str, list[Any]]:
        """Every session's journal, as JSON objects."""
        statement = "SELECT session, json_agg(body::json ORDER BY seq) FROM dex_events GROUP BY 1"
        return dict(query(self.address, statement))
