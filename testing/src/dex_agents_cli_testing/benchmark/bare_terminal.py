"""A pseudo-terminal with no emulator, whose own work would drown what is measured."""

import os
import shutil
import signal
import time
from typing import Any, Self

import pexpect

from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.waiting import PATIENCE

# A program whose questions to the terminal go unanswered waits, which would be unfair to it.
_ANSWERS = {
    b"\x1b[6n": "\x1b[1;1R",
    b"\x1b[c": "\x1b[?62;22c",
    b"\x1b]10;?": "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    b"\x1b]11;?": "\x1b]11;rgb:0000/0000/0000\x1b\\",
}
_KEY = "§"


class BareTerminal:
    """The terminal itself echoes nothing, so a key that shows was drawn by the program."""

    def __init__(self, machine: Machine, *argv: str) -> None:
        environment: Any = machine.env | {"TERM": "xterm-256color"}
        self._child: Any = pexpect.spawn(
            shutil.which(argv[0], path=machine.env["PATH"]) or argv[0],
            list(argv[1:]),
            maxread=65536,
            cwd=str(machine.workspace),
            env=environment,
            echo=False,
            dimensions=(30, 100),
        )
        self._child.delayafterread = None

    def type(self, text: str) -> None:
        data = text.encode()
        while data:
            data = data[os.write(self._child.child_fd, data) :]

    def shows(self, text: str, seconds: float) -> bool:
        patterns = [text.encode(), pexpect.TIMEOUT, pexpect.EOF, *_ANSWERS]
        while (found := self._child.expect_exact(patterns, seconds)) > 2:
            self.type(_ANSWERS[self._child.after])
        assert found != 2, f"the command ended: {self._child.before[-1000:]!r}"
        return bool(found == 0)

    def wait_for(self, text: str) -> None:
        assert self.shows(text, PATIENCE), f"no {text!r} after {self._child.before[-1000:]!r}"

    def wait_for_echo(self) -> None:
        """Type a key until it is drawn: some programs drop what was typed before their prompt."""
        deadline = time.monotonic() + PATIENCE
        self.type(_KEY)
        while not self.shows(_KEY, 0.02):
            assert time.monotonic() < deadline, f"no echo after {self._child.before[-1000:]!r}"
            self.type(_KEY)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill(signal.SIGHUP)
        self._child.expect_exact([pexpect.EOF, pexpect.TIMEOUT], 2)
        self._child.kill(signal.SIGKILL)
        self._child.wait()
        self._child.ptyproc.delayafterclose = 0
        self._child.close()
