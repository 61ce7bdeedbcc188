"""Seeded work for an agent, in which every effect leaves a mark of its own.

Each reply names its step, and summaries keep those names. The next reply therefore follows from
the history alone, however often a request is repeated.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from dex_agents_cli_testing.kills.record import Record
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Call, Reply, Request, Tokens

TURNS = 8
WINDOW = 40_000
END = "<end>"
_STEP = re.compile(r"\[(\w+) step (\d+)\]")

# A command that finds a trap stays in it, with a grandchild that has lost its parent.
_COMMAND = """\
cd "$(dirname "$0")"
stay() { if mv "trap-$1" caught 2>/dev/null; then (sleep 600 &); sleep 600; fi; }
stay before
echo "$1" >> ledger
stay after
"""


@dataclass(frozen=True)
class Effect:
    mark: str
    file: Path
    asks: bool = False


class Scenario:
    def __init__(self, machine: Machine, random: Random, name: str) -> None:
        self._target, self._random = machine.target, random
        self._workspace = machine.workspace / name
        self.folder = machine.home / name
        """Holds the commands' script, ledger and traps."""
        self.folder.mkdir()
        (self.folder / "run").write_text(_COMMAND)
        book = ("some words here " * 10 + "\n") * 80
        self._books = [machine.file(f"{name}/book{n}", book) for n in "123"]
        self._effects: dict[str, Effect] = {}
        self._allowed: list[str] = []
        self._threads: dict[str, list[Reply]] = {"main": []}
        for _ in range(TURNS):
            self._plan_turn()
        machine.configure(
            local_tools={"shell": {"allow": self._allowed}}, limits={"context_tokens": WINDOW}
        )

    def reply(self, request: Request) -> Reply:
        thread = "main" if "task" in request.tools else re.findall(r"child\d+", request.text)[0]
        done = [int(n) for name, n in _STEP.findall(request.text) if name == thread]
        step = max(done, default=-1) + 1
        planned = self._threads[thread][step]
        return replace(planned, text=f"[{thread} step {step}]", reasoning="Thinking it over.")

    def summary(self, request: Request) -> Reply:
        latest = dict(_STEP.findall(request.text))
        return Reply(" ".join(f"[{thread} step {step}]" for thread, step in latest.items()))

    def check(self, record: Record, interrupted: set[str]) -> None:
        """For a session that is idle. `interrupted` has the calls that a kill caught running."""
        files = {effect.file for effect in self._effects.values()}
        marks = Counter(line for f in files if f.exists() for line in f.read_text().split())
        twice = [mark for mark, count in marks.items() if count > 1 and mark != END]
        assert not twice, f"these took effect twice: {twice}"
        statuses, approved = record.statuses, record.refs("decision")
        assert statuses.keys() == record.calls.keys(), "a call has no result"
        for ref, call in record.calls.items():
            status = statuses[ref]
            is_excused = status == "outcome_unknown" and ref in interrupted
            assert status == "succeeded" or is_excused, f"{call} ended as {status}"
            if effect := self._effects.get(_identity(json.loads(call["arguments"]))):
                happened = marks.pop(effect.mark, 0)
                assert happened or is_excused, f"{call} succeeded with no effect"
                assert ref in approved or not effect.asks, f"{call} ran with no approval"
        assert marks.keys() <= {END}, f"effects with no call in the journal: {marks}"
        strays = {*self._workspace.iterdir()} - files - {*self._books}
        assert not strays, f"left in the workspace: {strays}"

    def _plan_turn(self) -> None:
        steps = [
            Reply(calls=[self._command(), self._command()]),
            Reply(calls=[self._command(asks=self._random.random() < 0.5)]),
            Reply(calls=self._write_and_edits()),
            Reply(calls=[self._subagent(asks=False), self._subagent(asks=True)]),
            # The reported size and these reads together make a compaction due.
            Reply(calls=[*map(self._target.read, self._books)], usage=Tokens(WINDOW * 3 // 4)),
        ]
        self._random.shuffle(steps)
        self._threads["main"] += [*steps, Reply()]

    def _subagent(self, *, asks: bool) -> Call:
        name = f"child{len(self._threads)}"
        steps = [[self._command(asks=asks)], [*self._write_and_edits(), self._command()], []]
        self._threads[name] = [Reply(calls=calls) for calls in steps]
        return self._target.task(f"You are {name}.")

    def _command(self, *, asks: bool = False) -> Call:
        mark = self._mark()
        command = f"sh {self.folder}/run {mark}"
        self._allowed += [] if asks else [command]
        return self._noted(self._target.shell(command), Effect(mark, self.folder / "ledger", asks))

    def _write_and_edits(self) -> list[Call]:
        """An edit that ran again would add its mark again, and a write would wipe the edits."""
        mark = self._mark()
        file = self._workspace / mark
        calls = [self._noted(self._target.write(file, f"{mark}\n{END}\n"), Effect(mark, file))]
        for _ in range(self._random.randint(1, 2)):
            mark = self._mark()
            edit = self._target.edit(file, END, f"{mark}\n{END}")
            calls.append(self._noted(edit, Effect(mark, file)))
        return calls

    def _mark(self) -> str:
        return f"effect{len(self._effects)}"

    def _noted(self, call: Call, effect: Effect) -> Call:
        self._effects[_identity(call.input)] = effect
        return call


def _identity(arguments: object) -> str:
    return json.dumps(arguments, sort_keys=True)
