"""A throwaway user account: its own home, workspace, environment, ports and processes."""

import os
import secrets
import shutil
import socket
import subprocess
import sysconfig
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import psutil
import yaml

from dex_agents_cli_testing.processes import Finished, Running
from dex_agents_cli_testing.provider import Provider
from dex_agents_cli_testing.targets import EXAMPLE, Target
from dex_agents_cli_testing.waiting import PATIENCE, wait_until

if TYPE_CHECKING:
    from dex_agents_cli_testing.terminal import Terminal

_INHERITED = ("USER", "LOGNAME", "TMPDIR", "PLAYWRIGHT_BROWSERS_PATH")
WARM_PROCESS = "dex_agents_cli_core.models.warm.server"


class Launch(TypedDict, total=False):
    command: str | Path
    """In place of the target's command."""
    env: Mapping[str, str | None]
    """Changes for this run. None unsets a variable."""
    cwd: Path


def free_port() -> int:
    """From below the range that the system hands out, so no other socket takes it by chance."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Machine:
    def __init__(
        self, root: Path, provider: Provider, target: Target = EXAMPLE, *, warm: bool = False
    ) -> None:
        self.root = root.resolve()
        self.provider = provider
        self.target = target
        self.home = self.root / "home"
        self.workspace = self.home / "dex-agent-workspace"
        self.agents_home = self.home / ".dex" / "agents"
        self.web_port, self.dex_port = free_port(), free_port()
        self.env = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **provider.environment,
            "HOME": str(self.home),
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
            "LANG": "C.UTF-8",
            "DEX_AGENTS_OPEN_BROWSER": "0",
            "DEX_AGENTS_WEB_PORT": str(self.web_port),
            "DEX_AGENTS_DEX_PORT": str(self.dex_port),
            "DEX_AGENTS_WARM": str(int(warm)),
        }
        self._move_in()

    def _move_in(self) -> None:
        self.workspace.mkdir(parents=True)
        self._settings: dict[str, Any] = {"connectors": {"enabled": []}}
        self._started: list[Running | Terminal] = []
        self.configure()

    @property
    def config_file(self) -> Path:
        return self.agents_home / f"{self.target.harness}.yaml"

    def configure(self, settings: Mapping[str, Any] | None = None, **more: Any) -> Path:
        """Set top-level keys of the target's configuration file. None removes a key."""
        self._settings |= {**(settings or {}), **more}
        merged = {"model": self.target.model} | self._settings
        content = {key: value for key, value in merged.items() if value is not None}
        for folder in (self.agents_home.parent, self.agents_home):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.config_file.touch(mode=0o600)
        self.config_file.write_text(yaml.safe_dump(content, sort_keys=False))
        return self.config_file

    def use(self, target: Target) -> None:
        """Run another command from now on, with the same settings."""
        self.target = target
        self.configure()

    def file(self, name: str, content: str | bytes = "") -> Path:
        """Write a file in the workspace."""
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def spawn(self, *args: str | Path, stdin: bool = False, **launch: Unpack[Launch]) -> Running:
        source = subprocess.PIPE if stdin else subprocess.DEVNULL
        running = Running(*self._launch(args, launch), self.root, source)
        self._started.append(running)
        return running

    def run(
        self,
        *args: str | Path,
        input: str | bytes | None = None,
        timeout: float = PATIENCE,
        **launch: Unpack[Launch],
    ) -> Finished:
        running = self.spawn(*args, stdin=input is not None, **launch)
        return running.wait(input.encode() if isinstance(input, str) else input, timeout)

    def ask(self, prompt: str, *args: str | Path, code: int = 0, **launch: Unpack[Launch]) -> Any:
        """Run one headless turn, check its exit code and return its result object."""
        return self.run("-p", prompt, "--output", "json", *args, **launch).expect(code).json

    def terminal(
        self, *args: str | Path, columns: int = 100, rows: int = 30, **launch: Unpack[Launch]
    ) -> "Terminal":
        from dex_agents_cli_testing.terminal import Terminal

        argv, environment, cwd = self._launch(args, launch)
        terminal = Terminal(argv, {"TERM": "xterm-256color"} | environment, cwd, columns, rows)
        self._started.append(terminal)
        return terminal

    def entries(self, session_id: str, *args: str | Path) -> list[Any]:
        """The session's journal: objects with `seq`, `at`, `event` and maybe `thread`."""
        shown = self.run("sessions", "show", session_id, "--output", "events", *args)
        return shown.expect().json_lines

    def events(self, session_id: str, type: str | None = None) -> list[Any]:
        """The `event` of each entry, or of those of one type."""
        events = (entry["event"] for entry in self.entries(session_id))
        return [event for event in events if type in (None, event["type"])]

    def processes(self, but: Collection[str] = ()) -> list[psutil.Process]:
        """The live processes that this machine started, less those with a word of `but`."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                ours = process.environ().get("HOME") == str(self.home)
                if ours and process.pid != os.getpid() and not {*but} & {*process.cmdline()}:
                    found.append(process)
        return found

    def assert_no_processes(self, timeout: float = 20, *, but: Collection[str] = ()) -> None:
        """A process that is on its way out gets time to go."""

        def left() -> str:
            details = [process.as_dict(["pid", "cmdline"]) for process in self.processes(but)]
            return f"these processes to end: {details}"

        wait_until(lambda: not self.processes(but), left, timeout)

    def reset(self) -> None:
        """Make the machine as new, except that its warm process goes on."""
        self.close(but=[WARM_PROCESS])
        kept = {self.agents_home.parent, self.agents_home, self.agents_home / "warm"}
        for folder in (self.home, self.agents_home.parent, self.agents_home):
            for path in {*folder.iterdir()} - kept:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        self._move_in()

    def close(self, but: Collection[str] = ()) -> None:
        def kill_remaining() -> bool:
            remaining = self.processes(but)
            for process in remaining:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            return not remaining

        for started in self._started:
            started.kill()
        wait_until(kill_remaining, "the machine's processes to end")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _launch(
        self, args: tuple[str | Path, ...], launch: Launch
    ) -> tuple[list[str], dict[str, str], Path]:
        argv = [str(word) for word in (launch.get("command", self.target.command), *args)]
        changed = {**self.env, **launch.get("env", {})}
        environment = {name: value for name, value in changed.items() if value is not None}
        return argv, environment, launch.get("cwd", self.home)
