"""Long sessions and long lists of them, which a machine's command takes for its own."""

import asyncio
from contextlib import aclosing

from dex_agents_cli_core.session.events import Event
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.page import finished_turns, seed

_EVENTS_PER_TURN = 7


class Seeder:
    """Runs one real turn, and starts each session as that one started."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        machine.provider.script("Hello.")
        self._start = asyncio.run(self._first_event(machine.ask("Hello.")["sessionId"]))

    def session(self, session_id: str, events: int) -> str:
        """Returns words that only its last answer has."""
        turns = -(-(events - 1) // _EVENTS_PER_TURN)
        seed(self._machine, {session_id: self._events(turns)})
        return f"Answer {turns - 1}."

    def sessions(self, count: int) -> None:
        seed(self._machine, dict.fromkeys((f"s{n}" for n in range(count)), self._events(1)))

    def _events(self, turns: int) -> list[Event]:
        return [self._start, *finished_turns(turns)[1:]]

    async def _first_event(self, session_id: str) -> Event:
        async with aclosing(SqliteJournal(self._machine.agents_home)) as journal:
            return (await journal.read(session_id))[0].event
