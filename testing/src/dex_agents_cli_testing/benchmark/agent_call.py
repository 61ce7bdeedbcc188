"""What going through `agent-call run` adds to starting the agent directly."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, interleaved, timed
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.peers import PEERS, installed_folder

MOST_ADDED_MS = 100
CLAUDE = ("claude", "-p", "--output-format", "stream-json", "--verbose")
INSTANT_AGENT = """#!/bin/sh
cat >/dev/null
echo '{"type": "result", "result": "1"}'
"""


def rows(quick: bool) -> Iterator[Row]:
    repeats = 5 if quick else 31
    with bench_machine() as machine:
        agent = machine.file("bin/claude", INSTANT_AGENT)
        agent.chmod(0o755)
        machine.env["PATH"] = f"{agent.parent}:{machine.env['PATH']}"
        yield _row("an agent that answers at once", machine, repeats)
        yield _row("the same, with a 1 MB prompt", machine, repeats, prompt="word " * 200_000)
        schema = {"schema": {"type": "integer"}}
        yield _row("the same, with an output schema", machine, repeats, output=schema)
    if folder := installed_folder():
        with bench_machine() as machine:
            PEERS["claude"].set_up(machine, folder)
            machine.provider.always("Hello.")
            yield _row("Claude Code", machine, repeats)


def _row(what: str, machine: Machine, repeats: int, prompt: str = "Hello.", **keys: Any) -> Row:
    lines = (f"  {key}: {json.dumps(value)}\n" for key, value in {"prompt": prompt, **keys}.items())
    spec = machine.file("spec.yml", "run:\n  agent: claude\n" + "".join(lines))

    def run(argv: Sequence[str]) -> None:
        # Not machine.run: waiting with a timeout polls, which would blur these few milliseconds.
        options: dict[str, Any] = {"env": machine.env, "cwd": machine.workspace}
        subprocess.run(argv, input=prompt.encode(), capture_output=True, check=True, **options)

    ours, direct = interleaved(
        timed(lambda: run(["agent-call", "run", str(spec)])),
        timed(lambda: run(CLAUDE)),
        repeats=repeats,
    )
    return Row(f"agent-call run: {what}", ours, direct, "called directly", max_excess=MOST_ADDED_MS)
