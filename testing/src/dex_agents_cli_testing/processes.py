"""Commands under test, running or finished."""

import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dex_agents_cli_testing.waiting import PATIENCE, wait_until


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str

    def expect(self, code: int = 0) -> "Finished":
        """Fail, showing all output, on another exit code or on a traceback."""
        output = f"--- stdout\n{self.stdout}\n--- stderr\n{self.stderr}"
        assert self.code == code, f"exit code {self.code}, not {code}\n{output}"
        assert "Traceback (most recent call last)" not in self.stderr, output
        return self

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)

    @property
    def json_lines(self) -> list[Any]:
        # Not splitlines: it also splits at characters that JSON leaves unescaped.
        return [json.loads(line) for line in self.stdout.split("\n") if line]


class Running:
    """Output goes to files, so neither a full pipe nor a child that outlives it blocks a test."""

    def __init__(
        self, argv: Sequence[str], environment: Mapping[str, str], cwd: Path, logs: Path, stdin: int
    ) -> None:
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=logs))
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                cwd=cwd,
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def stdout(self) -> str:
        return self._stdout.read_bytes().decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_bytes().decode(errors="replace")

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def send(self, text: str) -> None:
        assert self.process.stdin, "spawn the command with stdin=True"
        self.process.stdin.write(text.encode())
        self.process.stdin.flush()

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def kill(self) -> None:
        """kill -9 this process alone, and wait until it is gone."""
        self.process.kill()
        self.wait()

    def wait_for(self, text: str) -> None:
        """Wait until either output holds the text."""

        def failure() -> str:
            return f"{text!r} in:\n{self.stdout}\n{self.stderr}"

        def shown() -> bool:
            alive = self.alive
            found = text in self.stdout or text in self.stderr
            assert found or alive, f"the command ended without {failure()}"
            return found

        wait_until(shown, failure)

    def wait(self, input: bytes | None = None, timeout: float = PATIENCE) -> Finished:
        """Close standard input and wait for the end."""
        try:
            if self.process.stdin and not self.process.stdin.closed:
                self.process.communicate(input, timeout)
            code = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running:\n{self.stdout}\n{self.stderr}") from None
        return Finished(code, self.stdout, self.stderr)
