"""Opens an MCP client over HTTP or stdio. Importing this imports `mcp`, which is slow."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import msgspec
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ToolListChangedNotification

from dex_agents_cli_core.config.model import McpServer
from dex_agents_cli_core.config.urls import is_loopback
from dex_agents_cli_core.masking import tool_environment
from dex_agents_cli_core.ties import Tie

LARGEST_EVENT = 64_000_000
LOGGED_BYTES_A_MINUTE = 64_000

_TOOL_FIELDS: dict[str, type] = {
    **dict.fromkeys(("name", "title", "description"), str),
    **dict.fromkeys(("inputSchema", "annotations", "_meta"), dict),
}

log = logging.getLogger(__name__)


class TurnedAway(httpx2.RequestError):
    """An HTTP status which says that the request was not carried out."""


def new_client(
    server: McpServer,
    errors: "ErrorLog",
    *,
    modern: bool,
    changed: Callable[[], None],
    ended: Callable[[], None],
) -> Client:
    async def on_message(message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            changed()

    return Client(
        _over_http(server.url, server) if server.url else _over_stdio(server, errors, ended),
        mode="auto" if modern else "legacy",
        message_handler=on_message,
        middleware=[_forgive_listings],
        validate_tool_results=False,
        cache=None,
    )


async def _forgive_listings(message: Any, call_next: Any) -> Any:
    """The library would refuse a whole listing over one tool's loose entry."""
    result = await call_next(message)
    if message.method == "tools/list":
        entries = (_only(entry, _TOOL_FIELDS) for entry in result["tools"])
        result["tools"] = [_well_formed(tool) for tool in entries if "name" in tool]
    return result


def _well_formed(tool: dict[str, Any]) -> dict[str, Any]:
    schema = tool.get("inputSchema", {})
    try:
        msgspec.convert(schema.get("properties", {}), dict[str, dict[str, Any] | bool])
        msgspec.convert(schema.get("required", []), list[str])
        msgspec.convert(schema.get("$schema", ""), str)
    except msgspec.ValidationError:
        schema = {"allOf": [schema]}  # The same rule, where only our own check looks at it.
    hints = _only(tool.get("annotations"), {"readOnlyHint": bool, "idempotentHint": bool})
    return tool | {"inputSchema": schema | {"type": "object"}, "annotations": hints}


def _only(value: object, kinds: dict[str, type]) -> dict[str, Any]:
    fields = value if isinstance(value, dict) else {}
    return {key: fields[key] for key, kind in kinds.items() if isinstance(fields.get(key), kind)}


@asynccontextmanager
async def _over_http(url: str, server: McpServer) -> AsyncIterator[Any]:
    """The library follows a redirect only within the URL's origin, so headers stay there."""
    async with (
        httpx2.AsyncClient(
            headers=server.headers,
            timeout=httpx2.Timeout(None, connect=10),
            trust_env=not is_loopback(url),
            event_hooks={"response": [_check_status]},
        ) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=LARGEST_EVENT, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _check_status(response: httpx2.Response) -> None:
    """The library reports these without their status, as if the server had failed midway."""
    status = f"HTTP {response.status_code} {response.reason_phrase}".strip()
    if response.status_code in (401, 403, 413, 429):
        raise TurnedAway(status)
    if response.status_code in (502, 503, 504):
        raise httpx2.RequestError(status)


@asynccontextmanager
async def _over_stdio(
    server: McpServer, errors: "ErrorLog", ended: Callable[[], None]
) -> AsyncIterator[Any]:
    assert server.command
    environment = tool_environment() | server.env
    is_path = os.sep in server.command
    command = os.path.join(server.folder or "", server.command) if is_path else server.command
    if not shutil.which(command, path=environment.get("PATH")):
        raise FileNotFoundError(f"there is no program {server.command}")
    async with Tie() as tie, _pipe_to(errors) as stderr:
        program, *arguments = tie.wrap([server.command, *server.args])
        parameters = StdioServerParameters(
            command=program, args=arguments, env=environment, cwd=server.folder
        )
        async with stdio_client(parameters, stderr) as (incoming, outgoing):
            forward, forwarded = anyio.create_memory_object_stream[Any]()

            async def relay() -> None:
                """Notices an exit at once, so that the next call is not sent to a dead pipe."""
                with forward, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    async for message in incoming:
                        await forward.send(message)
                ended()

            async with anyio.create_task_group() as relaying:
                relaying.start_soon(relay)
                yield forwarded, outgoing
                relaying.cancel_scope.cancel()


@asynccontextmanager
async def _pipe_to(errors: "ErrorLog") -> AsyncIterator[Any]:
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as source, open(writing, "w") as sink:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(lambda: errors, source)
        try:
            yield sink
        finally:
            transport.close()


class ErrorLog(asyncio.Protocol):
    """Always drains the pipe, so the server never blocks on it, and logs only so much."""

    def __init__(self, name: str) -> None:
        self.last_line = ""
        self._name = name
        self._line = b""
        self._minute_ends = 0.0
        self._allowance = 0

    def data_received(self, data: bytes) -> None:
        if time.monotonic() > self._minute_ends:
            self._minute_ends, self._allowance = time.monotonic() + 60, LOGGED_BYTES_A_MINUTE
        if self._allowance <= 0:
            return
        # Whole lines only, so that no secret is cut in two before it is masked.
        lines, _, self._line = (self._line + data[: self._allowance]).rpartition(b"\n")
        self._write(lines)
        self._allowance -= len(data)
        if self._allowance <= 0:
            self._line = b""
            log.warning("%s: too much on stderr; the rest of this minute is dropped", self._name)

    def connection_lost(self, exc: Exception | None) -> None:
        self._write(self._line)

    def _write(self, lines: bytes) -> None:
        if text := lines.decode(errors="replace").strip():
            log.info("%s stderr: %s", self._name, text)
            self.last_line = text.rpartition("\n")[2]
