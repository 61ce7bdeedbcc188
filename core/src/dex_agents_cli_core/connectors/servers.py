"""All the servers of a configuration, and which of their tools a turn is offered."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from dex_agents_cli_core.config.model import Config, ConnectorGrant, McpServer
from dex_agents_cli_core.connectors.catalog import Catalog
from dex_agents_cli_core.connectors.enabling import is_enabled, unmet_entries
from dex_agents_cli_core.connectors.failures import NotSent
from dex_agents_cli_core.connectors.tools import ConnectorTool, McpTool, RemoteTool
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.text import one_line

if TYPE_CHECKING:
    from dex_agents_cli_core.server.bootstrap import Server

CONNECTORS_POLL_SECONDS = 5
MCP_POLL_SECONDS = 300
ATTEMPTS_WHILE_STARTING = 4
NO_AUTO_SERVER = "Connector tools are off, since dex.server is set. Set connectors.mcp to a URL."


class Servers:
    def __init__(self, config: Config, warn: Callable[[str], None], interactive: bool) -> None:
        self.config = config
        self.connectors: Catalog | None = None
        self.mcp_servers: list[Catalog] = []
        self.local_server: Server | None = None
        """The one that `connectors.mcp: auto` led to."""
        self._show, self._interactive = warn, interactive
        self._shown: set[str] = set()
        self._hinting: asyncio.Task[None] | None = None
        self._offer_key: object = None
        self._offer: Sequence[RemoteTool] = ()

    @property
    def catalogs(self) -> list[Catalog]:
        return [*([self.connectors] if self.connectors else []), *self.mcp_servers]

    @property
    def page_url(self) -> str | None:
        if self.config.connectors_mcp != "auto":
            return urljoin(self.config.connectors_mcp, "/v1/connectors")
        return self.local_server.connectors_url if self.local_server else None

    def start_mcp_servers(self) -> None:
        for server in self.config.mcp_servers:
            catalog = Catalog(
                f"the MCP server {server.name}",
                partial(_at, server),
                partial(McpTool, server=server),
                self._warn,
                MCP_POLL_SECONDS,
            )
            catalog.link.expect_change()
            self.mcp_servers.append(catalog)

    def expect_connectors(self) -> None:
        """Connect, or list again."""
        if self.config.connectors_mcp == "auto" and self.config.server != "auto":
            self._warn(NO_AUTO_SERVER)
            return
        self._connectors().link.expect_change()
        self._start_hinting()

    async def require_connectors(self) -> None:
        link = self._connectors().link
        for attempt in range(1, ATTEMPTS_WHILE_STARTING + 1):
            try:
                await link.refresh()
                break
            except NotSent as error:
                if "HTTP 503" not in str(error) or attempt == ATTEMPTS_WHILE_STARTING:
                    raise CommandError(
                        f"The Connectors server at {self.config.connectors_mcp} does not answer "
                        f"({error}). Start it, or change connectors.mcp."
                    ) from error
                await asyncio.sleep(attempt)
        self._start_hinting()

    async def tools(self, config: Config) -> Sequence[RemoteTool]:
        catalogs = self.catalogs
        for catalog in catalogs:
            await catalog.settle()
        if self._hinting and not self._hinting.done() and self._connectors().listed.is_set():
            await asyncio.wait([self._hinting], timeout=1)
        key = (config.connectors_enabled, [catalog.tools for catalog in catalogs])
        if key != self._offer_key:
            self._offer_key, self._offer = key, self._choose(catalogs, config.connectors_enabled)
        return self._offer

    async def aclose(self) -> None:
        if self._hinting:
            self._hinting.cancel()
        await asyncio.gather(*(catalog.link.aclose() for catalog in self.catalogs))

    def _choose(
        self, catalogs: list[Catalog], grants: tuple[ConnectorGrant, ...] | None
    ) -> list[RemoteTool]:
        chosen: dict[str, RemoteTool] = {}
        for catalog in catalogs:
            for tool in catalog.tools:
                if isinstance(tool, ConnectorTool) and not (
                    is_enabled(tool, self.config.connectors_enabled)
                    and (grants is None or is_enabled(tool, grants))
                ):
                    continue
                if chosen.setdefault(tool.spec.name, tool) is not tool:
                    self._warn(f"{tool.target} is left out: the name {tool.spec.name} is taken.")
        return list(chosen.values())

    def _connectors(self) -> Catalog:
        if self.connectors is None:
            self.connectors = Catalog(
                "the Connectors server",
                self._locate_connectors,
                ConnectorTool,
                self._warn,
                CONNECTORS_POLL_SECONDS,
            )
        return self.connectors

    async def _locate_connectors(self) -> McpServer:
        if self.config.connectors_mcp != "auto":
            return McpServer("connectors", self.config.connectors_mcp)
        from dex_agents_cli_core.server.bootstrap import ensure_server

        server = self.local_server = await ensure_server(self.config)
        return McpServer("connectors", server.mcp_url, server.mcp_headers)

    def _start_hinting(self) -> None:
        if self._hinting is None and self.config.connectors_enabled:
            self._hinting = asyncio.create_task(self._hint())

    async def _hint(self) -> None:
        """Once, after the first listing."""
        catalog = self._connectors()
        await catalog.listed.wait()
        if not (unmet := unmet_entries(self.config, catalog.tools)):
            return
        page, server = self.page_url, self.local_server
        if self._interactive and page:
            from dex_agents_cli_core.server.bootstrap import open_in_browser

            # A link that signs in stays out of logs, which is where a headless run's hints go.
            link = await server.connectors_link() if server else None
            if not open_in_browser(link or page):
                page = link or page
        self._warn(f"There is no Connector tool for {', '.join(unmet)}. Authorize it at {page}")

    def _warn(self, text: str) -> None:
        if text not in self._shown:
            self._shown.add(text)
            self._show(one_line(mask(text), 500))


async def _at(server: McpServer) -> McpServer:
    return server
