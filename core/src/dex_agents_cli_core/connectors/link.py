"""Keeps one MCP server connected and its list of tools current."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dex_agents_cli_core.config.model import McpServer
from dex_agents_cli_core.connectors.failures import NoAnswer, NotSent, ServerFailure
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.tasks import cancel, import_in_turn, in_background
from dex_agents_cli_core.text import one_line

if TYPE_CHECKING:
    from mcp_types import CallToolResult
    from mcp_types import Tool as ListedTool

    from dex_agents_cli_core.connectors.connection import Connection

PATIENCE_SECONDS = 15
"""How long a turn waits for a listing, before it goes on with the tools that it has."""
PAUSES = (0, 0, 2, 5, 15, 30)
"""Seconds until the next attempt to connect, by the number of failures in a row."""

log = logging.getLogger(__name__)


class Link:
    def __init__(
        self,
        locate: Callable[[], Awaitable[McpServer]],
        listed: Callable[[list["ListedTool"]], None],
        unreachable: Callable[[str], None],
        poll_seconds: float,
    ) -> None:
        self.problem = ""
        """Why the last attempt to list the tools failed, if it did."""
        self._locate, self._listed, self._unreachable = locate, listed, unreachable
        self._poll_seconds = poll_seconds
        self._connection: Connection | None = None
        self._lock = asyncio.Lock()
        self._listing_began = float("-inf")
        self._failures = 0
        self._retry_at = 0.0
        self._awaited: asyncio.Task[None] | None = None
        self._awaited_until = 0.0
        self._tasks: set[asyncio.Task[None]] = set()
        self._spawn(self._poll())

    def expect_change(self) -> None:
        """List again, and have `settle` wait for it."""
        self._awaited = self._spawn(self._try_refresh())
        self._awaited_until = time.monotonic() + PATIENCE_SECONDS

    async def settle(self, *, patient: bool = False) -> bool:
        """Waits only for a first listing or an announced change. False if that is overdue."""
        if self._awaited and not self._awaited.done():
            left = None if patient else max(0, self._awaited_until - time.monotonic())
            return bool((await asyncio.wait([self._awaited], timeout=left))[0])
        if self.problem and not self._lock.locked() and time.monotonic() > self._retry_at:
            self._spawn(self._try_refresh())
        return True

    async def refresh(self) -> None:
        """Ends with a listing that began after this call. Raises NotSent."""
        asked = time.monotonic()
        async with self._lock:
            if self._listing_began > asked and not self.problem:
                return
            if time.monotonic() < self._retry_at:
                raise NotSent(self.problem)
            began = time.monotonic()
            try:
                tools = await self._list()
            except (ServerFailure, CommandError) as error:
                self.problem = one_line(mask(str(error)), 350).rstrip(".")
                self._retry_at = time.monotonic() + PAUSES[min(self._failures, len(PAUSES) - 1)]
                self._failures += 1
                raise NotSent(self.problem) from error
            self.problem, self._failures, self._listing_began = "", 0, began
            self._listed(tools)

    async def call(
        self,
        name: str,
        arguments: dict[str, Any],
        meta: dict[str, Any] | None,
        report: Callable[[str], None],
        check: Callable[[], None],
    ) -> "CallToolResult":
        """Sends the call at most once. `check` sees the listing of the connection that gets it."""

        async def send() -> "CallToolResult":
            check()
            if self._connection is None:
                raise NotSent(self.problem)
            return await self._connection.call(name, arguments, meta, report)

        if self._lock.locked() or self._connection is None or self._connection.is_over:
            await self.refresh()
        try:
            try:
                return await send()
            except NotSent:
                await self.refresh()
                return await send()
        except NoAnswer:
            # This replaces a server that has died or hangs, and keeps one that was only slow.
            self._spawn(self._try_refresh())
            raise

    async def aclose(self) -> None:
        await cancel(self._tasks)
        if self._connection:
            await self._connection.aclose()

    async def _list(self) -> list["ListedTool"]:
        if self._connection and not self._connection.is_over:
            try:
                return await self._connection.list_tools()
            except NoAnswer:
                if self._connection.calls:  # Some servers do one thing at a time.
                    raise
            except ServerFailure as error:
                log.info("%s: connecting again, since %s", self._connection.server.name, error)
        await self._disconnect()
        # The server starts while the library loads, and neither holds up the prompt.
        module = "dex_agents_cli_core.connectors.connection"
        loading = in_background(lambda: import_in_turn(module))
        server = await self._locate()
        connection: Connection = (await loading).Connection(server, self.expect_change)
        self._connection = connection
        try:
            return await connection.list_tools()
        except ServerFailure as error:
            await self._disconnect()
            said = one_line(mask(connection.errors.last_line), 200)
            raise NotSent(f"{error}, after it said: {said}" if said else str(error)) from error

    async def _disconnect(self) -> None:
        if self._connection:
            await self._connection.aclose()
            self._connection = None

    async def _try_refresh(self) -> None:
        try:
            await self.refresh()
        except NotSent as error:
            self._unreachable(str(error))

    async def _poll(self) -> None:
        """For servers that announce no changes. It never starts a server that has stopped."""
        while True:
            await asyncio.sleep(self._poll_seconds)
            connection = self._connection
            if connection and not (connection.is_over or connection.calls or self._lock.locked()):
                async with self._lock:
                    with suppress(ServerFailure):
                        self._listed(await connection.list_tools())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
