"""Runs a command to its end and leaves nothing of it running."""

import asyncio
import errno
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from dex_agents_cli_core.tasks import first_of
from dex_agents_cli_core.ties import GRACE_SECONDS, Tie, mark_argv

# How long to wait for output that a process beyond our reach may still be holding open.
DRAIN_SECONDS = 1.0

Sink = Callable[[bytes], object]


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
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            return await first_of(*(event.wait() for event in events))
    return False


def _require_program(name: str, env: Mapping[str, str], cwd: Path | str | None) -> None:
    """Behind the marking wrapper, a missing program would look like an exit code."""
    path = os.path.join(cwd or ".", name) if os.sep in name else name
    if not shutil.which(path, path=env.get("PATH", os.defpath)):
        code = errno.EACCES if os.sep in name and os.path.exists(path) else errno.ENOENT
        raise OSError(code, os.strerror(code), name)
