"""Everything that the subject `peers` measures, each set up as its users would have it."""

import json
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dex_agents_cli_testing.benchmark.measuring import bench_machine
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.peers import PEERS, installed_folder
from dex_agents_cli_testing.provider import Call
from dex_agents_cli_testing.targets import EXAMPLE, ONE_PER_HARNESS, Target

CLAUDE, CODEX, PI = "Claude Code", "Codex", "pi"
LANGGRAPH, TEMPORAL = "LangGraph on SQLite", "Pydantic AI on Temporal"
OURS = tuple(target for target in ONE_PER_HARNESS if target is not EXAMPLE)

_PROMPT = "Go."
Argv = tuple[str, ...]


@dataclass(frozen=True)
class Contender:
    name: str
    turn: Callable[[str], Argv]
    """Runs one turn with no terminal and no approvals, given a fresh id that it may use."""
    resume: Callable[[str], Argv] | None
    """Opens that turn again, and says nothing new."""
    chat: Argv | None = None
    read: Callable[[Path], Call] = EXAMPLE.read
    shell: Callable[[str], Call] = lambda command: Call("shell", {"command": command})
    target: Target = EXAMPLE
    set_up: Callable[[Machine], None] = lambda _: None

    def new_turn(self) -> Argv:
        return self.turn(str(uuid.uuid4()))

    @contextmanager
    def machine(self) -> Iterator[Machine]:
        with bench_machine(self.target, warm=True) as machine:
            self.set_up(machine)
            yield machine


def ours(target: Target) -> Contender:
    command = (target.command, "--permissions", "bypass")
    return Contender(
        target.command,
        lambda id: (*command, "--session-id", id, "-p", _PROMPT),
        lambda id: (*command, "--resume", id),
        (target.command,),
        target.read,
        target.shell,
        target,
    )


def bare(target: Target) -> Contender:
    argv = _module("bare_loops", target.harness, target.model)
    return Contender(f"bare {target.harness}", lambda _: argv, None, read=target.read)


def langgraph() -> Contender:
    argv = _module("langgraph_on_sqlite")
    return Contender(LANGGRAPH, lambda _: argv, lambda _: (*argv, "resume"))


def on_temporal(address: str) -> Contender:
    def argv(id: str) -> Argv:
        return _module("pydantic_on_temporal", address, id)

    return Contender(TEMPORAL, argv, argv)


def agent_clis() -> list[Contender]:
    if not (folder := installed_folder()):
        raise RuntimeError("the peers are not installed, or the network is not only loopback")

    def cli(
        name: str,
        command: str,
        turn: Callable[[str], Argv],
        resume: Callable[[str], Argv],
        trust: Callable[[Machine], None] = lambda _: None,
        program: str | None = None,
    ) -> Contender:
        peer, program = PEERS[command], program or command

        def set_up(machine: Machine) -> None:
            peer.set_up(machine, folder)
            trust(machine)

        return Contender(
            name,
            lambda id: (program, *turn(id), *peer.headless, _PROMPT),
            lambda id: (program, *resume(id)),
            (program,),
            peer.read,
            peer.shell,
            set_up=set_up,
        )

    allowed = "--allowedTools=Read,Bash"
    unconfined = "--dangerously-bypass-approvals-and-sandbox"
    # npm's launcher would add the start of Node.js, and would take a kill in the agent's place.
    codex = str(next(folder.glob("node_modules/@openai/codex-*/vendor/*/*/codex")))
    return [
        cli(
            CLAUDE,
            "claude",
            lambda id: (allowed, "--permission-mode=default", "--session-id", id),
            lambda id: (allowed, "--permission-mode=default", "--resume", id),
            _trust_in_claude,
        ),
        cli(
            CODEX,
            "codex",
            lambda _: (unconfined,),
            lambda _: ("resume", "--last", "--include-non-interactive", unconfined),
            _trust_in_codex,
            codex,
        ),
        cli(PI, "pi", lambda _: (), lambda _: ("--continue",)),
    ]


def _trust_in_claude(machine: Machine) -> None:
    path = machine.home / ".claude.json"
    projects = {str(machine.workspace): {"hasTrustDialogAccepted": True}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"projects": projects}))


def _trust_in_codex(machine: Machine) -> None:
    path = machine.home / ".codex/config.toml"
    project = f'[projects."{machine.workspace}"]\ntrust_level = "trusted"\n'
    path.write_text(f"check_for_update_on_startup = false\n{path.read_text()}{project}")


def _module(name: str, *arguments: str) -> Argv:
    return (sys.executable, "-m", f"{__package__}.{name}", *arguments)
