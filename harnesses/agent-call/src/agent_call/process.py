"""Runs one agent process, within a time and an output limit, and leaves nothing of it behind.

The core's `run_process` would do, but importing asyncio takes a third of the command's start-up.
"""

import codecs
import math
import os
import selectors
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from importlib import import_module
from typing import IO, Literal

from dex_agents_cli_core.messages import Record
from dex_agents_cli_core.ties import Tie

GRACE_SECONDS = 5.0
POLL_SECONDS = 0.05
CHUNK_BYTES = 64 * 1024

Stream = Literal["stdout", "stderr"]
OnOutput = Callable[[str, Stream], object]


class RawOutput(Record, frozen=True):
    stdout: str = ""
    stderr: str = ""
    exit_code: int | None = None
    """Negative if a signal ended the process; None if it never started."""
    timed_out: bool = False
    aborted: bool = False
    output_limit: Stream | None = None
    """The stream that passed the cap."""
    binary: bool = False
    """stdout is not UTF-8 text."""


class _Capture:
    def __init__(self, name: Stream, pipe: IO[bytes], limit: float, deliver: OnOutput) -> None:
        self.name = name
        self.pipe = pipe
        self.over_limit = False
        self._room = limit if math.isinf(limit) else math.ceil(limit)
        self._deliver = deliver
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._chunks: list[bytes] = []
        self._texts: list[str] = []
        os.set_blocking(pipe.fileno(), False)

    def read(self) -> bool:
        """Take one chunk. False if there is none, or no room for more."""
        try:
            data = b"" if self.over_limit else os.read(self.pipe.fileno(), CHUNK_BYTES)
        except BlockingIOError:
            return False
        if len(data) > self._room:
            data, self.over_limit = data[: int(self._room)], True
        self._room -= len(data)
        self._chunks.append(data)
        # The decoder holds back an unfinished character, so the cap never cuts one.
        self._keep(self._decoder.decode(data))
        return bool(data) and not self.over_limit

    def finish(self) -> str:
        while self.read():
            pass
        if not self.over_limit:
            self._keep(self._decoder.decode(b"", final=True))
        return "".join(self._texts)

    def is_binary(self, text: str) -> bool:
        return "\0" in text or ("\ufffd" in text and text.encode() != b"".join(self._chunks))

    def _keep(self, text: str) -> None:
        if text:
            self._texts.append(text)
            self._deliver(text, self.name)


class _Listener:
    """A listener that raises is not called again, and the run goes on."""

    def __init__(self, on_output: OnOutput | None) -> None:
        self._on_output = on_output

    def __call__(self, text: str, stream: Stream) -> None:
        try:
            if self._on_output:
                self._on_output(text, stream)
        except Exception:
            self._on_output = None


def run_agent(
    argv: Sequence[str],
    env: Mapping[str, str],
    *,
    stdin: str | None = None,
    cwd: str | None = None,
    timeout: float | None = None,
    max_output_bytes: float = math.inf,
    on_output: OnOutput | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    needs_interrupt: bool = False,
) -> RawOutput:
    """Raises OSError if the program cannot start."""
    path = _absolute_entries(env.get("PATH", os.defpath))
    program = _find_program(argv[0], path)
    with ExitStack() as pipes:
        with closing(Tie(GRACE_SECONDS)) as tie:
            child = subprocess.Popen(
                [program, *argv[1:]],
                bufsize=0,
                stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=cwd,
                # `#!/usr/bin/env node` searches PATH again, so the child gets the safe one too.
                env={**env, **tie.environment, "PATH": path or os.defpath},
                start_new_session=True,
            )
            pipes.enter_context(child)
            tie.adopt(child.pid)
            assert child.stdout and child.stderr
            listener = _Listener(on_output)
            out = _Capture("stdout", child.stdout, max_output_bytes, listener)
            err = _Capture("stderr", child.stderr, max_output_bytes, listener)
            deadline = time.monotonic() + (timeout or math.inf)
            _exchange(child, (stdin or "").encode(), (out, err), deadline, should_stop)
            cut_short = child.poll() is None and not (out.over_limit or err.over_limit)
            aborted = cut_short and should_stop()
            if needs_interrupt and child.poll() is None:
                child.send_signal(signal.SIGINT)
                _exchange(child, b"", (out, err), time.monotonic() + GRACE_SECONDS, lambda: False)
        stdout, stderr = out.finish(), err.finish()
    return RawOutput(
        stdout,
        stderr,
        child.returncode,
        timed_out=cut_short and not aborted,
        aborted=aborted,
        output_limit=next((each.name for each in (out, err) if each.over_limit), None),
        binary=out.is_binary(stdout),
    )


def _exchange(
    child: "subprocess.Popen[bytes]",
    stdin: bytes,
    captures: Sequence[_Capture],
    deadline: float,
    should_stop: Callable[[], bool],
) -> None:
    """Feed and read the child until it exits, or has to be stopped."""
    unsent = memoryview(stdin)
    with selectors.DefaultSelector() as selector:
        for capture in captures:
            selector.register(capture.pipe, selectors.EVENT_READ, capture)
        if child.stdin and not child.stdin.closed:
            os.set_blocking(child.stdin.fileno(), False)
            selector.register(child.stdin, selectors.EVENT_WRITE)
        while child.poll() is None and not should_stop() and time.monotonic() < deadline:
            # With every pipe closed, the exit is most likely a moment away.
            for key, _ in selector.select(POLL_SECONDS if selector.get_map() else 0.001):
                if key.data is None:
                    unsent = _feed(key.fd, unsent)
                    if not unsent and child.stdin:
                        selector.unregister(child.stdin)
                        child.stdin.close()
                elif not key.data.read():
                    selector.unregister(key.fileobj)
            if any(capture.over_limit for capture in captures):
                return
            # Closing the tie needs this, and loading it costs nothing while the agent works.
            import_module("dex_agents_cli_core.process_tree")


def _feed(pipe: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(pipe, unsent[:CHUNK_BYTES]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:
        return unsent[:0]


def _absolute_entries(path: str) -> str:
    """A relative entry would find a program planted in the working directory."""
    return os.pathsep.join(filter(os.path.isabs, path.split(os.pathsep)))


def _find_program(name: str, path: str) -> str:
    if os.sep in name:
        return name
    if program := shutil.which(name, path=path):
        return program
    raise FileNotFoundError(f"{name} is not installed, or not in an absolute entry of PATH")
