"""Claude Code's only way to the provider: a loopback port that passes one request per step.

Left alone, Claude Code repeats requests, adds to the history and rewrites it, and goes on after its
parent has died. It never learns the key or the provider's address.
"""

import asyncio
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass

import h11
import httpx2
from msgspec import Raw, json

from dex_agents_claude_sdk_cli.history import Json
from dex_agents_cli_core.harness import ModelError, provider_client

_PROVIDER = "https://api.anthropic.com"
_NOT_PASSED_ON = (b"host", b"connection", b"content-length", b"accept-encoding", b"x-api-key")
_READ_BYTES = 2**20
_ENDING_BYTES = 4096


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.http = h11.Connection(h11.SERVER)
        self._reader, self._writer = reader, writer

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self._reader.read(_READ_BYTES))
        return event

    def send(self, *events: h11.Event) -> None:
        if not self._writer.is_closing():
            self._writer.write(b"".join(self.http.send(event) or b"" for event in events))


@dataclass
class Request:
    head: h11.Request
    fields: dict[str, Raw]
    connection: _Connection
    answered: asyncio.Event

    async def relay(self, messages: list[Json]) -> None:
        """Send it with these messages in place of Claude Code's, and stream the answer back."""
        base = os.environ.get("ANTHROPIC_BASE_URL", "").strip() or _PROVIDER
        headers = [(name, value) for name, value in self.head.headers if name not in _NOT_PASSED_ON]
        client = provider_client(httpx2)
        request = client.build_request(
            "POST",
            base.rstrip("/") + self.head.target.decode(),
            headers=[*headers, *_credentials()],
            content=json.encode(self.fields | {"messages": messages}),
        )
        response = await client.send(request, stream=True)
        response.raise_for_status()
        kind = ("content-type", response.headers.get("content-type", "text/event-stream"))
        self.connection.send(h11.Response(status_code=200, headers=[kind]))
        ending = b"\n"
        try:
            async for data in response.aiter_bytes():
                self.connection.send(h11.Data(data))
                ending = (ending + data)[-_ENDING_BYTES:]
        finally:
            self.connection.send(h11.EndOfMessage())
            self.answered.set()
        # Claude Code would go on to the calls of a reply that was cut short.
        if error := ending.partition(b"\nevent: error")[2]:
            raise ModelError.from_response(200, error.decode(errors="replace"))
        if b'"message_stop"' not in ending:
            raise ModelError.cut_off()


def _credentials() -> list[tuple[str, str]]:
    key = os.environ.get("ANTHROPIC_API_KEY", "").strip()
    token = os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
    return [("x-api-key", key)] * bool(key) + [("authorization", f"Bearer {token}")] * bool(token)


class Gate:
    def __init__(self) -> None:
        self.has_refused = False
        """Claude Code asked out of turn, so it is no longer where the conversation is."""
        self._password = secrets.token_hex(16)
        self._expected: asyncio.Future[Request] | None = None
        self._serving: set[asyncio.Task[None]] = set()

    async def open(self) -> dict[str, str]:
        """Returns the variables that lead Claude Code here."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=_READ_BYTES)
        port = self._server.sockets[0].getsockname()[1]
        return {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}",
            "ANTHROPIC_API_KEY": self._password,
        }

    def prepare(self) -> None:
        """Load the certificates, which takes a while."""
        provider_client(httpx2)

    def expect(self) -> asyncio.Future[Request]:
        self._expected = asyncio.get_running_loop().create_future()
        return self._expected

    def close(self) -> None:
        self._server.close()
        for task in self._serving:
            task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(_Connection(reader, writer)))
        self._serving.add(task)
        task.add_done_callback(self._serving.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, connection: _Connection) -> None:
        with suppress(OSError, h11.ProtocolError):
            while request := await self._admit(connection):
                await request.answered.wait()
                connection.http.start_next_cycle()
            headers = [("content-length", "0"), ("connection", "close")]
            connection.send(h11.Response(status_code=400, headers=headers), h11.EndOfMessage())

    async def _admit(self, connection: _Connection) -> Request | None:
        """The next request, if it is the one that a step expects."""
        head = await connection.receive()
        if not isinstance(head, h11.Request) or not self._is_model_request(head):
            return None
        body = bytearray()
        while isinstance(piece := await connection.receive(), h11.Data):
            body += piece.data
        fields = json.decode(body, type=dict[str, Raw])
        if not self._expected or self._expected.done() or "stream" not in fields:
            self.has_refused = True
            return None
        request = Request(head, fields, connection, asyncio.Event())
        self._expected.set_result(request)
        return request

    def _is_model_request(self, head: h11.Request) -> bool:
        password = dict(head.headers).get(b"x-api-key", b"")
        is_ours = secrets.compare_digest(password, self._password.encode())
        return is_ours and head.target.partition(b"?")[0] == b"/v1/messages"
