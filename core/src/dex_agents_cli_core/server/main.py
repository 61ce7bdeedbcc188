"""The server's process."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path

import msgspec
import uvicorn

from dex_agents_cli_core.diagnostics import start_logging
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import mask, protect
from dex_agents_cli_core.paths import agents_home
from dex_agents_cli_core.server.app import build_app
from dex_agents_cli_core.server.daemon import Daemon
from dex_agents_cli_core.server.launch import Launch
from dex_agents_cli_core.server.site import Site
from dex_agents_cli_core.session.journal.opening import open_journal

DRAIN_SECONDS = 10
WATCH_SECONDS = 1

log = logging.getLogger("dex_agents_cli_core.server")


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


async def serve(daemon: Daemon, launch: Launch, listener: socket.socket) -> None:
    """Until TERM or INT. Requests under way, such as a Connector's write, get time to finish."""
    async with (
        aclosing(await open_journal(launch.journal)) as journal,
        aclosing(Site(launch, journal)) as site,
    ):
        options = uvicorn.Config(
            build_app(site),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        server = _Uvicorn(options)
        await journal.watch(None, site.listing.notice)

        def leave() -> None:
            server.should_exit = True
            site.end_streams()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, leave)
        # asyncio turns Nagle's delay off only for sockets that it made itself.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        log.info("Serving at %s", launch.web_url)
        files = [daemon.lock_file, *([agents_home() / "journal.db"] * (launch.journal == "auto"))]
        watching = asyncio.create_task(_watch(files, leave))
        await server.serve([listener])
        watching.cancel()


async def _watch(files: list[Path], leave: Callable[[], None]) -> None:
    """With ~/.dex deleted, the server would hold the port and write to a journal nobody reads."""
    with suppress(OSError):
        inodes = [file.stat().st_ino for file in files]
        while inodes == [file.stat().st_ino for file in files]:
            await asyncio.sleep(WATCH_SECONDS)
    leave()


def _main(name: str, launch: str, listener: str, life: str) -> int:
    for descriptor in (listener, life):
        os.set_inheritable(int(descriptor), False)
    # Reading a long session makes many objects and no garbage.
    gc.freeze()
    gc.set_threshold(50_000)
    protect()
    start_logging(name)
    # Held until the exit, so that a waiting client finds the cause of a failure in the log.
    listening = socket.socket(fileno=int(listener))
    try:
        asyncio.run(serve(Daemon(name), msgspec.json.decode(launch, type=Launch), listening))
    except CommandError as error:
        print(mask(" ".join(str(error).split())), file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(_main(*sys.argv[1:]))
