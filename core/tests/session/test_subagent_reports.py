"""What a parent is told of its subagents, and what they may spend."""

from dex_agents_cli_testing.provider import Failure, Reply


def test_a_subagent_cut_off_after_a_write_has_an_unknown_outcome(machine, provider, target):
    provider.script(target.task("pay"), target.shell("echo paid >> log"), Failure.quota(), "ok")
    machine.ask("go", "--session-id", "s", "--permissions", "bypass", code=1)

    machine.run("--resume", "s").expect()

    assert "may have taken effect" in provider.requests[-1].results[0].text


def test_a_report_that_was_cut_off_is_not_passed_off_as_whole(machine, provider, target):
    provider.script(target.task("list"), Reply("The files are a, b", finish="length"), "ok")

    machine.ask("go")

    told = provider.requests[-1].results[0].text
    assert "The files are a, b" in told and "cut off" in told


def test_subagents_at_once_keep_to_the_cap_on_model_calls(machine, provider, target):
    provider.script([target.task(f"part {n}") for n in range(8)])
    provider.always(Reply("a slow report", chunk_size=1, delay=0.05))

    assert "limit of 3" in machine.ask("go", "--max-turns", "3", code=1)["error"]
    assert len(provider.requests) <= 3


def test_a_subagent_that_cannot_go_on_leaves_no_call_waiting(machine, provider, target):
    provider.script(target.task("make"), target.shell("touch made"), "ok")
    machine.ask("go", "--session-id", "s", code=3)

    machine.run("--resume", "s", "--tools", "read_file").expect()

    assert len(machine.events("s", "tool_finished")) == 2
