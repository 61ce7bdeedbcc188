"""Child processes that never outlive their purpose, or us.

`run_process` runs one command to its end. `Tie` does the same duty for a process that a library
spawns.
"""

import asyncio
import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

if TYPE_CHECKING:
    from dex_agents_cli_core.process_tree import ProcessTree

GRACE_SECONDS = 2.0
# How long to wait for output that a process beyond our reach may still be holding open.
DRAIN_SECONDS = 1.0

Sink = Callable[[bytes], object]

# Each line lists the live ties. The pipe closes when we die, however we die. The groups are
# frozen at once, so that they do nothing more while Python starts.
WATCHER_SCRIPT = """
while read -r line; do ties=$line; done
[ -n "$ties" ] || exit 0
for tie in $ties; do [ "${tie#*:}" = 0 ] || kill -s STOP -- "-${tie#*:}"; done
exec "$0" -P "$1" $ties
"""


class _Watcher:
    """One idle shell for this whole process, which kills what we leave behind."""

    def __init__(self) -> None:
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
            sweeper = Path(__file__).with_name("process_tree.py")
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", WATCHER_SCRIPT, sys.executable, sweeper],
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
        self._shell.stdin.write(f"{ties}\n".encode())


_watcher = _Watcher()


def new_mark() -> int:
    return int.from_bytes(os.urandom(7)) + 2**56


def mark_environment(mark: int) -> dict[str, str]:
    from dex_agents_cli_core.process_tree import ProcessTree

    return {ProcessTree.variable(mark): "1"}


def mark_argv(mark: int, argv: Sequence[str]) -> list[str]:
    """Add the part of the mark that survives a cleared environment, where the OS has one."""
    prlimit = _prlimit()
    return [prlimit, f"--locks={mark}:", "--", *argv] if prlimit else list(argv)


@cache
def _prlimit() -> str | None:
    return shutil.which("prlimit", path=os.defpath)


async def end_tree(tree: "ProcessTree", grace: float = GRACE_SECONDS) -> None:
    """SIGTERM, then SIGKILL after `grace` seconds, or at once if this is cancelled."""
    if not tree.send(signal.SIGTERM):
        return
    try:
        tree.send(signal.SIGCONT)
        deadline, pause = time.monotonic() + grace, 0.001
        while tree.living() and time.monotonic() < deadline:
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.05)
    finally:
        tree.kill()


class Tie:
    """Ends a process and all that it started: on `aclose`, or when this process dies.

    Spawn `tie.wrap(argv)`. If the library takes no argv, give it `tie.environment` instead.
    """

    def __init__(self, grace: float = GRACE_SECONDS) -> None:
        import psutil

        self.mark = new_mark()
        self.environment = mark_environment(self.mark)
        self._grace = grace
        self._leader: int | None = None
        self._older = psutil.pids()
        _watcher.watch(self.mark)

    def wrap(self, argv: Sequence[str]) -> list[str]:
        [variable] = self.environment
        script = f'export {variable}=1; exec "$@"'
        return ["/bin/sh", "-c", script, "sh", *mark_argv(self.mark, argv)]

    def adopt(self, leader: int) -> None:
        """Also cover the session that the process `leader` was started in and leads."""
        self._leader = leader
        _watcher.watch(self.mark, leader)

    async def aclose(self) -> None:
        from dex_agents_cli_core.process_tree import ProcessTree

        try:
            await end_tree(ProcessTree(self.mark, self._leader, self._older), self._grace)
        finally:
            _watcher.forget(self.mark)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


@dataclass(frozen=True)
class Exit:
    code: int
    """Negative if a signal ended the process."""
    timed_out: bool = False


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, sinks: Mapping[int, Sink | None], finished: asyncio.Event) -> None:
        self._sinks = sinks
        self._finished = finished
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()
        self.failure: Exception | None = None

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        sink = self._sinks[fd]
        if sink and not self.failure:
            try:
                sink(data)
            except Exception as error:
                self.failure = error
                self._finished.set()

    def process_exited(self) -> None:
        self.exited.set()
        self._finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run_process(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path | str | None = None,
    stdin: bytes | None = None,
    on_stdout: Sink | None = None,
    on_stderr: Sink | None = None,
    timeout: float | None = None,
    grace: float = GRACE_SECONDS,
    stop: asyncio.Event | None = None,
) -> Exit:
    """Run a command in its own session, with no terminal, and leave nothing of it running.

    Its tree ends when it exits, times out, `stop` is set, a sink raises (the error is raised
    here) or this task is cancelled. Raises OSError if it cannot start.
    """
    _require_program(argv[0], env, cwd)
    finished = asyncio.Event()
    output = _Output({1: on_stdout, 2: on_stderr}, finished)
    transport = None
    try:
        async with Tie(grace) as tie:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: output,
                *mark_argv(tie.mark, argv),
                stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
                cwd=cwd,
                env={**env, **tie.environment},
                start_new_session=True,
            )
            tie.adopt(transport.get_pid())
            if stdin is not None:
                pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
                pipe.write(stdin)
                pipe.write_eof()
            timed_out = not await _any_set([finished, stop] if stop else [finished], timeout)
    finally:
        if transport:
            try:
                await output.exited.wait()
                await _any_set([output.closed], DRAIN_SECONDS)
            finally:
                transport.close()
    if output.failure:
        raise output.failure
    return Exit(cast(int, transport.get_returncode()), timed_out)


async def _any_set(events: Sequence[asyncio.Event], timeout: float | None) -> bool:
    waits = [asyncio.ensure_future(event.wait()) for event in events]
    try:
        done, _ = await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    return bool(done)


def _require_program(name: str, env: Mapping[str, str], cwd: Path | str | None) -> None:
    """Behind the marking wrapper, a missing program would look like an exit code."""
    path = os.path.join(cwd or ".", name) if os.sep in name else name
    if not shutil.which(path, path=env.get("PATH", os.defpath)):
        code = errno.EACCES if os.sep in name and os.path.exists(path) else errno.ENOENT
        raise OSError(code, os.strerror(code), name)
