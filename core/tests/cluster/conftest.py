import pytest

from dex_agents_cli_testing.team import Team
from dex_agents_cli_testing.waiting import wait_until


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def team(machine, postgres_address):
    return Team(machine, postgres_address)


@pytest.fixture
def pool(machine, postgres_address, temporal):
    return Team(machine, postgres_address, temporal.address)


class Gate:
    """A shell command that leaves a mark each time it starts, and then waits to be let through."""

    command = "echo ran >> marks; until [ -e open ]; do sleep 0.05; done; echo through"

    def __init__(self, machine):
        self.machine = machine

    @property
    def runs(self):
        marks = self.machine.workspace / "marks"
        return len(marks.read_text().split()) if marks.exists() else 0

    def wait(self, runs=1):
        wait_until(lambda: self.runs >= runs, "the command to start")

    def open(self):
        self.machine.file("open")


@pytest.fixture
def gate(machine):
    return Gate(machine)


@pytest.fixture
def ending(machine):
    """Waits for a session's first turn to end, and returns that event."""
    return lambda session: wait_until(lambda: machine.events(session, "turn_ended"), "the end")[0]


@pytest.fixture
def without(machine):
    """The environment of a command that cannot import this module."""

    def environment(module):
        hook = machine.file(
            "hidden/sitecustomize.py", f"import sys; sys.modules[{module!r}] = None"
        )
        return {"PYTHONPATH": str(hook.parent)}

    return environment
