"""The tools of one server, kept as the same objects for as long as they do not change."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from dex_agents_cli_core.config.model import McpServer
from dex_agents_cli_core.connectors.link import Link
from dex_agents_cli_core.connectors.schemas import UnusableSchema

if TYPE_CHECKING:
    from mcp_types import Tool as ListedTool

    from dex_agents_cli_core.connectors.tools import RemoteTool


class Catalog:
    def __init__(
        self,
        title: str,
        locate: Callable[[], Awaitable[McpServer]],
        build: Callable[["Catalog", "ListedTool"], "RemoteTool"],
        warn: Callable[[str], None],
        poll_seconds: float,
    ) -> None:
        self.title = title
        self.link = Link(locate, self._listed, self._unreachable, poll_seconds)
        self.tools: tuple[RemoteTool, ...] = ()
        """Replaced only when it changes."""
        self.listed = asyncio.Event()
        self._build, self._warn = build, warn
        self._by_name: dict[str, RemoteTool] = {}

    def find(self, listed_name: str) -> "RemoteTool | None":
        return self._by_name.get(listed_name)

    async def settle(self) -> None:
        if not await self.link.settle() and not self.listed.is_set():
            self._warn(f"Going on without {self.title}, which is slow to start.")

    def _listed(self, listing: list["ListedTool"]) -> None:
        known, self._by_name = self._by_name, {}
        # In order of name, so that a server's own order cannot spoil the provider's cache.
        for listed in sorted(listing, key=lambda listed: listed.name):
            tool = known.get(listed.name)
            try:
                if tool is None or tool.listed != listed:
                    tool = self._build(self, listed)
                self._by_name.setdefault(listed.name, tool)
            except UnusableSchema as error:
                self._warn(f"The tool {listed.name} of {self.title} is left out: {error}.")
        if self._by_name != known:
            self.tools = tuple(self._by_name.values())
        self.listed.set()

    def _unreachable(self, why: str) -> None:
        if not self.listed.is_set():
            self._warn(f"Going on without {self.title}: {why}.")
