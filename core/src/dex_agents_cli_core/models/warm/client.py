"""Asks the warm process for steps."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from dex_agents_cli_core.messages import Assistant, Message, ToolSpec
from dex_agents_cli_core.models.conversion import shared_prefix
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.seam import Emit, HarnessSpec, Route, StepSettings
from dex_agents_cli_core.models.warm import protocol
from dex_agents_cli_core.models.warm.launch import connect


class WarmConnection:
    """Closing it cancels the step under way, so a killed command leaves no request running."""

    def __init__(self, spec: HarnessSpec, path: Path) -> None:
        self._spec, self._path = spec, path
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._connecting = asyncio.Lock()
        self._native_tools: Sequence[ToolSpec] | None = None
        self._history: Sequence[Message] = ()
        self._tools: list[ToolSpec] | None = None
        self._settings: StepSettings | None = None

    async def native_tools(self) -> Sequence[ToolSpec]:
        while self._native_tools is None:
            await self._connected()
        return self._native_tools

    async def step(
        self,
        route: Route,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        emit: Emit,
    ) -> Assistant:
        if self._streams and self._streams[0].at_eof():
            self.close()
        reader, writer = await self._connected()
        kept, tools = shared_prefix(self._history, history), list(tools)
        request = protocol.StepRequest(
            route,
            kept,
            list(history[kept:]),
            None if tools == self._tools else tools,
            None if settings == self._settings else settings,
        )
        self._history, self._tools, self._settings = history, tools, settings
        writer.write(protocol.line(request))
        try:
            while isinstance(response := await self._receive(reader), protocol.Streamed):
                emit(response.delta)
        except Exception:
            # The rest of this reply must not answer the next request.
            self.close()
            raise
        assert isinstance(response, Assistant)
        return response

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams, self._history, self._tools, self._settings = None, (), None, None

    async def _connected(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        async with self._connecting:
            if self._streams is None:
                self._streams = await asyncio.open_unix_connection(
                    sock=connect(self._spec, self._path), limit=protocol.LONGEST_LINE
                )
                ready = await self._receive(self._streams[0])
                assert isinstance(ready, protocol.Ready)
                self._native_tools = ready.native_tools
            return self._streams

    async def _receive(self, reader: asyncio.StreamReader) -> protocol.Response:
        try:
            response: protocol.Response = protocol.decode_response(await reader.readuntil())
        except (asyncio.IncompleteReadError, ConnectionError) as error:
            self.close()
            raise ModelError("transient", "the model process ended") from error
        except asyncio.CancelledError:
            self.close()
            raise
        if isinstance(response, protocol.Failed):
            self.close()
            raise ModelError(response.kind, response.message, response.retry_after)
        return response
