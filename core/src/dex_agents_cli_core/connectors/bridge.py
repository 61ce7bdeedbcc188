"""The tools of the Connectors server and of mcp_servers, shared by all of a process's sessions.

Every run imports this. The rest of the bridge loads only when there is a server to reach.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.connectors.contract import connections_stamp
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.tools.base import Tool

if TYPE_CHECKING:
    from dex_agents_cli_core.connectors.servers import Servers


class RemoteTools:
    def __init__(self, config: Config, warn: Callable[[str], None], interactive: bool) -> None:
        self._config, self._warn, self._interactive = config, warn, interactive
        self._servers: Servers | None = None
        self._stamp: tuple[int, ...] = ()

    async def start(self) -> None:
        """Servers connect in the background, but for an explicit URL, which must answer."""
        config = self._config
        if config.mcp_servers:
            self.servers.start_mcp_servers()
        if config.connectors_mcp != "auto":
            await self.servers.require_connectors()
        elif config.connectors_enabled:
            self.servers.expect_connectors()
        self._notice_connections()

    async def tools(self, config: Config) -> Sequence[Tool]:
        self._notice_connections()
        return await self._servers.tools(config) if self._servers else ()

    async def aclose(self) -> None:
        if self._servers:
            await self._servers.aclose()

    @property
    def servers(self) -> "Servers":
        if self._servers is None:
            from dex_agents_cli_core.connectors.servers import Servers

            self._servers = Servers(self._config, self._warn, self._interactive)
        return self._servers

    def _notice_connections(self) -> None:
        """Someone may authorize or remove a connection at any time."""
        if (stamp := connections_stamp()) == self._stamp:
            return
        from dex_agents_cli_core.connectors.connections import load_connections

        self._stamp, config = stamp, self._config
        with suppress(CommandError):  # The server reports a broken file.
            for connection in load_connections().values():
                connection.protect()  # In case a command prints the file.
        has_server = config.server == "auto" or config.connectors_mcp != "auto"
        if has_server and config.connectors_enabled != ():
            self.servers.expect_connectors()


@asynccontextmanager
async def remote_tools(
    config: Config, *, warn: Callable[[str], None], interactive: bool
) -> AsyncIterator[RemoteTools]:
    """Raises CommandError if an explicit connectors.mcp does not answer."""
    async with aclosing(RemoteTools(config, warn, interactive)) as source:
        await source.start()
        yield source
