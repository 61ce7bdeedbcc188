import pytest

from dex_agents_cli_testing.targets import find_target


@pytest.fixture
def target():
    return find_target("deepagents")


@pytest.fixture
def results_of(machine, provider):
    """Runs one turn with these replies, and returns the texts of its results."""

    def run(*replies, mode="bypass"):
        provider.script(*replies, "Done.")
        machine.ask("Go", "--permissions", mode)
        return [result.text for result in provider.requests[-1].results]

    return run
