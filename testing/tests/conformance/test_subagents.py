from dex_agents_cli_testing.conformance import on_each_harness, on_each_tool_set
from dex_agents_cli_testing.machine import WARM_PROCESS
from dex_agents_cli_testing.provider import Call, Hold, Reply, Tokens
from dex_agents_cli_testing.waiting import wait_until


@on_each_harness
def test_each_call_is_approved_on_its_own_and_the_same_child_goes_on_after_a_kill(
    machine, provider, target
):
    hold = Hold()
    calls = [target.shell("echo first >> marks"), target.shell("echo second >> marks")]
    provider.script(target.task("Leave marks."), calls, Reply("Lost.", hold=hold))
    provider.script("The child's report.", "Done.")

    [first] = machine.ask("A secret of the parent.", "--session-id", "s", code=3)["waiting"]
    machine.run("sessions", "approve", "s").expect()
    [second] = machine.run("--resume", "s", "--output", "json").expect(3).json["waiting"]
    machine.run("sessions", "reject", "s", "--reason", "One is enough.").expect()
    command = machine.spawn("--resume", "s")
    hold.wait()
    command.kill()

    assert machine.run("--resume", "s").expect().stdout == "Done.\n"
    assert [first["detail"], second["detail"]] == [call.input["command"] for call in calls]
    assert (machine.workspace / "marks").read_text() == "first\n"
    *_, child, parent = provider.requests
    assert child.user_texts == ["Leave marks."]
    assert "One is enough." in child.results[1].text
    assert ["The child's report." in result.text for result in parent.results] == [True]
    assert len(machine.events("s", "subagent_started")) == 1


@on_each_tool_set
def test_a_stop_reaches_the_childs_command(machine, provider, target):
    provider.script(target.task("Wait."), target.shell("touch begun; sleep 600"))
    command = machine.spawn("-p", "Go.", "--session-id", "s", "--permissions", "bypass")
    wait_until((machine.workspace / "begun").exists, lambda: command.stderr)

    machine.run("sessions", "stop", "s").expect()

    assert "stopped" in command.wait().expect(1).stderr
    machine.assert_no_processes(but=[WARM_PROCESS])
    assert len(machine.events("s", "tool_finished")) == len(provider.requests) == 2


@on_each_harness
def test_a_child_spends_its_parents_budget(machine, provider, target):
    provider.script(target.task("Spend."))
    provider.always(Reply(calls=[Call("list_background_commands")], usage=Tokens(100, 10**6)))

    result = machine.ask("Go.", "--max-cost", "1", code=1)

    assert "budget of $1" in result["error"]
    assert result["costUsd"] > 1
    assert len(provider.requests) == 2
