"""JSON-RPC messages, one a line, as a transport for the protocol library.

The library's own works only on pipes, reads a line of any length, and can only send from a
coroutine. A session's listeners are plain functions, and their updates must keep their order.
"""

import asyncio
import json
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, BinaryIO

import msgspec
from acp import RequestError

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.tasks import in_background

LONGEST_LINE = 64_000_000
PATIENCE_SECONDS = 5
PARSE_ERROR, INVALID_REQUEST = -32700, -32600

Json = dict[str, Any]

response_sent: ContextVar[asyncio.Event] = ContextVar("response_sent")
"""Set once the request that the current task serves has been answered."""


class Channel:
    def __init__(self, source: BinaryIO, sink: BinaryIO) -> None:
        self._source, self._sink = source, sink
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._owed: set[asyncio.Event] = set()

    def post(self, message: Json) -> None:
        self._lines.put_nowait(encode_json({"jsonrpc": "2.0"} | message) + b"\n")

    async def send(self, message: Json) -> None:
        self.post(message)
        if "method" not in message:
            response_sent.get().set()
            self._owed.discard(response_sent.get())

    async def receive(self) -> Json | None:
        while True:
            try:
                if not (line := await in_background(self._read_line)):
                    break
                if line.strip():
                    return self._note(decode_message(line))
            except RequestError as error:
                self.post({"id": None, "error": error.to_error_obj()})
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                for sent in tuple(self._owed):
                    await sent.wait()
        return None

    async def write_forever(self) -> None:
        """Returns if the editor closes its end. One that reads slowly holds up no turn."""
        with suppress(OSError):
            while True:
                lines = [await self._lines.get()]
                lines += [self._lines.get_nowait() for _ in range(self._lines.qsize())]
                await self._write(b"".join(lines))
                for _ in lines:
                    self._lines.task_done()

    async def flush(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._lines.join()

    async def close(self) -> None:
        """The streams end with the process."""

    def _note(self, message: Json) -> Json:
        """The library's tasks for this message inherit the context that is set here."""
        response_sent.set(sent := asyncio.Event())
        # The end of input waits for the answer to anything but a turn.
        if "id" in message and message.get("method") not in (None, "session/prompt"):
            self._owed.add(sent)
        return message

    def _read_line(self) -> bytes:
        line = self._source.readline(LONGEST_LINE + 1)
        if len(line) <= LONGEST_LINE:
            return line
        while line and not line.endswith(b"\n"):
            line = self._source.readline(1 << 20)
        raise RequestError(INVALID_REQUEST, f"A message holds at most {LONGEST_LINE:,} bytes.")

    async def _write(self, data: bytes) -> None:
        def write() -> None:
            self._sink.write(data)
            self._sink.flush()

        await in_background(write)


class _Envelope(msgspec.Struct):
    id: int | str | None = None
    method: str | None = None
    error: Json | None = None


def decode_message(line: bytes) -> Json:
    """Raises RequestError for anything but one request, notification or response."""
    try:
        # Unlike msgspec, this takes half of a surrogate pair, as in a cut-off selection.
        message: Json = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise RequestError(PARSE_ERROR, f"This line is not JSON: {error}") from error
    try:
        envelope = msgspec.convert(message, _Envelope)
    except msgspec.ValidationError as error:
        raise RequestError(INVALID_REQUEST, f"This is not a JSON-RPC message: {error}") from error
    if envelope.method is None and not ("id" in message and message.keys() & {"result", "error"}):
        raise RequestError(INVALID_REQUEST, "This is neither a request nor a response.")
    return message
