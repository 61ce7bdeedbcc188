"""A loopback proxy that makes every connection of the web tools, and so holds the address rule.

It looks a name up once and connects to the addresses that it checked, so a second DNS answer
changes nothing.
"""

import asyncio
import secrets
from base64 import b64encode
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Self

import httpx

from dex_agents_cli_core.tasks import cancel, first_of
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.web_addresses import Route, Target, find_route, parse_url

CONNECT_SECONDS = 15
NEXT_ADDRESS_SECONDS = 0.25
LONGEST_HEAD = 256 * 1024
MOST_FAILURES = 100
USER = "dex"
HOP_HEADERS = (b"connection:", b"keep-alive:", b"proxy-connection:", b"proxy-authorization:")
CHALLENGE = (
    b"HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=dex\r\n"
    b"Content-Length: 0\r\nConnection: close\r\n\r\n"
)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class NotCleared(ToolError):
    """The target needs an approval that it does not have."""


class Gate:
    def __init__(self, cleared: Iterable[Target] = ()) -> None:
        self.cleared = set(cleared)
        self.failures: dict[Target, ToolError] = {}
        """Why connections were not made. The client only sees them close."""
        self.password = secrets.token_hex(16)
        self._connections: dict[asyncio.Task[None], Target | None] = {}

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=LONGEST_HEAD)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await cancel(self._connections)

    def revoke(self) -> None:
        """Forget every approval, and cut the connections that rest on one."""
        for task, target in self._connections.items():
            if target in self.cleared:
                task.cancel()
        self.cleared.clear()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections[task] = None
        task.add_done_callback(self._connections.pop)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError, ToolError):
            request, *headers = await _read_head(reader)
            expected = _authorization(USER, self.password)
            if not any(secrets.compare_digest(header, expected) for header in headers):
                writer.write(CHALLENGE)
                return
            method, place, _ = request.decode().split(" ")
            is_tunnel = method == "CONNECT"
            scheme, _, rest = (f"https://{place}" if is_tunnel else place).partition("://")
            authority, _, path = rest.partition("/")
            route, (far_reader, far_writer) = await self._open(parse_url(f"{scheme}://{authority}"))
            with closing(far_writer):
                if is_tunnel:
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    line = f"{method} {place if route.proxy else '/' + path} HTTP/1.1".encode()
                    far_writer.write(_last_head([line, *headers], *_proxy_login(route)))
                answer = _copy if is_tunnel else _copy_response
                await first_of(answer(far_reader, writer), _copy(reader, far_writer))

    async def _open(self, origin: httpx.URL) -> tuple[Route, Streams]:
        target = Target.of(origin)
        if task := asyncio.current_task():
            self._connections[task] = target
        try:
            route = await find_route(target, origin.scheme)
            if route.concern and target not in self.cleared:
                raise NotCleared(route.concern)
            streams = await _connect(target, route, tunnel=origin.scheme == "https")
        except ToolError as error:
            self.failures[target] = error
            if len(self.failures) > MOST_FAILURES:
                del self.failures[next(iter(self.failures))]
            raise
        self.failures.pop(target, None)
        return route, streams


async def _connect(target: Target, route: Route, tunnel: bool) -> Streams:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            if not route.proxy:
                return await _connect_directly(target, route)
            streams = await asyncio.open_connection(
                *Target.of(route.proxy), ssl=route.proxy.scheme == "https", limit=LONGEST_HEAD
            )
            if tunnel:
                await _ask_for_tunnel(target, route, *streams)
            return streams
    except (OSError, EOFError, asyncio.LimitOverrunError) as error:
        place = f"the proxy {Target.of(route.proxy)}" if route.proxy else target
        raise ToolError(f"Could not connect to {place}: {str(error) or 'no answer'}.") from error


async def _connect_directly(target: Target, route: Route) -> Streams:
    """Race the addresses, so that a dead IPv6 route costs a moment and not the timeout."""

    async def attempt(position: int) -> Streams:
        if position:
            await asyncio.wait([attempts[position - 1]], timeout=position * NEXT_ADDRESS_SECONDS)
        address = str(route.addresses[position])
        return await asyncio.open_connection(address, target.port, limit=LONGEST_HEAD)

    attempts = [asyncio.create_task(attempt(position)) for position in range(len(route.addresses))]
    winner = None
    try:
        for finished in asyncio.as_completed(attempts):
            with suppress(OSError):
                return (winner := await finished)
        return attempts[0].result()
    finally:
        await cancel(attempts)
        for task in attempts:
            if not task.cancelled() and not task.exception() and task.result() is not winner:
                task.result()[1].close()


async def _ask_for_tunnel(
    target: Target, route: Route, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}".encode()
    try:
        writer.write(b"\r\n".join([request, *_proxy_login(route), b"\r\n"]))
        status = (await _read_head(reader))[0].partition(b" ")[2][:100].decode("latin-1")
        if not status.startswith("2"):
            raise ToolError(f"The proxy refused to connect to {target}: {status}.")
    except BaseException:
        writer.close()
        raise


def _proxy_login(route: Route) -> list[bytes]:
    proxy = route.proxy
    return [_authorization(proxy.username, proxy.password)] if proxy and proxy.userinfo else []


def _authorization(user: str, password: str) -> bytes:
    return b"Proxy-Authorization: Basic " + b64encode(f"{user}:{password}".encode())


async def _read_head(reader: asyncio.StreamReader) -> list[bytes]:
    lines, size = [], 0
    while line := (await reader.readuntil(b"\n")).rstrip(b"\r\n"):
        if (size := size + len(line)) > LONGEST_HEAD:
            raise asyncio.LimitOverrunError("the headers are too long", size)
        lines.append(line)
    if not lines:
        raise EOFError
    return lines


def _last_head(lines: list[bytes], *more: bytes) -> bytes:
    """A client that kept the connection would send another host's request down it."""
    kept = [line for line in lines if not line.lower().startswith(HOP_HEADERS)]
    return b"\r\n".join([*kept, *more, b"Connection: close", b"\r\n"])


async def _copy_response(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    head = await _read_head(reader)
    while head[0].partition(b" ")[2].lstrip().startswith(b"1"):  # Such as 103 Early Hints.
        head = await _read_head(reader)
    writer.write(_last_head(head))
    await _copy(reader, writer)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
