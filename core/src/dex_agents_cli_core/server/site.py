"""What the routes of one running server share."""

import asyncio

from starlette.requests import Request

from dex_agents_cli_core.server.access import Access
from dex_agents_cli_core.server.launch import Launch
from dex_agents_cli_core.server.lazy_connectors import LazyConnectors
from dex_agents_cli_core.server.pasted_keys import Fingerprint
from dex_agents_cli_core.session.journal.base import Journal


class Site:
    def __init__(self, launch: Launch, journal: Journal) -> None:
        self.launch, self.journal = launch, journal
        self.access = Access(launch)
        self.connectors = LazyConnectors()
        self.fingerprints: set[Fingerprint] = set()
        self.closing = asyncio.Event()

    async def aclose(self) -> None:
        await self.connectors.aclose()


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
