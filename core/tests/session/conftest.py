import asyncio
from contextlib import aclosing

import pytest

from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
from dex_agents_cli_core.session.session import Session


@pytest.fixture
def from_elsewhere(machine):
    """Makes a request to session `s`, as the page or another terminal would."""

    def request(make):
        async def run():
            async with aclosing(SqliteJournal(machine.agents_home)) as journal:
                return await make(await Session.open(journal, "s"))

        return asyncio.run(run())

    return request
