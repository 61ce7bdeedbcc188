"""One connection to one MCP server, from its handshake to its end."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, cast

import httpx2
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types import CallToolResult, RequestParamsMeta
from mcp_types import Tool as ListedTool

from dex_agents_cli_core.config.model import McpServer
from dex_agents_cli_core.connectors.failures import NoAnswer, NotSent, ServerError, ServerFailure
from dex_agents_cli_core.connectors.transports import ErrorLog, TurnedAway, new_client
from dex_agents_cli_core.tasks import cancel
from dex_agents_cli_core.text import one_line

START_SECONDS = 60
LIST_SECONDS = 10
MOST_TOOLS = 5_000

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, server: McpServer, changed: Callable[[], None]) -> None:
        self.server = server
        self.calls = 0
        """How many are in flight."""
        self.errors = ErrorLog(server.name)
        self._changed = changed
        self._ended = asyncio.Event()
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        # The library's client must be entered and left by one task.
        self._task = asyncio.create_task(self._hold())

    @property
    def is_over(self) -> bool:
        return self._ended.is_set()

    async def list_tools(self) -> list[ListedTool]:
        is_running = self._client.done()
        async with _limit(START_SECONDS):
            client = await asyncio.shield(self._client)
        tools: list[ListedTool] = []
        cursor = None
        async with _limit(LIST_SECONDS if is_running else START_SECONDS):
            while len(tools) <= MOST_TOOLS:
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    return tools
        raise NotSent(f"it lists more than {MOST_TOOLS:,} tools")

    async def call(
        self,
        name: str,
        arguments: dict[str, Any],
        meta: dict[str, Any] | None,
        report: Callable[[str], None],
    ) -> CallToolResult:
        seconds = self.server.timeout_seconds

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            if is_waiting and not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)
                report(message or f"{progress:g}" + (f" of {total:g}" if total else ""))

        self.calls += 1
        is_waiting = True
        try:
            async with _limit(seconds) as deadline:
                return await self._client.result().call_tool(
                    name,
                    arguments,
                    progress_callback=on_progress,
                    meta=cast(RequestParamsMeta | None, meta),
                )
        finally:
            is_waiting = False
            self.calls -= 1

    async def aclose(self) -> None:
        self._ended.set()
        if not self._client.done():
            await cancel([self._task])
        await asyncio.wait([self._task])

    async def _hold(self) -> None:
        try:
            try:
                await self._hold_client(modern=False)
            except Exception as error:
                if self._client.done() or not isinstance(_failure(error), ServerError):
                    raise
                # The handshake comes first because some older servers hang on the newer probe.
                self._ended.clear()
                await self._hold_client(modern=True)
        except Exception as error:
            log.warning("%s: the connection failed", self.server.name, exc_info=error)
            if not self._client.done():
                self._client.set_exception(error)
        finally:
            self._ended.set()

    async def _hold_client(self, *, modern: bool) -> None:
        ended = self._ended
        async with new_client(
            self.server, self.errors, modern=modern, changed=self._changed, ended=ended.set
        ) as client:
            self._client.set_result(client)
            await ended.wait()


@asynccontextmanager
async def _limit(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """Bounds a request, and turns whatever it raises into a ServerFailure."""
    try:
        async with asyncio.timeout(seconds) as deadline:
            yield deadline
    except TimeoutError as error:
        raise NoAnswer(f"it gave no answer in {seconds:g} s") from error
    except Exception as error:
        raise _failure(error) from error


def _failure(error: BaseException) -> ServerFailure:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, SessionNotFoundError):
        return NotSent("it has restarted")
    if isinstance(error, ConnectionClosedError):
        cause = error.__cause__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return NotSent(f"no connection: {one_line(str(cause), 200) or 'timed out'}")
        if isinstance(cause, TurnedAway):
            return NotSent(f"it answered {cause}")
        if type(cause) is httpx2.RequestError:
            return NoAnswer(f"it answered {cause}")
        return NoAnswer("it closed the connection")
    if isinstance(error, MCPError) and error.error.message.startswith("Failed to parse"):
        return NoAnswer("its answer is not valid MCP")
    if isinstance(error, MCPError):
        return ServerError(error.error.code, error.error.message, error.error.data)
    return NoAnswer(one_line(str(error), 300) or type(error).__name__)
