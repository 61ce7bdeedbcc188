"""One session, passed from harness to harness."""

import PIL.Image
import pytest

from dex_agents_cli_testing.conformance import HARNESSES, SCALE, WIRES
from dex_agents_cli_testing.provider import Hold, Reply
from dex_agents_cli_testing.targets import find_target
from dex_agents_cli_testing.waiting import wait_until

ADOPT = ("--resume", "s", "--adopt")
BYPASS = ("--permissions", "bypass")


@pytest.fixture
def target():
    return find_target("builtin")


@pytest.mark.parametrize("order", [HARNESSES, *([WIRES, WIRES[::-1]] if SCALE > 1 else [])])
def test_each_harness_finishes_the_last_ones_turn_and_sees_all_before_it(machine, provider, order):
    PIL.Image.new("RGB", (8, 8)).save(image := machine.workspace / "picture.png")
    provider.script("Seen.")
    machine.use(order[-1])
    machine.ask("Look.", "--session-id", "s", "--image", image)
    said, marks = ["Look.", "Seen."], []

    for number, target in enumerate(order):
        machine.use(target)
        hold, call = Hold(), target.shell(f"echo mark{number} >> marks; echo out$((0))x{number}")
        provider.script(*[Reply(f"Finished {number}.", reasoning="Mine now.")] * bool(number))
        provider.script(Reply(f"Running {number}.", [call], "Think."), Reply("Lost.", hold=hold))
        command = machine.spawn(*ADOPT, *BYPASS, stdin=True)
        command.send(f"Request {number}.\n")
        wait_until(lambda h=hold, c=command: h.reached.is_set() or not c.alive)
        assert command.alive, command.stderr
        command.kill()

        said += [f"Finished {number}."] * bool(number)
        said += [f"Request {number}.", f"Running {number}.", f"out0x{number}"]
        marks.append(f"mark{number}")
        request = provider.requests[-1]
        places = [request.text.index(text) for text in said]
        assert (request.wire, places, len(request.images)) == (target.wire, sorted(places), 1)
        assert (machine.workspace / "marks").read_text().split() == marks


def test_open_calls_that_the_new_harness_has_no_tool_for_are_not_run(machine, provider, target):
    claude = find_target("claude-sdk")
    machine.use(claude)
    calls = [claude.shell("echo begun >> marks; sleep 600"), claude.shell("echo next >> marks")]
    provider.script(Reply(calls=calls, reasoning="Think."), "Done.")
    command = machine.spawn("-p", "Go.", "--session-id", "s", *BYPASS)
    marks = machine.workspace / "marks"
    wait_until(lambda: marks.exists() and marks.read_text(), lambda: command.stderr)
    command.kill()

    machine.use(target)

    assert machine.run(*ADOPT, *BYPASS).expect().stdout == "Done.\n"
    interrupted, unknown = provider.requests[-1].results
    assert "outcome is unknown" in interrupted.text
    assert "no tool 'Bash' here, so it was not run" in unknown.text
    assert marks.read_text() == "begun\n"
