"""Reuses or starts a real `dexcli dev`, which then supplies the Connectors."""

import asyncio
import time
from pathlib import Path
from typing import Literal

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.server.client import SERVICE, ask
from dex_agents_cli_core.server.daemon import Daemon
from dex_agents_cli_core.server.launch import LOOPBACK, listen, port_from, port_taken, web_port
from dex_agents_cli_core.tasks import in_background

OTHER_WEB_PORT = "set DEX_AGENTS_WEB_PORT to a free port"
START_SECONDS = 120
READY_SECONDS = 60

Sign = Literal["nothing", "starting", "ready", "stranger"]


def dexcli_daemon() -> Daemon:
    return Daemon("dexcli-dev", has_children=True)


async def answers() -> bool:
    return await _probe() in ("starting", "ready")


async def ensure_dexcli(workspace: Path) -> str | None:
    """Its web URL, or None if there is no dexcli to use."""
    daemon, sign = dexcli_daemon(), await _probe()
    if sign == "stranger" and not daemon.is_alive:
        raise port_taken(web_port(), OTHER_WEB_PORT)
    if sign == "nothing" and not daemon.is_alive and not await _start(daemon, workspace):
        return None
    is_ours = sign == "nothing" or daemon.is_alive
    seconds = START_SECONDS if is_ours else READY_SECONDS
    deadline = time.monotonic() + seconds
    while sign != "ready":
        await asyncio.sleep(0.1)
        sign = await _probe()
        if is_ours and sign != "ready" and not daemon.is_alive:
            raise CommandError(f"dexcli dev did not start: {daemon.last_words()}")
        if sign != "ready" and time.monotonic() > deadline:
            raise CommandError(
                f"dexcli dev at {_web_url()} was not ready within {seconds} s. "
                f"Restart it, or {OTHER_WEB_PORT}."
            )
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, _dex_port())
        writer.close()
    except OSError as error:
        raise CommandError(
            f"dexcli dev answers at {_web_url()}, but not on port {_dex_port()}. "
            "Set DEX_AGENTS_DEX_PORT to its Dex port."
        ) from error
    return _web_url()


async def _start(daemon: Daemon, workspace: Path) -> bool:
    from dex_agents_cli_core.server.dexcli_install import find_dexcli

    if (executable := await in_background(lambda: find_dexcli(workspace))) is None:
        return False
    listen(LOOPBACK, _dex_port(), "set DEX_AGENTS_DEX_PORT to a free port").close()
    flags = ["-open=false", f"-dex-port={_dex_port()}", f"-web-port={web_port()}"]
    life = daemon.claim()
    assert life is not None
    with life:
        pid = daemon.spawn([executable, "dev", *flags], [life.fileno()], ())
        record = {
            "pid": pid,
            "dex_address": f"{LOOPBACK}:{_dex_port()}",
            "web_url": _web_url(),
            "connectors_mcp_url": f"{_web_url()}/mcp",
        }
        await daemon.register(life, pid, record)
    return True


async def _probe() -> Sign:
    try:
        status, body = await ask(_web_url(), "/readyz", seconds=3)
    except ConnectionRefusedError:
        return "nothing"
    except OSError:
        return "stranger"
    if body is None or body.get("service") == SERVICE:
        return "stranger"
    if status == 200 and body.get("status") == "ready" and "definitionRevision" in body:
        return "ready"
    return "starting" if status == 503 else "stranger"


def _web_url() -> str:
    return f"http://{LOOPBACK}:{web_port()}"


def _dex_port() -> int:
    return port_from("DEX_AGENTS_DEX_PORT", 8801)
