import sys

from dex_agents_cli_core.session.events import UserMessage
from dex_agents_cli_testing.provider import Call, Hold, Reply
from dex_agents_cli_testing.waiting import wait_until


def test_a_second_command_follows_and_takes_over_when_the_owner_dies(machine, provider):
    hold = Hold()
    provider.script(Reply("never finished", hold=hold), "first answer", "second answer")
    owner = machine.spawn("-p", "first", "--session-id", "s")
    hold.wait()
    follower = machine.spawn("-p", "second", "--resume", "s")
    wait_until(lambda: len(machine.events("s", "message")) == 2, "the follower's message")
    assert len(provider.requests) == 1

    owner.kill()

    assert follower.wait().expect().stdout == "second answer\n"
    assert provider.requests[-1].user_texts == ["first", "second"]


def test_a_follower_gets_the_model_that_it_asks_for(machine, provider):
    provider.always("Yes.")
    owner = machine.spawn("--session-id", "s", "-m", "gpt-5.1", stdin=True)
    owner.send("first\n")
    wait_until(lambda: provider.requests, "the first turn")

    machine.ask("second", "--resume", "s", "-m", "gpt-5-mini")
    machine.ask("third", "--resume", "s")

    assert [request.model for request in provider.requests] == ["gpt-5.1", "gpt-5-mini", "gpt-5.1"]


def test_a_steer_joins_the_turn_and_a_queued_message_waits(
    machine, provider, target, from_elsewhere
):
    hold = Hold()
    provider.script(Reply("Looking.", [target.read(machine.file("a"))], hold=hold), "one", "two")
    running = machine.spawn("--session-id", "s", stdin=True)
    running.send("start\n")
    hold.wait()
    from_elsewhere(lambda s: s.send(UserMessage("later")))
    from_elsewhere(lambda s: s.send(UserMessage("now", steer=True)))

    hold.release()

    wait_until(lambda: len(provider.requests) == 3, "both turns")
    assert [request.user_texts for request in provider.requests[1:]] == [
        ["start", "now"],
        ["start", "now", "later"],
    ]


def test_a_command_whose_message_is_withdrawn_says_so(machine, provider, from_elsewhere):
    hold = Hold()
    provider.script(Reply("first answer", hold=hold))
    owner = machine.spawn("-p", "first", "--session-id", "s")
    hold.wait()
    follower = machine.spawn("-p", "second", "--resume", "s", "--output", "json")
    wait_until(lambda: len(machine.events("s", "message")) == 2, "the follower's message")

    assert from_elsewhere(lambda s: s.withdraw(next(iter(s.state.queue))))

    assert "withdrawn" in follower.wait().expect(1).json["error"]
    hold.release()
    assert owner.wait().expect().stdout == "first answer\n"
    assert len(provider.requests) == 1
    assert machine.run("sessions", "--output", "json").json[0]["status"] == "idle"


def test_reads_in_one_reply_run_at_once_and_a_write_waits_for_them(machine, provider, target):
    holds = {"left": Hold(), "right": Hold()}
    calls = [*(Call("task", {"description": name}) for name in holds), target.write("a", "x")]

    def answer(request):
        name = request.user_texts[0]
        if name in holds:
            return Reply(f"{name} report", hold=holds[name])
        return "done" if request.results else calls

    provider.always(answer)
    running = machine.spawn("-p", "go", "--permissions", "edits")
    for hold in holds.values():
        hold.wait()
    assert not (machine.workspace / "a").exists()

    for hold in reversed(holds.values()):
        hold.release()

    running.wait().expect()
    assert [r.text for r in provider.requests[-1].results[:2]] == ["left report", "right report"]
    assert (machine.workspace / "a").read_text() == "x"


BUGGY = """
from dex_agents_cli_core.session.history import History
from dex_agents_cli_testing.example_harness import run

History.build = lambda *_: 1 / 0
run()
"""


def test_a_bug_ends_the_turn_and_keeps_the_message(machine, provider):
    provider.script("answer")
    machine.run("-c", BUGGY, "-p", "go", "--session-id", "s", command=sys.executable).expect(1)

    assert "ZeroDivisionError" in machine.events("s", "turn_ended")[0]["error"]
    assert "answer" in machine.run("--resume", "s").expect().stdout
