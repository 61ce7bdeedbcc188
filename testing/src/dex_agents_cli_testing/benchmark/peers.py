"""The six commands beside other agents, on one scripted provider, with only loopback.

- Each has its own home, a trusted folder, no approvals, no sandbox and a warm-up run. Codex is
  its native program, without npm's launcher. Contenders take turns, and figures are medians.
- Prompt: from the start until a typed key is drawn. 5 runs.
- First request: from the start of a headless turn until the provider has its request. 5 runs with
  our warm process up, and 3 cold runs that must start it. A bare framework is its own loop with
  one tool and no journal.
- Round: the gap between two requests, with a read of a new 1 kB file in it (Codex runs `cat`).
  The provider's time is included. 3 turns of 50 rounds; rounds 285 to 315 of one long turn.
  Pydantic AI on Temporal takes one turn of 50 and no long turn, for lack of time.
- Memory: resident, of all of a contender's processes, after 50 rounds. Temporal's server is left
  out.
- `kill -9`: the agent's process alone, once, while a shell command that has had its effect is
  still running. The session is then opened again with no new message. A chat has 20 s to finish
  the turn, and a library 90 s.
"""

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version

from dex_agents_cli_testing.benchmark import contenders as c
from dex_agents_cli_testing.benchmark.bare_terminal import BareTerminal
from dex_agents_cli_testing.benchmark.contenders import Contender
from dex_agents_cli_testing.benchmark.crashing import kill_in_a_tool
from dex_agents_cli_testing.benchmark.measuring import (
    LONG_TIMEOUT,
    SPREAD,
    Row,
    Table,
    at_round,
    megabytes,
    round_times,
    script_reads,
    to_first_request,
)
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.services import Temporal

_PROMPT = "Echoing prompt, ms"
_FIRST, _COLD = "First request (ours warm), ms", "First request (cold), ms"
_MEMORY, _WARM_MEMORY = "Memory, MB", "Of it, the warm process"
_PACKAGES = {
    c.LANGGRAPH: "langgraph",
    c.TEMPORAL: "pydantic-ai-slim",
    "dex-agents-builtin": "litellm",
    "dex-agents-claude-sdk": "claude-agent-sdk",
    "dex-agents-openai-sdk": "openai-agents",
    "dex-agents-pydantic-ai": "pydantic-ai-slim",
    "dex-agents-deepagents": "deepagents",
    "dex-agents-google-adk": "google-adk",
}

Figures = Mapping[str, float]
Measure = Callable[[Contender, Machine], Figures]


class _Race:
    """Collects figures by column and contender. One that fails loses only that measure."""

    def __init__(self, stack: ExitStack) -> None:
        self.failures: list[str] = []
        self.machine = cache(lambda contender: stack.enter_context(contender.machine()))
        self._samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def run(
        self, measure: Measure, contenders: Sequence[Contender], repeats: int, warm_ups: int = 0
    ) -> None:
        failed = set()
        for repeat in range(-warm_ups, repeats):
            for contender in contenders[:: -1 if repeat % 2 else 1]:
                if contender not in failed:
                    failed.add(contender)
                    with self.noting_failure(contender):
                        figures = measure(contender, self.machine(contender))
                        failed.remove(contender)
                        self.record(contender.name, figures if repeat >= 0 else {})

    def record(self, name: str, figures: Figures) -> None:
        for column, value in figures.items():
            self._samples[column][name].append(value)

    def medians(self, column: str) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self._samples[column].items()}

    @contextmanager
    def noting_failure(self, contender: Contender) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.append(contender.name)
            print(f"{contender.name}: {type(error).__name__}: {error}", file=sys.stderr)


def rows(quick: bool) -> Iterator[Row | Table]:
    many, few, long = (1, 1, 30) if quick else (5, 3, 300)
    early, late = f"Round, of {_short_turn(quick)}, ms", f"Round {long}, ms"
    clis, langgraph, temporal = c.agent_clis(), c.langgraph(), c.on_temporal("")
    ours, bare = [*map(c.ours, c.OURS)], [*map(c.bare, c.OURS)]
    pairs = [each for pair in zip(ours, bare, strict=True) for each in pair]

    def short_turn(contender: Contender, machine: Machine) -> Figures:
        times, memory = _turn(contender, machine, _short_turn(quick))
        return {early: statistics.median(times), **memory}

    def long_turn(contender: Contender, machine: Machine) -> Figures:
        return {late: at_round(_turn(contender, machine, long + SPREAD)[0], long)}

    with ExitStack() as stack:
        race = _Race(stack)
        race.run(_first_request, [*ours, *clis], many, warm_ups=1)
        race.run(_first_request, [langgraph], few, warm_ups=1)
        race.run(short_turn, [*pairs, *clis, langgraph], few)
        with race.noting_failure(temporal):
            round_ms, memory = temporal_turn(quick)
            race.record(temporal.name, {early: round_ms, _MEMORY: memory})
        race.run(long_turn, [*pairs, *clis, langgraph], 1)
        # After memory, because a chat leaves the session page's server running.
        race.run(_prompt, [*ours, *clis], many, warm_ups=1)
        race.run(_cold_request, pairs, few)
        versions = {name: f"{package} {version(package)}" for name, package in _PACKAGES.items()}
        versions |= {cli.name: _version(cli, race.machine(cli)) for cli in clis}

    columns = (_PROMPT, _FIRST, _COLD, early, late, _MEMORY, _WARM_MEMORY)
    figures = {column: race.medians(column) for column in columns}
    shown = {
        column: {name: value for name, value in cells.items() if name in versions}
        for column, cells in figures.items()
    }
    shown[_COLD] = figures[_COLD]
    yield Table(shown, plotted=(_PROMPT, _FIRST, _COLD, early, late, _MEMORY))
    yield from _targets(figures, early, late)
    yield Table({**_crashes(race, [*ours, *clis, langgraph]), "Version": versions})
    if race.failures:
        raise RuntimeError(f"some figures are missing for {', '.join(sorted({*race.failures}))}")


@cache
def temporal_turn(quick: bool) -> tuple[float, float]:
    """A round's milliseconds and the worker's megabytes, measured once for all subjects."""
    with Temporal() as server, (peer := c.on_temporal(server.address)).machine() as machine:
        to_first_request(machine, *peer.new_turn())
        times, memory = _turn(peer, machine, _short_turn(quick))
    return statistics.median(times), memory[_MEMORY]


def _short_turn(quick: bool) -> int:
    return 10 if quick else 50


def _first_request(contender: Contender, machine: Machine) -> Figures:
    return {_FIRST: to_first_request(machine, *contender.new_turn())}


def _cold_request(contender: Contender, machine: Machine) -> Figures:
    machine.close()
    taken = to_first_request(machine, *contender.new_turn(), wait=False)
    machine.close()
    return {_COLD: taken}


def _prompt(contender: Contender, machine: Machine) -> Figures:
    assert contender.chat
    with BareTerminal(machine, *contender.chat) as terminal:
        start = time.perf_counter()
        terminal.wait_for_echo()
        taken = (time.perf_counter() - start) * 1000
        # What it starts in the background must not weigh on the next contender.
        terminal.shows("\0", 0.3)
    return {_PROMPT: taken}


def _turn(contender: Contender, machine: Machine, rounds: int) -> tuple[list[float], Figures]:
    memory: dict[str, float] = {}

    def weigh() -> None:
        own, warm = megabytes(machine)
        memory.update({_MEMORY: own + warm} | ({_WARM_MEMORY: warm} if warm else {}))

    machine.provider.reset()
    script_reads(machine, rounds, contender.read, weigh)
    program, *arguments = contender.new_turn()
    run = machine.run(*arguments, command=program, cwd=machine.workspace, timeout=LONG_TIMEOUT)
    machine.provider.assert_no_refusals()
    run.expect()
    assert memory, "the turn ended early"
    return round_times(machine.provider), memory


def _version(cli: Contender, machine: Machine) -> str:
    assert cli.chat
    return machine.run("--version", command=cli.chat[0]).stdout.strip()


def _crashes(race: _Race, contenders: list[Contender]) -> dict[str, dict[str, str]]:
    """Nothing here is timed and most of it is waiting, so several run at once."""
    seen = {}
    with ExitStack() as stack:
        with race.noting_failure(c.on_temporal("")):
            contenders = [c.on_temporal(stack.enter_context(Temporal()).address), *contenders]
        threads = stack.enter_context(ThreadPoolExecutor(4))
        for contender, run in [(each, threads.submit(kill_in_a_tool, each)) for each in contenders]:
            with race.noting_failure(contender):
                seen[contender.name] = run.result()
    words = {True: "yes", False: "no"}
    return {
        "After `kill -9`, the turn finishes": {n: words[s.finished] for n, s in seen.items()},
        "Runs of the command": {n: str(s.runs) for n, s in seen.items()},
        "It outlives the agent": {n: words[s.outlived] for n, s in seen.items()},
    }


def _targets(figures: Mapping[str, Figures], early: str, late: str) -> list[Row]:
    found: list[Row] = []

    def compare(
        column: str, name: str, *goals: tuple[str, float | None], label: str | None = None
    ) -> None:
        """The first goal is the target, and a second one the stretch."""
        cells, row = figures[column], None
        what, _, unit = column.rpartition(", ")
        with suppress(KeyError):
            for rival, ratio in reversed(goals):
                title = f"{what}: {label or name}"
                row = Row(title, cells[name], cells[rival], rival, unit, ratio, stretch=row)
            found.extend([row] if row else [])

    def fastest(column: str, *goals: tuple[str, float]) -> None:
        name = min(names, key=lambda name: figures[column].get(name, float("inf")))
        compare(column, name, *goals, label=f"our fastest, {name}")

    bare = {target.command: c.bare(target).name for target in c.OURS}
    names = list(bare)
    for name in names:
        compare(_PROMPT, name, (c.CLAUDE, 1), (c.CODEX, 0.5))
    for name in names:
        if name == "dex-agents-claude-sdk":
            # It starts Claude Code, so it cannot be ahead of it.
            compare(_FIRST, name, (c.CLAUDE, None))
        else:
            compare(_FIRST, name, (c.PI, 0.5), (c.CLAUDE, 0.5))
    for name in names:
        compare(_COLD, name, (bare[name], 1.15))
    fastest(early, (c.CLAUDE, 1), (c.PI, 1))
    for name in names:
        compare(early, name, (c.TEMPORAL, 0.1), (c.LANGGRAPH, 0.5))
    for name in names:
        compare(early, name, (bare[name], None))
    fastest(late, (c.LANGGRAPH, 0.5), (c.PI, 1))
    for name in names:
        compare(late, name, (c.LANGGRAPH, 1), (c.PI, 1))
    for name in names:
        compare(late, name, (bare[name], 1))
    return found
