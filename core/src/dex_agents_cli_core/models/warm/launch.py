"""Finds or starts the warm process. Light enough to run before the rest of the core loads."""

import fcntl
import hashlib
import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from dex_agents_cli_core.models.seam import HarnessSpec
from dex_agents_cli_core.paths import private_folder

LONGEST_SOCKET_PATH = 103
MOST_PROCESSES = 6

# Variables that differ from one terminal or run to the next, and that no provider client reads.
# Any other difference gets a process of its own, so one account's settings never serve another's.
_INCIDENTAL = (
    r"_|(OLD)?PWD|SHLVL|LINES|COLUMNS|(NO_)?COLOR.*|LS_?COLORS|PS\d|STY|WINDOW.*|DISPLAY|GPG_TTY"
    r"|(TERM|TMUX|ZELLIJ|SSH_|XDG_SESSION|ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|VSCODE"
    r"|GNOME_TERMINAL|WT_|STARSHIP|ATUIN|DIRENV|AGENT_CALL_).*|SECURITYSESSIONID|LC_TERMINAL.*"
)
_NAMES_A_FILE = ("_FILE", "_CREDENTIALS", "_BUNDLE", "_CERT_DIR", "_CERTIFICATE")


@cache
def socket_path(spec: HarnessSpec) -> Path | None:
    """Named after this install and environment. None if there is to be no warm process."""
    if spec.keeps_process or os.environ.get("DEX_AGENTS_WARM") == "0":
        return None
    package = sys.modules.get(spec.factory.partition(".")[0])
    core = Path(__file__).parents[2]
    sources = [*getattr(package, "__path__", ()), core, core / "models", core / "wire"]
    # An install changes its folder's time; an edit in a checkout changes only the file's.
    changed = [os.stat(folder).st_mtime_ns for folder in sys.path[1:] if os.path.isdir(folder)]
    for folder in sources:
        changed += sorted(f.stat().st_mtime_ns for f in os.scandir(folder) if f.is_file())
    identity = ascii((sys.executable, spec.factory, changed, sorted(_environment().items())))
    path = private_folder("warm") / hashlib.sha256(identity.encode()).hexdigest()[:20]
    return path if len(os.fsencode(path)) <= LONGEST_SOCKET_PATH else None


def start_early(spec: HarnessSpec) -> None:
    """Let the framework load while the command does. A later `connect` reports any failure."""
    with suppress(OSError):
        if (path := socket_path(spec)) and not path.exists():
            connect(spec, path).close()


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
            _retire_least_used(path.parent)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(path))
                path.chmod(0o600)
                listener.listen(socket.SOMAXCONN)
                connection.connect(str(path))
                _start(spec, listener)
        with suppress(FileNotFoundError):
            os.utime(path)
    finally:
        os.close(folder)
    return connection


def _retire_least_used(folder: Path) -> None:
    """A script that sets a new variable on each run must not fill the memory with processes.

    One whose socket is gone exits as soon as nobody is connected.
    """
    with suppress(FileNotFoundError):
        newest_first = sorted(folder.iterdir(), key=os.path.getmtime, reverse=True)
        for path in newest_first[MOST_PROCESSES - 1 :]:
            path.unlink()


def _environment() -> dict[str, str]:
    """The process serves many folders, so relative paths are settled here."""
    is_incidental = re.compile(_INCIDENTAL).fullmatch
    return {
        name: os.path.abspath(value)
        if name.endswith(_NAMES_A_FILE) and os.path.exists(value)
        else value
        for name, value in os.environ.items()
        if not is_incidental(name)
    }


def _start(spec: HarnessSpec, listener: socket.socket) -> None:
    module = "dex_agents_cli_core.models.warm.server"
    subprocess.Popen(
        [sys.executable, "-P", "-m", module, spec.name, spec.factory, str(listener.fileno())],
        env=_environment(),
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
        start_new_session=True,
    )
