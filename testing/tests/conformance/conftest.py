"""One machine and one provider for each harness, so that a framework is loaded only once."""

from contextlib import ExitStack
from functools import cache

import pytest

from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import Provider


@pytest.fixture(scope="session")
def warm_machine(tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def of(harness):
            provider = stack.enter_context(Provider())
            machine = Machine(tmp_path_factory.mktemp("m"), provider, warm=True)
            machine.env["DEX_AGENTS_WARM_SECONDS"] = "120"
            return stack.enter_context(machine)

        yield of


@pytest.fixture
def machine(warm_machine, target):
    machine = warm_machine(target.harness)
    machine.provider.reset()
    machine.use(target)
    yield machine
    machine.reset()
    machine.provider.assert_no_refusals()


@pytest.fixture
def provider(machine):
    return machine.provider


@pytest.fixture
def results(machine, provider):
    """Runs one reply's calls in a turn, and returns each result as the journal has it."""

    def run(*calls, mode="bypass", **launch):
        provider.script(list(calls), "Done.")
        arguments = ("-p", "Go.", "--permissions", mode, "--output", "events")
        *entries, _ = machine.run(*arguments, **launch).expect().json_lines
        ends = [e["event"] for e in entries if e["event"]["type"] == "tool_finished"]
        ends.sort(key=lambda end: int(end["call"].split(".")[1]))
        return [{"status": "succeeded"} | end["result"] for end in ends]

    return run
