"""Finds or starts the warm process, and asks it for steps."""

import asyncio
import fcntl
import hashlib
import os
import re
import socket
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from dex_agents_cli_core.messages import Assistant, Message, ToolSpec
from dex_agents_cli_core.models.conversion import shared_prefix
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.seam import Emit, HarnessSpec, Route, StepSettings
from dex_agents_cli_core.models.warm import protocol
from dex_agents_cli_core.paths import private_folder

LONGEST_SOCKET_PATH = 103

# Variables that differ from one terminal or run to the next, and that no provider client reads.
# Any other difference gets a process of its own, so one account's settings never serve another's.
_INCIDENTAL = re.compile(
    r"_|(OLD)?PWD|SHLVL|LINES|COLUMNS|(NO_)?COLOR.*|LS_?COLORS|PS\d|STY|WINDOW.*|DISPLAY|GPG_TTY"
    r"|(TERM|TMUX|ZELLIJ|SSH_|XDG_SESSION|ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|VSCODE"
    r"|GNOME_TERMINAL|WT_|STARSHIP|ATUIN|DIRENV|AGENT_CALL_).*|SECURITYSESSIONID|LC_TERMINAL.*"
)


def _provider_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _INCIDENTAL.fullmatch(name)}


@cache
def socket_path(spec: HarnessSpec) -> Path | None:
    """Named after this install and environment. None if the path is too long for a socket."""
    package = sys.modules.get(spec.factory.partition(".")[0])
    core = Path(__file__).parents[2]
    sources = [*getattr(package, "__path__", ()), core, core / "models", core / "wire"]
    # An install changes its folder's time; an edit in a checkout changes only the file's.
    changed = [os.stat(folder).st_mtime_ns for folder in sys.path[1:] if os.path.isdir(folder)]
    for folder in sources:
        changed += sorted(f.stat().st_mtime_ns for f in os.scandir(folder) if f.is_file())
    identity = repr(
        (sys.executable, spec.factory, changed, sorted(_provider_environment().items()))
    )
    path = private_folder("warm") / hashlib.sha256(identity.encode()).hexdigest()[:20]
    return path if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH else None


def connect(spec: HarnessSpec, path: Path) -> socket.socket:
    """Never waits for the process: the socket is listening before it starts."""
    connection = socket.socket(socket.AF_UNIX)
    folder = os.open(private_folder("warm"), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if connection.connect_ex(str(path)) != 0:
            connection.close()
            connection = socket.socket(socket.AF_UNIX)
            path.unlink(missing_ok=True)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(path))
                path.chmod(0o600)
                listener.listen(socket.SOMAXCONN)
                connection.connect(str(path))
                _start(spec, listener)
    finally:
        os.close(folder)
    return connection


def _start(spec: HarnessSpec, listener: socket.socket) -> None:
    module = "dex_agents_cli_core.models.warm.server"
    subprocess.Popen(
        [sys.executable, "-P", "-m", module, spec.name, spec.factory, str(listener.fileno())],
        env=_provider_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
        start_new_session=True,
    )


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
        while isinstance(response := await self._receive(reader), protocol.Streamed):
            emit(response.delta)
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
