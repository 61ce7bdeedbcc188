"""A background process with a record, a log, and a lock that it holds for as long as it lives.

The lock tells a live record from a stale one, so a reused process id is never signalled.
"""

import asyncio
import fcntl
import os
import signal
import subprocess
import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import BinaryIO

import msgspec

from dex_agents_cli_core.config.writing import write_atomically
from dex_agents_cli_core.diagnostics import log_file
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import protect, tool_environment
from dex_agents_cli_core.paths import agents_home, private_folder
from dex_agents_cli_core.tasks import in_background
from dex_agents_cli_core.text import one_line

TURN_SECONDS = 600
STOP_SECONDS = 15


class Daemon:
    def __init__(self, name: str, *, has_children: bool = False) -> None:
        self.name = name
        self.lock_file = private_folder("server-locks") / name
        # Children inherit the lock, and can outlive the process whose id it holds.
        self._signal = os.killpg if has_children else os.kill
        self.log = log_file(name)
        self.record_file = agents_home() / f"{name}.json"

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Racing commands take turns to look at, start or stop the process."""
        deadline = time.monotonic() + TURN_SECONDS
        while not (lock := _try_lock(f"{self.name}.turn")):
            if time.monotonic() > deadline:
                raise CommandError(f"Another command is stuck starting {self.name}. End it.")
            await asyncio.sleep(0.02)
        with lock:
            yield

    def claim(self) -> BinaryIO | None:
        """The lock of life, or None if the process holds it."""
        return _try_lock(self.name)

    @property
    def is_alive(self) -> bool:
        if lock := self.claim():
            lock.close()
        return lock is None

    @property
    def pid(self) -> int | None:
        """Kept in the lock itself, so that deleting the record strands no process."""
        with suppress(OSError, ValueError):
            return int(self.lock_file.read_text())
        return None

    async def register(self, life: BinaryIO, pid: int, record: object) -> None:
        life.truncate(0)
        life.write(b"%d" % pid)
        content = msgspec.json.encode(record) + b"\n"
        await in_background(lambda: write_atomically(self.record_file, content))

    def spawn(self, argv: Sequence[str], descriptors: Sequence[int], keep: Sequence[str]) -> int:
        """The process gets none of our secrets but the variables in `keep`."""
        protect()
        kept = {name: os.environ[name] for name in keep if name in os.environ}
        with open(self.log, "ab", opener=_open_private) as log:
            process = subprocess.Popen(
                argv,
                env=tool_environment() | kept,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=descriptors,
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()
        return process.pid

    def last_words(self) -> str:
        """The end of its log, which names the cause of a failed start, and where the rest is."""
        lines = self.log.read_text(errors="replace").strip().splitlines() or ["it said nothing"]
        return f"{one_line(lines[-1], 400)} (log: {self.log})"

    async def stop(self) -> bool:
        """False if it was not running."""
        was_alive, pid = self.is_alive, self.pid
        for number in (signal.SIGTERM, signal.SIGKILL):
            if pid and self.is_alive:
                with suppress(ProcessLookupError):
                    self._signal(pid, number)
                    self._signal(pid, signal.SIGCONT)
                deadline = time.monotonic() + STOP_SECONDS
                while self.is_alive and time.monotonic() < deadline:
                    await asyncio.sleep(0.02)
        if self.is_alive:
            raise CommandError(f"Process {pid} ({self.name}) or a child of it would not stop.")
        self.record_file.unlink(missing_ok=True)
        return was_alive


def _try_lock(name: str) -> BinaryIO | None:
    path = private_folder("server-locks") / name
    lock = open(path, "ab", buffering=0, opener=_open_private)  # noqa: SIM115
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
