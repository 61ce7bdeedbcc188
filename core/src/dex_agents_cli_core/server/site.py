"""What the routes of one running server share."""

from collections.abc import Callable

from starlette.requests import Request

from dex_agents_cli_core.server.access import Access
from dex_agents_cli_core.server.launch import Launch
from dex_agents_cli_core.server.lazy_connectors import LazyConnectors
from dex_agents_cli_core.server.page.listing import Listing
from dex_agents_cli_core.server.page.viewer import Viewers
from dex_agents_cli_core.server.pasted_keys import Fingerprint
from dex_agents_cli_core.session.journal.base import Journal


class Site:
    def __init__(self, launch: Launch, journal: Journal) -> None:
        self.launch, self.journal = launch, journal
        self.access = Access(launch)
        self.connectors = LazyConnectors()
        self.fingerprints: set[Fingerprint] = set()
        self.listing, self.viewers = Listing(journal), Viewers(journal)
        self.is_closing = False
        self.on_closing: set[Callable[[], None]] = set()

    def end_streams(self) -> None:
        self.is_closing = True
        for listener in self.on_closing:
            listener()

    async def aclose(self) -> None:
        await self.viewers.aclose()
        await self.connectors.aclose()


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
