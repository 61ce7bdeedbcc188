"""The warm process. Each connection is one conversation with a harness of its own."""

import asyncio
import gc
import logging
import os
import socket
import sys
import time
from contextlib import aclosing, suppress

from dex_agents_cli_core.diagnostics import start_logging
from dex_agents_cli_core.masking import protect
from dex_agents_cli_core.messages import Delta, Message, ToolSpec
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.hosting import load_harness, priced_step
from dex_agents_cli_core.models.seam import Harness, StepSettings
from dex_agents_cli_core.models.warm import protocol
from dex_agents_cli_core.tasks import first_of

IDLE_SECONDS = 900
CHECK_SECONDS = 2

log = logging.getLogger("dex_agents_cli_core.models.warm")


class WarmServer:
    def __init__(self, factory: str) -> None:
        self._factory = factory
        self._connections = 0
        self._idle_since = time.monotonic()

    async def serve(self, listener: socket.socket) -> None:
        """Until it has been idle for long, or its socket is deleted and its last user gone."""
        path = listener.getsockname()
        own = _file_id(path)
        idle_limit = float(os.environ.get("DEX_AGENTS_WARM_SECONDS", IDLE_SECONDS))
        await asyncio.start_unix_server(self._converse, sock=listener, limit=protocol.LONGEST_LINE)
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if self._connections:
                continue
            if own is None or _file_id(path) != own:
                return
            if time.monotonic() - self._idle_since > idle_limit:
                os.unlink(path)
                return

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections += 1
        try:
            async with aclosing(self._new_harness()) as harness:
                writer.write(protocol.line(protocol.Ready(list(harness.native_tools()))))
                requests: asyncio.Queue[protocol.StepRequest] = asyncio.Queue()
                await first_of(_read(reader, requests), _answer(harness, requests, writer))
        except Exception as error:
            if not isinstance(error, ModelError):
                log.exception("The harness failed")
                error = ModelError("request", str(error))
            writer.write(protocol.line(protocol.Failed(error.kind, str(error), error.retry_after)))
        finally:
            writer.close()
            self._connections -= 1
            self._idle_since = time.monotonic()

    def _new_harness(self) -> Harness:
        if gc.isenabled():
            return load_harness(self._factory)
        # The first one imports the framework, whose objects the collector need never visit.
        try:
            return load_harness(self._factory)
        finally:
            gc.freeze()
            # Python's usual pace: frameworks leave cycles behind in every step.
            gc.set_threshold(700, 10, 10)
            gc.enable()


def _file_id(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


async def _read(
    reader: asyncio.StreamReader, requests: asyncio.Queue[protocol.StepRequest]
) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            requests.put_nowait(protocol.decode_request(await reader.readuntil()))


async def _answer(
    harness: Harness, requests: asyncio.Queue[protocol.StepRequest], writer: asyncio.StreamWriter
) -> None:
    def emit(delta: Delta) -> None:
        writer.write(protocol.line(protocol.Streamed(delta)))

    history: list[Message] = []
    tools: list[ToolSpec] = []
    settings: StepSettings | None = None
    while True:
        request = await requests.get()
        history = history[: request.kept] + request.added
        tools = tools if request.tools is None else request.tools
        settings = request.settings or settings
        assert settings is not None
        if request.settings:
            protect(request.route.key_variables)
        reply = await priced_step(harness, request.route, history, tools, settings, emit)
        writer.write(protocol.line(reply))


def main(name: str, factory: str, descriptor: str) -> None:
    gc.disable()
    protect()
    start_logging(name)
    asyncio.run(WarmServer(factory).serve(socket.socket(fileno=int(descriptor))))
    # A framework's own threads would keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
