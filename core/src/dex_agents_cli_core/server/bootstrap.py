"""Finds the server for the session page and Connectors, or starts it in the background."""

import os
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from urllib.parse import urlencode

from msgspec.structs import replace

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import protect, secret_variables
from dex_agents_cli_core.server import dexcli
from dex_agents_cli_core.server.client import NoProof, call, proven_key
from dex_agents_cli_core.server.daemon import Daemon
from dex_agents_cli_core.server.launch import (
    LOOPBACK,
    Launch,
    daemon_for,
    launch_on,
    listen,
    running,
    start,
    this_install,
    web_port,
)
from dex_agents_cli_core.server.pasted_keys import fingerprints
from dex_agents_cli_core.server.shared import is_server_url, origin_of, shared_key
from dex_agents_cli_core.server.tokens import local_token
from dex_agents_cli_core.tasks import in_background

START_SECONDS = 60
STATUS_SECONDS = 10


@dataclass(frozen=True)
class Server:
    """A server that has proved who it is. If it stops answering, call `ensure_server` again."""

    url: str
    key: str = field(repr=False)
    launch: Launch | None = None
    """None for a shared server that `dex.server` names."""
    dexcli_url: str | None = None

    @property
    def mcp_url(self) -> str | None:
        return self._of_connectors("/mcp")

    @property
    def connectors_url(self) -> str | None:
        return self._of_connectors("/v1/connectors")

    @property
    def mcp_headers(self) -> dict[str, str]:
        is_ours = self.mcp_url and not self.dexcli_url
        return {"Authorization": f"Bearer {self.key}"} if is_ours else {}

    async def page_url(self, session_id: str | None = None) -> str:
        """A link that signs one browser in, once, within ten minutes."""
        return await self._link("/" + (f"?{urlencode({'session': session_id})}" * bool(session_id)))

    async def connectors_link(self) -> str | None:
        return await self._link("/v1/connectors") if self.mcp_headers else self.connectors_url

    async def _link(self, path: str) -> str:
        code = (await call(self.url, "/api/links", self.key, {}))["code"]
        base = (self.launch and self.launch.public_url) or self.url
        return f"{base}{path}#{urlencode({'code': code})}"

    def _of_connectors(self, path: str) -> str | None:
        has_connectors = self.launch and self.launch.journal == "auto"
        return (self.dexcli_url or self.url) + path if has_connectors else None


@dataclass(frozen=True)
class ServerStatus:
    server: Server | None
    """None if it is not running, or if there is a problem."""
    problem: str | None = None
    """What would keep it from starting or being used, with the fix."""

    @property
    def text(self) -> str:
        if self.server:
            return f"The server is running at {self.server.url}."
        return self.problem or "The server is not running. It starts when it is needed."


async def ensure_server(config: Config) -> Server:
    """Raises CommandError, with the cause and the fix."""
    if is_server_url(config.server):
        return await _shared(config)
    daemon = daemon_for(config)
    try:
        async with daemon.turn():
            launch = await _reusable(daemon)
            dexcli_url = None
            if config.server == "auto" and (launch is None or launch.dexcli_url):
                dexcli_url = await dexcli.ensure_dexcli(config.workspace)
            if launch is None:
                port = web_port() if config.server == "auto" and not dexcli_url else 0
                with listen(LOOPBACK, port, dexcli.OTHER_WEB_PORT) as listener:
                    launch = replace(await launch_on(listener, config), dexcli_url=dexcli_url)
                    launch = await start(daemon, launch, listener)
    except OSError as error:
        raise CommandError(f"The server could not be started: {error}") from error
    server = await _connect(daemon, launch, dexcli_url, START_SECONDS)
    protect()
    await call(server.url, "/api/fingerprints", server.key, fingerprints())
    return server


async def server_status(config: Config) -> ServerStatus:
    """Starts nothing."""
    try:
        if is_server_url(config.server):
            return ServerStatus(await _shared(config))
        daemon = daemon_for(config)
        async with daemon.turn():
            launch = running(daemon)
            if not launch and config.server == "auto" and not await dexcli.answers():
                listen(LOOPBACK, web_port(), dexcli.OTHER_WEB_PORT).close()
        if launch:
            return ServerStatus(await _connect(daemon, launch, launch.dexcli_url, STATUS_SECONDS))
    except (CommandError, OSError) as error:
        return ServerStatus(None, str(error))
    return ServerStatus(None)


def open_in_browser(url: str) -> bool:
    """False if that is turned off or there is no desktop, so the caller prints the link."""
    has_desktop = sys.platform == "darwin" or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
    if os.environ.get("DEX_AGENTS_OPEN_BROWSER", "").strip() == "0" or not has_desktop:
        return False
    # In its own process, a browser can neither write on the chat nor hold it up.
    opener = subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", url],
        env={name: value for name, value in os.environ.items() if name not in secret_variables()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=opener.wait, daemon=True).start()
    return True


async def _shared(config: Config) -> Server:
    url = origin_of(config.server)
    return Server(url, await shared_key(url))


async def _reusable(daemon: Daemon) -> Launch | None:
    launch = running(daemon)
    install = await in_background(this_install)
    if launch and not (launch.is_managed and install.supersedes(launch.install)):
        return launch
    await daemon.stop()
    return None


async def _connect(
    daemon: Daemon, launch: Launch, dexcli_url: str | None, seconds: float
) -> Server:
    token = await in_background(local_token)
    try:
        key = await proven_key(launch.web_url, token, seconds)
    except TimeoutError as error:
        raise CommandError(
            f"The server at {launch.web_url} (process {launch.pid}) does not answer. "
            "Run server stop, then try again."
        ) from error
    except (OSError, NoProof) as error:
        raise CommandError(f"The server did not start: {daemon.last_words()}") from error
    return Server(launch.web_url, key, launch, dexcli_url)
