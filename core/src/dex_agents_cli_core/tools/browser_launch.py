"""Finds Chromium and starts it behind the gate, so that nothing of it outlasts us."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from playwright.async_api import Browser, BrowserContext, BrowserType, Error, async_playwright

from dex_agents_cli_core.masking import tool_environment
from dex_agents_cli_core.processes import run_process
from dex_agents_cli_core.text import clip
from dex_agents_cli_core.ties import Tie
from dex_agents_cli_core.tools.base import CallContext, ToolError

SYSTEM_BROWSERS = (
    *("google-chrome", "google-chrome-stable", "chromium", "chromium-browser"),
    "/opt/google/chrome/chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
INSTALL = (sys.executable, "-P", "-m", "playwright", "install", "--no-shell", "chromium")
INSTALL_SECONDS = 600
LAUNCH_SECONDS = 60
KEPT_VARIABLES = ("HOME", "PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "FONTCONFIG_PATH")
# These close the ways around the proxy: Chromium's own look-ups, QUIC and WebRTC over UDP.
SWITCHES = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    # Autofill reports each form to Google. Chromium never connects to port 1, and a second
    # --disable-features would replace Playwright's.
    "--autofill-server-url=http://127.0.0.1:1/",
)
# The pipe closes when we die. It repeats because Chromium may still write for a moment.
SWEEP_SCRIPT = 'read -r _; for _ in 1 2 3; do sleep 1; rm -rf "$0"; done'


def installed_chromium(playwrights_own: str) -> str | None:
    return next(filter(None, map(shutil.which, (playwrights_own, *SYSTEM_BROWSERS))), None)


async def find_chromium(playwrights_own: str, context: CallContext) -> str:
    if found := installed_chromium(playwrights_own):
        return found
    context.report("No Chrome or Chromium is installed. Downloading Playwright's, once.\n")
    output = bytearray()
    await run_process(
        INSTALL,
        env=tool_environment(),
        on_stdout=output.extend,
        on_stderr=output.extend,
        timeout=INSTALL_SECONDS,
    )
    if found := installed_chromium(playwrights_own):
        return found
    raise ToolError(
        "There is no Chrome or Chromium here, and the download failed. The user can install "
        f"either one.\n{clip(output.decode(errors='replace'), 1000)}"
    )


@asynccontextmanager
async def running_chromium(proxy: str, context: CallContext) -> AsyncIterator[Browser]:
    """Its own profile lacks the proxy's password, so its background requests go nowhere."""
    with _scratch_folder() as folder:
        async with async_playwright() as playwright, Tie() as tie:
            program = await find_chromium(playwright.chromium.executable_path, context)
            profile = await _launch(playwright.chromium, program, proxy, folder, tie)
            assert profile.browser
            try:
                yield profile.browser
            finally:
                with suppress(Error, TimeoutError):
                    await asyncio.wait_for(profile.close(), 5)


async def _launch(
    chromium: BrowserType, program: str, proxy: str, folder: Path, tie: Tie
) -> BrowserContext:
    environment: dict[str, str | float | bool] = {
        **{name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ},
        **dict.fromkeys(("TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), str(folder)),
        "XDG_DATA_HOME": str(folder),
        **tie.environment,
    }

    async def start(sandbox: bool) -> BrowserContext:
        return await chromium.launch_persistent_context(
            folder / "profile",
            artifacts_dir=folder / "artifacts",
            executable_path=program,
            args=SWITCHES,
            env=environment,
            proxy={"server": proxy, "bypass": "<-loopback>"},
            chromium_sandbox=sandbox,
            handle_sigint=False,
            timeout=LAUNCH_SECONDS * 1000,
        )

    # Chromium's sandbox starts neither as root nor where user namespaces are forbidden.
    if os.geteuid():
        try:
            return await start(sandbox=True)
        except Error as error:
            if "sandbox" not in error.message.lower():
                raise
    return await start(sandbox=False)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    # Not TMPDIR: Chromium keeps a socket here, and a socket's path must be short.
    folder = tempfile.mkdtemp(prefix="dex-browser-", dir="/tmp")
    with subprocess.Popen(
        ["/bin/sh", "-c", SWEEP_SCRIPT, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
    ) as sweeper:
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            sweeper.kill()
