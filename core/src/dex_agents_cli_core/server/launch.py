"""What a server of ours is started with, and how it is started. There is one for each journal."""

import errno
import hashlib
import os
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.server.daemon import Daemon
from dex_agents_cli_core.tasks import in_background

LOOPBACK = "127.0.0.1"


class Install(msgspec.Struct, frozen=True):
    folder: str
    digest: str
    changed: float

    def supersedes(self, other: "Install") -> bool:
        """Only the later of two installs does, so they never take turns to replace each other."""
        is_newer = self.digest != other.digest and self.changed > other.changed
        return is_newer or not os.path.isdir(other.folder)


class Launch(msgspec.Struct, frozen=True, kw_only=True):
    """Also the server's record on disk. It holds no secret."""

    pid: int = 0
    web_url: str
    public_url: str | None = None
    journal: str
    media_store: str
    media_endpoint: str | None
    dexcli_url: str | None = None
    is_managed: bool = True
    """False if a person chose its address or runs it in the foreground: it is never replaced."""
    install: Install


@cache
def this_install() -> Install:
    core = Path(__file__).parents[1]
    files = sorted(
        file
        for part in ("server", "session", "config")
        for file in (core / part).rglob("*.*")
        if file.suffix in (".py", ".js", ".css", ".html")
    )
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    return Install(str(core), digest, max(file.stat().st_mtime for file in files))


def daemon_for(config: Config) -> Daemon:
    if config.server == "auto":
        return Daemon("server")
    return Daemon(f"server-{hashlib.sha256(config.server.encode()).hexdigest()[:12]}")


def running(daemon: Daemon) -> Launch | None:
    """None also if a live server's record is missing or unreadable."""
    if daemon.is_alive:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(daemon.record_file.read_bytes(), type=Launch)
    return None


def port_from(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not (text.isascii() and text.isdigit() and len(text) <= 5 and 0 < int(text) < 65536):
        raise UsageError(f"{variable} must be a port, from 1 to 65535.")
    return int(text)


def web_port() -> int:
    return port_from("DEX_AGENTS_WEB_PORT", 8802)


def listen(host: str, port: int, fix: str = "") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise port_taken(port, fix) from error
        raise CommandError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error


def port_taken(port: int, fix: str) -> CommandError:
    return CommandError(f"Another program is using port {port}. Stop it, or {fix}.")


async def launch_on(listener: socket.socket, config: Config) -> Launch:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return Launch(
        web_url=f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}",
        journal=config.server,
        media_store=config.media_store,
        media_endpoint=config.media_endpoint,
        install=await in_background(this_install),
    )


async def start(daemon: Daemon, launch: Launch, listener: socket.socket) -> Launch:
    """The port is listening before the process starts, so a client just waits for its answer."""
    life = daemon.claim()
    assert life is not None
    with life:
        descriptors = [listener.fileno(), life.fileno()]
        argv = [sys.executable, "-P", "-m", "dex_agents_cli_core.server.main", daemon.name]
        argv += [msgspec.json.encode(launch).decode(), *map(str, descriptors)]
        keep = () if launch.journal == "auto" else ("PGPASSWORD",)
        launch = replace(launch, pid=daemon.spawn(argv, descriptors, keep))
        await daemon.register(life, launch.pid, launch)
    return launch
