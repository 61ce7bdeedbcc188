"""Ties a process, and all that it starts, to our own life.

Cheap to import: asyncio and psutil load only when they are needed.
"""

import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from functools import cache
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from dex_agents_cli_core.process_tree import ProcessTree

GRACE_SECONDS = 2.0
RLIMIT_LOCKS = 10

# Each line lists the live ties. The pipe closes when we die, however we die. The groups are
# frozen at once, so that they do nothing more while Python starts.
WATCHER_SCRIPT = """
trap "" HUP INT TERM
while read -r line; do ties=$line; done
[ -n "$ties" ] || exit 0
for tie in $ties; do [ "${tie#*:}" = 0 ] || kill -s STOP -- "-${tie#*:}"; done
exec "$0" -P -m dex_agents_cli_core.process_tree $ties
"""


class _Watcher:
    """One idle shell for this whole process, which kills what we leave behind."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._disown)

    def _disown(self) -> None:
        """A forked copy of us must not hold the pipe open, or it would hide our death."""
        if self._shell and self._shell.stdin:
            self._shell.stdin.close()
        self._reset()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._leaders: dict[int, int] = {}
        self._shell: subprocess.Popen[bytes] | None = None

    def watch(self, mark: int, leader: int = 0) -> None:
        with self._lock:
            self._leaders[mark] = leader
            self._tell()

    def forget(self, mark: int) -> None:
        with self._lock:
            self._leaders.pop(mark, None)
            self._tell()

    def _tell(self) -> None:
        if self._shell is None or self._shell.poll() is not None:
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", WATCHER_SCRIPT, sys.executable],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={key: os.environ[key] for key in ("HOME", "PYTHONPATH") if key in os.environ},
                start_new_session=True,
            )
        assert self._shell.stdin
        ties = " ".join(f"{mark}:{leader}" for mark, leader in self._leaders.items())
        with suppress(BrokenPipeError):  # Killed just now. The next change starts another.
            self._shell.stdin.write(f"{ties}\n".encode())


_watcher = _Watcher()


def new_mark() -> int:
    return int.from_bytes(os.urandom(7)) + 2**56


def mark_variable(mark: int) -> str:
    return f"DEX_AGENTS_TIE_{mark}"


def mark_argv(mark: int, argv: Sequence[str]) -> list[str]:
    """Add the part of the mark that survives a cleared environment, where the OS has one."""
    prlimit = _prlimit()
    return [prlimit, f"--locks={mark}:", "--", *argv] if prlimit else list(argv)


@cache
def _prlimit() -> str | None:
    if sys.platform != "linux" or resource.getrlimit(RLIMIT_LOCKS)[1] != resource.RLIM_INFINITY:
        return None
    return shutil.which("prlimit", path=os.defpath)


async def end_tree(tree: "ProcessTree", grace: float = GRACE_SECONDS) -> None:
    """SIGTERM, then SIGKILL after `grace` seconds, or at once if this is cancelled."""
    import asyncio

    with closing(tree.ending(grace)) as pauses:
        for pause in pauses:
            await asyncio.sleep(pause)


class Tie:
    """Ends a process and all that it started: when closed, or when this process dies.

    Make the tie first, then spawn `tie.wrap(argv)`. If a library takes no argv, add
    `tie.environment` to the child's environment instead.
    """

    def __init__(self, grace: float = GRACE_SECONDS) -> None:
        self.mark = new_mark()
        self.environment = {mark_variable(self.mark): "1"}
        self._grace = grace
        self._leader: int | None = None
        self._older = _running_pids()
        _watcher.watch(self.mark)

    def wrap(self, argv: Sequence[str]) -> list[str]:
        script = f'export {mark_variable(self.mark)}=1; exec "$@"'
        return ["/bin/sh", "-c", script, "sh", *mark_argv(self.mark, argv)]

    def adopt(self, leader: int) -> None:
        """Also cover the session of `leader`, a child started with `start_new_session`."""
        self._leader = leader
        _watcher.watch(self.mark, leader)

    def close(self) -> None:
        try:
            with closing(self._tree().ending(self._grace)) as pauses:
                for pause in pauses:
                    time.sleep(pause)
        finally:
            _watcher.forget(self.mark)

    async def aclose(self) -> None:
        try:
            await end_tree(self._tree(), self._grace)
        finally:
            _watcher.forget(self.mark)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _tree(self) -> "ProcessTree":
        from dex_agents_cli_core.process_tree import ProcessTree

        return ProcessTree(self.mark, self._leader, self._older)


def _running_pids() -> Collection[int]:
    if sys.platform == "linux":
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    import psutil

    return psutil.pids()
