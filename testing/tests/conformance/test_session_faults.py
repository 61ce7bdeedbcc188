"""Full disks, odd text and histories that outgrow the window."""

import shutil

import psutil
import pytest

from dex_agents_cli_testing.conformance import (
    HARNESSES,
    on,
    on_each_harness_then_wire,
    on_each_tool_set,
)
from dex_agents_cli_testing.provider import Call, Failure, Reply
from dex_agents_cli_testing.targets import find_target
from dex_agents_cli_testing.waiting import wait_until

BYPASS = ("--permissions", "bypass")
ODD = "nul\0 esc\x1b[2J \u202eRTL \u2028 \ufeff \U0001f600 {braces} {{x}} %s <|endoftext|> \\u0000"


@pytest.mark.skipif(not psutil.LINUX, reason="needs prlimit")
@on_each_tool_set
def test_a_journal_that_cannot_grow_stops_the_turn_before_any_effect(machine, provider, target):
    marks, commands = machine.workspace / "marks", []
    effects = [target.write(marks, "written\n"), target.shell("echo once >> marks")]

    def forbid_growth(request):
        size = (machine.agents_home / "journal.db-wal").stat().st_size
        process = psutil.Process(wait_until(lambda: commands)[0].pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (size + 1, size + 1))
        return effects

    provider.script(forbid_growth, effects, "Done.")
    commands.append(machine.spawn("-p", "Go.", "--session-id", "s", *BYPASS))

    [cause] = commands[0].wait().expect(1).stderr.splitlines()
    assert "journal.db" in cause
    assert not marks.exists()
    assert machine.run("--resume", "s", *BYPASS).expect().stdout == "Done.\n"
    assert marks.read_text() == "written\nonce\n"


@on([find_target("builtin")], HARNESSES)
def test_a_disk_that_fills_up_is_named_and_loses_nothing(new_machine, provider, target):
    machine = new_machine()
    private_mounts = shutil.which("unshare") and machine.run("-rm", "true", command="unshare")
    if not private_mounts or private_mounts.code:
        pytest.skip("needs user namespaces")
    config = machine.config_file.rename(machine.home / "agent.yaml")
    fill = target.shell("echo filled >> marks; cat /dev/zero > ~/.dex/filler")
    provider.script([fill, target.shell("echo once >> marks")], "Done.")
    script = """
        mount -t tmpfs -o size=8m,mode=700 tmpfs ~/.dex
        "$@" -p Go. --session-id s 2> errors
        echo "exit $?"; cat dex-agent-workspace/marks; rm ~/.dex/filler
        "$@" --resume s
    """

    command = (target.command, "-c", config, *BYPASS)
    run = machine.run("-rm", "sh", "-c", script, "sh", *command, command="unshare").expect()

    assert run.stdout == "exit 1\nfilled\nDone.\n"
    _, cause = (machine.home / "errors").read_text().splitlines()
    assert "disk is full" in cause
    assert (machine.workspace / "marks").read_text() == "filled\nonce\n"


@on_each_harness_then_wire
def test_odd_and_empty_values_break_neither_this_turn_nor_the_next(machine, provider, target):
    typed = ODD.replace("\0", "")
    odd_file = machine.file("odd.txt", b"x" * 1024 + ODD.encode() + b"\xff\xed\xa0\x80")
    calls = [
        target.read(odd_file),
        target.read(machine.file("empty.txt")),
        target.shell("true"),
        target.shell(r"printf '\377\000\033[2J'"),
        target.write(machine.workspace / "copy.txt", typed),
        target.read(""),
        target.shell("echo \0"),
        Call(target.tools.read, {}),
    ]
    provider.script(Reply(ODD, calls, reasoning=ODD), Reply(" \n", [target.shell("true")]), "")
    provider.script(
        Reply("half \ud83d pair", [target.shell("echo \ud83d")]), "Fine.", "Still fine."
    )

    first = machine.run("--session-id", "s", *BYPASS, input=f"{typed}\nAgain.\n").expect()
    second = machine.ask("And again.", "--resume", "s")

    assert first.stdout.endswith("Fine.\n")
    assert not {"\0", "\x1b", "\u202e"} & {*first.stdout, *first.stderr}
    assert second["text"] == "Still fine."
    last = provider.requests[-1]
    assert last.user_texts[0] == typed
    assert ODD in last.messages[1].text
    assert len(last.results) == len(calls) + 2
    assert (machine.workspace / "copy.txt").read_bytes().endswith(typed.encode())


def long_loop(machine, rounds):
    """One turn that reads about 3,000 tokens a round."""
    lines = ("some words " * 12 + "\n") * 90
    pages = [machine.file(f"{n}.txt", f"page{n}\n{lines}") for n in range(rounds)]
    machine.provider.script(
        *(Reply(calls=[machine.target.read(p)], reasoning="On.") for p in pages)
    )
    machine.provider.script("Done.")


@on_each_harness_then_wire
def test_a_long_loop_stays_in_the_window_even_if_summaries_fail(machine, provider):
    machine.configure(limits={"context_tokens": 24_000})
    provider.context_window = 24_000
    summaries = iter([Failure(400, "No summary today.")])
    provider.summary = lambda _: next(summaries, "The model's own summary.")
    long_loop(machine, 14)

    assert machine.ask("Read every page.")["text"] == "Done."

    asked = [request for request in provider.requests if not request.is_compaction]
    assert len(asked) == 15
    assert all("Read every page." in request.text for request in asked)
    assert "The model's own summary." in asked[-1].text
    excerpted = next(request for request in asked if "in summary" in request.text)
    assert "own summary" not in excerpted.text
    assert "page0" in excerpted.user_texts[0]


@on_each_harness_then_wire
def test_a_history_far_past_the_real_window_is_brought_within_it(machine, provider):
    long_loop(machine, 12)
    session = machine.ask("Read every page.")["sessionId"]
    provider.context_window = provider.requests[0].input_tokens + 6000
    assert provider.requests[-1].input_tokens > 2 * provider.context_window
    provider.always("It fits.")

    result = machine.ask("What now?", "--resume", session)

    assert result["text"] == "It fits."
    assert provider.requests[-1].user_texts[-1].endswith("What now?")
    refusals = provider.take_refusals()
    assert refusals
    assert all("pass the window" in refusal for refusal in refusals), refusals
