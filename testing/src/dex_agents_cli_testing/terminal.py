"""A command in a pseudo-terminal, seen through a terminal emulator as a person would see it."""

import os
import re
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pexpect
import pyte

from dex_agents_cli_testing.waiting import PATIENCE, wait_until

KEYS = {
    "enter": "\r",
    "alt-enter": "\x1b\r",
    "tab": "\t",
    "shift-tab": "\x1b[Z",
    "escape": "\x1b",
    "backspace": "\x7f",
    "delete": "\x1b[3~",
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "home": "\x1b[H",
    "end": "\x1b[F",
    **{f"ctrl-{chr(ord('a') + index)}": chr(1 + index) for index in range(26)},
}


class _Screen(pyte.Screen):
    """pyte's own HistoryScreen intercepts every attribute, which makes it several times slower."""

    def __init__(self, columns: int, rows: int, answer: Callable[[str], None]) -> None:
        super().__init__(columns, rows)
        self.scrollback: list[str] = []
        self._answer = answer

    def row(self, y: int) -> str:
        line = self.buffer[y]
        return "".join(line[x].data for x in range(self.columns)).rstrip()

    def index(self) -> None:
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def resize(self, lines: int | None = None, columns: int | None = None) -> None:
        """Keep the cursor's line in view, as terminals do. Long lines are cut, not rewrapped."""
        rows, y = lines or self.lines, self.cursor.y
        self.cursor.y = self.lines - 1
        for _ in range(y + 1 - rows):
            self.index()
        for hidden in range(rows, self.lines):
            self.buffer.pop(hidden, None)
        self.cursor.y, self.lines = min(y, rows - 1), rows
        super().resize(rows, columns)

    def write_process_input(self, data: str) -> None:
        self._answer(data)


class Terminal:
    """A thread reads the output, so the command never blocks while the test waits elsewhere."""

    def __init__(
        self, argv: Sequence[str], environment: dict[str, str], cwd: Path, columns: int, rows: int
    ) -> None:
        child: Any = pexpect.spawn(
            argv[0], list(argv[1:]), cwd=str(cwd), env=environment, dimensions=(rows, columns)
        )
        self._child = child
        self.pid: int = child.pid
        self.emulator = _Screen(columns, rows, self.type)
        """pyte's screen, for colours and the cursor."""
        self._raw = bytearray()
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        stream = pyte.ByteStream(self.emulator)
        # Linux reports the end of a terminal's output as an error.
        with suppress(OSError):
            while data := os.read(self._child.child_fd, 65536):
                with self._lock:
                    self._raw += data
                    stream.feed(data)

    @property
    def raw(self) -> bytes:
        """Every byte that the command has written."""
        return bytes(self._raw)

    @property
    def screen(self) -> str:
        """What is in view."""
        return self._render([])

    @property
    def text(self) -> str:
        """The scrollback, then what is in view."""
        return self._render(self.emulator.scrollback)

    def _render(self, above: list[str]) -> str:
        with self._lock:
            rows = map(self.emulator.row, range(self.emulator.lines))
            return "\n".join([*above, *rows]).rstrip()

    def type(self, text: str) -> None:
        data = text.encode(errors="surrogateescape")
        while data:
            data = data[os.write(self._child.child_fd, data) :]

    def press(self, *keys: str) -> None:
        self.type("".join(KEYS[key] for key in keys))

    def submit(self, text: str) -> None:
        """Type a line and press Enter."""
        self.type(text + KEYS["enter"])

    def paste(self, text: str) -> None:
        """As a terminal does: line ends become CR, and brackets come only if asked for."""
        raw, text = self.raw, text.replace("\n", "\r")
        bracketed = raw.rfind(b"\x1b[?2004h") > raw.rfind(b"\x1b[?2004l")
        self.type(f"\x1b[200~{text}\x1b[201~" if bracketed else text)

    def resize(self, columns: int, rows: int) -> None:
        with self._lock:
            self.emulator.resize(rows, columns)
            self._child.setwinsize(rows, columns)

    def wait_for(
        self, wanted: str | re.Pattern[str], count: int = 1, timeout: float = PATIENCE
    ) -> re.Match[str]:
        """Wait until `text` holds it `count` times, and return that match."""
        pattern = re.compile(re.escape(wanted)) if isinstance(wanted, str) else wanted

        def failure() -> str:
            return f"{wanted!r} (count {count}) on the terminal:\n{self.text}"

        def match() -> re.Match[str] | None:
            open = self._reader.is_alive()
            matches = list(pattern.finditer(self.text))
            assert len(matches) >= count or open, f"the command ended without {failure()}"
            return matches[count - 1] if len(matches) >= count else None

        return wait_until(match, failure, timeout)

    @property
    def alive(self) -> bool:
        return bool(self._child.isalive())

    def signal(self, number: int) -> None:
        self._child.kill(number)

    def wait(self, timeout: float = PATIENCE) -> int:
        """The exit code, or minus the number of the signal that ended the command."""
        wait_until(lambda: not self.alive, lambda: f"the command to end:\n{self.text}", timeout)
        # A child that outlives the command can keep the terminal open.
        self._reader.join(2)
        status: int | None = self._child.exitstatus
        return -self._child.signalstatus if status is None else status

    def kill(self) -> None:
        """kill -9 this process alone, and wait until it is gone."""
        self.signal(signal.SIGKILL)
        self.wait()
        if not self._reader.is_alive():
            self._child.ptyproc.delayafterclose = 0
            self._child.close()
