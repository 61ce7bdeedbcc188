"""Drives sessions to chosen moments, sends SIGKILL there, and resumes them."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random
from typing import Literal, Unpack, get_args

import psutil

from dex_agents_cli_testing.kills.record import Record
from dex_agents_cli_testing.kills.scenario import TURNS, Scenario
from dex_agents_cli_testing.machine import WARM_PROCESS, Launch, Machine
from dex_agents_cli_testing.processes import Running
from dex_agents_cli_testing.provider import Hold, Reply, Request
from dex_agents_cli_testing.terminal import Terminal
from dex_agents_cli_testing.waiting import PATIENCE, wait_until

Moment = Literal["stream", "tool", "approval", "compaction", "anywhere"]
MOMENTS: tuple[Moment, ...] = get_args(Moment)
MEANT_TO_STAY = (WARM_PROCESS, "dex_agents_cli_core.server.main")


def kill_repeatedly(
    machine: Machine,
    kills: int,
    seed: str,
    *,
    racing: bool = False,
    moments: Sequence[Moment] = MOMENTS,
    **launch: Unpack[Launch],
) -> Counter[Moment]:
    """Count the kills by the moment that each was seen to hit. Raises AssertionError on a fault."""
    random, counts = Random(seed), Counter[Moment]()
    left: list[Moment] = []
    while len(left) < kills:
        left += random.sample(moments, len(moments))
    del left[kills:]
    while left:
        earlier = counts.total()
        session = _Session(machine, random, f"s{earlier}", racing, launch)
        while left and not session.is_over:
            if session.run(left[0]):
                counts[left.pop(0)] += 1
        session.finish()
        assert counts.total() > earlier, f"a whole session had no such moment: {left[0]}"
    return counts


class _Session:
    def __init__(
        self, machine: Machine, random: Random, name: str, racing: bool, launch: Launch
    ) -> None:
        self._machine, self._random, self._name = machine, random, name
        self._racing, self._launch = racing, launch
        self._scenario = Scenario(machine, random, name)
        self._record = Record([])
        self._interrupted: set[str] = set()
        self._holds: dict[Moment, Hold] = {}
        machine.provider.always(partial(self._answer, "stream", self._scenario.reply))
        machine.provider.summary = partial(self._answer, "compaction", self._scenario.summary)

    @property
    def is_over(self) -> bool:
        return len(self._record.events("turn_ended")) == TURNS

    def run(self, moment: Moment | None) -> bool:
        """Go on until the moment, or until the command ends. True if it was killed there."""
        for call in sorted(self._record.waiting) if moment != "approval" else ():
            self._machine.run("sessions", "approve", self._name, "--call", call).expect()
        has_come = self._arm(moment)
        commands = self._start(in_chat=moment == "approval")
        wait_until(
            lambda: has_come(commands) or not any(command.alive for command in commands),
            lambda: f"{moment} in:\n" + "\n".join(map(_output, commands)),
        )
        was_hit = self._kill(commands, moment)
        self._check(commands)
        return was_hit

    def finish(self) -> None:
        while not self._record.is_idle:
            self.run(None)
        self._scenario.check(self._record, self._interrupted)
        assert self._machine.entries(self._name) == self._record.entries
        self._machine.provider.requests.clear()

    def _answer(
        self, moment: Moment, answer: Callable[[Request], Reply], request: Request
    ) -> Reply:
        return replace(answer(request), hold=self._holds.pop(moment, None))

    def _arm(self, moment: Moment | None) -> Callable[[list[Running | Terminal]], object]:
        folder, random = self._scenario.folder, self._random
        self._holds.clear()
        for trap in (*folder.glob("trap-*"), folder / "caught"):
            trap.unlink(missing_ok=True)
        self._hold = Hold(random.choice(("middle", "end")))
        match moment:
            case "stream" | "compaction":
                self._holds[moment] = self._hold
                return lambda _: self._hold.reached.is_set()
            case "tool":
                (folder / f"trap-{random.choice(('before', 'after', 'after'))}").touch()
                return lambda _: (folder / "caught").exists()
            case "approval":
                return lambda chats: self._is_asking(chats) or self._read().is_idle
            case "anywhere":
                events = random.randint(0, 12)
                return lambda runs: sum(_printed(run).count("\n") for run in runs) >= events
        return lambda _: False

    def _is_asking(self, chats: list[Running | Terminal]) -> bool:
        return all("Approve?" in _output(chat) for chat in chats) and bool(self._read().waiting)

    def _start(self, *, in_chat: bool) -> list[Running | Terminal]:
        machine, launch = self._machine, self._launch
        resume = ("--resume", self._name, "--permissions", "edits")
        if self._record.is_idle:
            which = resume if self._record.entries else ("--session-id", *resume[1:])
            if not in_chat and not self._racing:
                return [machine.spawn("-p", "Go on.", *which, "--output", "events", **launch)]
            machine.run("-p", "Go on.", *which, "--detach", **launch).expect()
        # With nobody to ask, a command leaves at an approval. Only the chat waits there.
        return [
            machine.terminal(*resume, **launch)
            if in_chat
            else machine.spawn(*resume, "--output", "events", **launch)
            for _ in range(1 + self._racing)
        ]

    def _kill(self, commands: list[Running | Terminal], moment: Moment | None) -> bool:
        commands = sorted(commands, key=self._owns, reverse=True)
        if moment == "anywhere":
            time.sleep(self._random.uniform(0, 0.05))
        owner, *rivals = commands
        was_alive = owner.alive
        owner.kill()
        killed = self._read()
        self._interrupted |= killed.running
        for rival in rivals:
            # Long enough, as a rule, to take over and be killed in the middle of that.
            time.sleep(self._random.uniform(0, 0.6) if rival.alive else 0)
            rival.kill()
        match moment:
            case "stream" | "compaction" if self._hold.reached.is_set():
                assert self._hold.abandoned.wait(PATIENCE), "a request outlived its command"
                return was_alive
            case "tool":
                return was_alive and (self._scenario.folder / "caught").exists()
            case "approval":
                return was_alive and bool(killed.waiting)
        return was_alive and moment == "anywhere"

    def _owns(self, command: Running | Terminal) -> bool:
        lock = str(self._machine.agents_home / "locks" / self._name)
        with suppress(psutil.Error):
            return any(file.path == lock for file in psutil.Process(command.pid).open_files())
        return False

    def _check(self, commands: list[Running | Terminal]) -> None:
        self._machine.assert_no_processes(but=MEANT_TO_STAY)
        self._machine.provider.assert_no_refusals()
        before, self._record = self._record.entries, self._read()
        entries = self._record.entries
        self._interrupted |= self._record.running
        assert entries[: len(before)] == before, "a committed event was lost or changed"
        assert [entry["seq"] for entry in entries] == [*range(1, len(entries) + 1)]
        for command in commands:
            if isinstance(command, Running):
                finished = command.wait()
                finished.expect(finished.code if finished.code in (3, -9) else 0)
            for line in map(json.loads, _printed(command).split("\n")[:-1]):
                assert "result" in line or line in entries, f"shown, but not kept: {line}"
        failed = [end for end in self._record.events("turn_ended") if end["status"] != "completed"]
        assert not failed, failed

    def _read(self) -> Record:
        return Record.read(self._machine.agents_home / "journal.db", self._name)


def _printed(command: Running | Terminal) -> str:
    return command.stdout if isinstance(command, Running) else ""


def _output(command: Running | Terminal) -> str:
    return command.stderr if isinstance(command, Running) else command.screen
