"""Providers that fail and models that misbehave."""

from dataclasses import replace

from dex_agents_cli_testing.conformance import on_each_harness_then_wire
from dex_agents_cli_testing.provider import Call, Failure, Hold, Reply

BYPASS = ("--permissions", "bypass")

pytestmark = on_each_harness_then_wire


def test_hopeless_failures_stop_at_once_and_others_retry_up_to_a_cap(machine, provider):
    machine.configure(limits={"model_retries": 2})
    passing = [Failure(status, retry_after=0.01) for status in (429, 503, 500)]
    provider.script(Failure.quota(), Failure(429, retry_after=3 * 86_400))
    provider.script(*passing, *passing[:2], "At last.")

    run = machine.run("--output", "json", input="one\ntwo\nthree\nfour\n").expect(1)

    quota, days, capped, answered = run.json_lines
    assert "quota is used up" in quota["error"]
    assert "259,200 s" in days["error"]
    assert "500" in capped["error"]
    assert answered["text"] == "At last."
    assert len(provider.requests) == 8
    assert run.stderr.count("retry 1 of 2 in") == run.stderr.count("retry 2 of 2 in") == 2
    assert all(word in provider.requests[-1].text for word in ("one", "two", "three", "four"))


def test_a_broken_or_stalled_stream_is_retried_and_its_calls_never_run(machine, provider, target):
    machine.configure(limits={"stall_seconds": 3, "model_retries": 20})
    doomed = Reply("Doomed.", [target.shell("touch ran")])
    stall = Hold("end")
    # A reply in between starts the waits afresh.
    for fault in ({"hold": stall}, {"cut": "close"}, {"cut": "drop"}, {"cut": "error"}):
        provider.script(replace(doomed, **fault), Call("list_background_commands"))
    provider.always("Done.")

    run = machine.run("-p", "Go.", *BYPASS).expect()

    assert run.stdout == "Done.\n"
    assert "sent nothing for 3 s" in run.stderr
    assert stall.abandoned.is_set()
    assert "Doomed" not in provider.requests[-1].text
    assert not (machine.workspace / "ran").exists()


def test_bad_calls_never_run_and_the_model_is_told_why(machine, provider, target):
    def mark(name, id):
        return replace(target.shell(f"echo {name} >> marks"), id=id)

    # Gemini sends arguments as an object, so they cannot stop halfway.
    halved = [] if target.wire == "gemini" else [Call(target.tools.shell, '{"command": "touch x')]
    provider.script(
        [Call("no_such_tool"), *halved],
        Reply(calls=[target.shell("touch x")], finish="length"),
        [mark("a", ""), mark("b", "same"), mark("c", "same")],
        mark("d", "same"),
    )
    provider.always(Call("no_such_tool"))

    result = machine.ask("Go.", *BYPASS, code=1)

    assert "only invalid tool calls, 5 times in a row" in result["error"]
    assert len(provider.requests) == 4 + 5
    unknown, *broken, cut = provider.requests[2].results
    assert "no tool 'no_such_tool'" in unknown.text
    assert ["not a valid JSON" in result.text for result in broken] == [True] * len(halved)
    assert "output limit" in cut.text
    assert not (machine.workspace / "x").exists()
    assert (machine.workspace / "marks").read_text().split() == [*"abcd"]


def test_a_missing_or_wrong_key_is_named_and_the_message_is_kept(machine, provider, target):
    provider.script(Failure.wrong_key(), "Answered.")
    no_key = dict.fromkeys(target.key_variables) | {"DEX_AGENTS_WARM": "0"}

    missing = machine.run("-p", "My message.", "--session-id", "s", env=no_key).expect(1)
    wrong = machine.run("--resume", "s").expect(1)

    assert missing.stderr.count("\n") == 1
    assert target.key_variable in missing.stderr
    assert f"refused the key in {target.key_variable}" in wrong.stderr.splitlines()[0]
    assert machine.run("--resume", "s").expect().stdout == "Answered.\n"
    assert [request.user_texts for request in provider.requests] == [["My message."]] * 2
