"""Kills an agent inside a shell tool, opens its session again, and reports what it saw."""

import time
import uuid
from dataclasses import dataclass

from dex_agents_cli_testing.benchmark.bare_terminal import BareTerminal
from dex_agents_cli_testing.benchmark.contenders import Contender
from dex_agents_cli_testing.provider import Request, Step
from dex_agents_cli_testing.waiting import PATIENCE, wait_until

_COMMAND = "echo ran >> marks; until [ -e open ]; do echo >> pulse; sleep 0.05; done"
_LAST_WORD = "Omega"
_GRACE_SECONDS = 2
_IDLE_SECONDS = 20
"""How long a chat that takes keys again may do nothing before its turn counts as dead."""


@dataclass(frozen=True)
class Aftermath:
    finished: bool
    runs: int
    outlived: bool


def kill_in_a_tool(contender: Contender) -> Aftermath:
    assert contender.resume

    def model(request: Request) -> Step:
        if not request.tools:
            return "A title"
        return _LAST_WORD if request.results else contender.shell(_COMMAND)

    with contender.machine() as machine:
        marks, pulse = machine.workspace / "marks", machine.workspace / "pulse"
        machine.provider.always(model)
        id = str(uuid.uuid4())
        program, *arguments = contender.turn(id)
        doomed = machine.spawn(*arguments, command=program, cwd=machine.workspace)
        wait_until(pulse.exists, lambda: f"the command to start:\n{doomed.stderr}")
        # An agent that saves in the background gets time to do so.
        time.sleep(1)
        assert doomed.alive, f"it ended before the kill:\n{doomed.stdout}{doomed.stderr}"
        doomed.kill()

        time.sleep(_GRACE_SECONDS)
        beats = pulse.stat().st_size
        time.sleep(1)
        outlived = pulse.stat().st_size > beats

        machine.file("open")
        with BareTerminal(machine, *contender.resume(id)) as terminal:
            if contender.chat:
                # The first message on the screen shows that the right session was opened.
                terminal.wait_for("Go.")
            finished = terminal.shows(_LAST_WORD, _IDLE_SECONDS if contender.chat else PATIENCE)
        return Aftermath(finished, len(marks.read_text().split()), outlived)
