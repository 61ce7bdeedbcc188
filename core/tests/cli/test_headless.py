import json
import shlex
import signal
import sys

import pytest

from dex_agents_cli_testing.provider import Call, Hold, Reply, Tokens


def printed_command(text, label):
    line = next(line for line in text.splitlines() if line.startswith(label))
    return shlex.split(line.removeprefix(label))[1:]


def test_the_answer_goes_to_stdout_and_progress_to_stderr(machine, provider, target):
    provider.script(
        Reply("Looking.", [target.read(machine.file("a", "1"))]), "Clear \x1b[2J\x9b it"
    )

    run = machine.run("-p", "hi", input="never read").expect()

    assert run.stdout == "Clear \\x1b[2J\\x9b it\n"
    assert "Looking." in run.stderr and "< read_file: succeeded" in run.stderr
    assert provider.requests[0].user_texts == ["hi"]


def test_the_result_object_has_every_field(machine, provider):
    provider.script(Reply("four", usage=Tokens(input=1000, output=10, cache_read=100)))

    result = machine.run("-p", "-", "--output", "json", input="\ufeff2+2\r\n?").expect().json

    assert provider.requests[0].user_texts == ["2+2\n?"]
    assert result.pop("sessionId").startswith("example-") and result.pop("durationMs") >= 0
    assert result == {
        "ok": True,
        "text": "four",
        "structured": None,
        "usage": {
            "inputTokens": 1000,
            "outputTokens": 10,
            "cacheReadTokens": 100,
            "cacheWriteTokens": 0,
        },
        "costUsd": pytest.approx((900 * 1.75 + 100 * 0.175 + 10 * 14) / 1e6),
        "model": "gpt-5.2",
        "error": None,
        "waiting": None,
    }


def test_events_are_the_journals_entries_and_then_the_result(machine, provider):
    provider.script("hi")

    *entries, last = machine.run("-p", "hello", "--output", "events").expect().json_lines

    assert entries == machine.entries(last["result"]["sessionId"])
    types = ["session_started", "message", "turn_started", "reply", "turn_ended"]
    assert [entry["event"]["type"] for entry in entries] == types


def test_a_parked_turn_prints_commands_that_finish_it(machine, provider, target):
    project = machine.home / "my project"
    project.mkdir()
    config = machine.config_file.rename(machine.home / "my.yaml")
    provider.script(target.shell("echo once >> log"), "done")

    parked = machine.run("-p", "go", "-c", config, "-w", ".", cwd=project).expect(3)
    assert not (project / "log").exists()
    machine.run(*printed_command(parked.stderr, "Approve:")).expect()
    again = machine.run(*printed_command(parked.stderr, "Reject:")).expect(1)
    finished = machine.run(*printed_command(parked.stderr, "Then:")).expect()

    assert "does not wait for approval" in again.stderr
    assert (finished.stdout, (project / "log").read_text()) == ("done\n", "once\n")


def test_a_question_parks_the_turn_until_it_is_answered(machine, provider):
    question = {"question": "Which?", "choices": ["red", "blue"], "allows_free_text": False}
    provider.script(Call("ask_user", question), "noted")

    [waiting] = machine.ask("go", "--session-id", "s", code=3)["waiting"]
    assert (waiting["kind"], waiting["choices"]) == ("question", ["red", "blue"])
    assert "1 to 2" in machine.run("sessions", "answer", "s", "green").expect(2).stderr
    machine.run("sessions", "answer", "s", "2").expect()
    machine.run("--resume", "s").expect()

    assert provider.requests[-1].results[0].text == "blue"


def test_ctrl_c_stops_the_turn_and_term_leaves_it_open(machine, provider):
    for number, status in ((signal.SIGINT, "idle"), (signal.SIGTERM, "interrupted")):
        hold = Hold()
        provider.script(Reply("slow answer", hold=hold))
        running = machine.spawn("-p", "go")
        hold.wait()
        running.signal(number)

        assert running.wait().code == 128 + number
        assert machine.run("sessions", "--output", "json").json[0]["status"] == status


def test_a_closed_pipe_ends_the_command_quietly(machine, provider):
    provider.always("long\n" * 100_000)

    for output in ("text", "events"):
        line = f"dex-agents-example -p go --output {output} | true"
        assert machine.run("-c", line, command="sh").stderr == ""


def test_an_answer_is_retried_until_it_matches_the_schema(machine, provider):
    schema = machine.file("s.json", json.dumps({"type": "object", "required": ["n"]}))
    provider.script("prose", "{}", '```json\n{"n": 4}\n```')
    assert machine.ask("go", "--output-schema", schema)["structured"] == {"n": 4}
    assert "'n' is a required property" in provider.requests[-1].user_texts[-1]

    provider.always("never")
    assert "output schema" in machine.ask("go", "--output-schema", schema, code=1)["error"]
    assert len(provider.requests) == 3 + 4


@pytest.mark.parametrize(
    ("flags", "settings", "calls", "cause"),
    [
        ([], {"limits": {"model_calls_per_turn": 4}}, 4, "limits.model_calls_per_turn"),
        (["--max-turns", "2"], {}, 2, "--max-turns"),
        (["--max-cost", "0.3"], {}, 3, "budget of $0.3"),
        (["--max-cost", "1", "-m", "unlisted"], {}, 1, "no known price"),
    ],
)
def test_a_runaway_turn_ends_with_its_cause(
    machine, provider, target, flags, settings, calls, cause
):
    machine.configure(settings)
    provider.always(Reply(calls=[target.read(machine.file("a"))], usage=Tokens(100, 10_000)))

    assert cause in machine.ask("go", *flags, code=1)["error"]
    assert len(provider.requests) == calls


def test_flags_shape_the_instructions_and_the_tools(machine, provider, target):
    provider.script(target.shell("touch made"), target.write("denied", "x"), "done")
    flags = [
        *(
            "--system-prompt",
            "Be terse.",
            "--append-system-prompt-file",
            machine.file("m", "In verse."),
        ),
        *("--tools", "run_shell_command,write_file", "--deny-tool", "write_*"),
        *("--allow-tool", "run_*", "--file", machine.file("notes", "milk")),
    ]

    machine.ask("go", *flags)

    request = provider.requests[0]
    assert request.system.startswith("Be terse.\n\nIn verse.") and "milk" in request.user_texts[0]
    assert list(request.tools) == ["run_shell_command"]
    assert (machine.workspace / "made").exists() and not (machine.workspace / "denied").exists()


def test_no_persist_leaves_no_trace_of_the_conversation(machine, provider, target):
    provider.script(target.shell("yes marker | head -c 300000"), "done")

    machine.ask("marker", "--no-persist", "--permissions", "bypass")

    files = [path for path in (machine.home / ".dex").rglob("*") if path.is_file()]
    assert [path for path in files if b"marker" in path.read_bytes()] == []
    assert not (machine.agents_home / "journal.db").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fix the bug"], "use -p TEXT"),
        (["--nope"], "--nope"),
        (["-p", " "], "empty"),
        (["-p", "x", "--permissions", "yolo"], "yolo"),
        (["-p", "x", "--effort", "huge"], "unsupported_reasoning_effort"),
        (["-p", "x", "-w", "missing"], "not a folder"),
        (["-p", "x", "-c", "missing.yaml"], "no file missing.yaml"),
        (["-p", "x", "--session-id", "../x"], "--session-id"),
        (["-p", "x", "--max-cost", "nan"], "--max-cost"),
        (["-p", "x", "--image", "/dev/zero"], "not a regular file"),
        (["-p", "x", "--output-schema", "/dev/zero"], "larger than"),
        (["-p", "x", "--fork"], "needs --resume"),
        (["--resume", "\x1b[2J"], "no session \\x1b[2J"),
        (["--resume"], "needs an ID"),
        (["--continue"], "no session to continue"),
        (["sessions", "show"], "Usage: sessions show ID"),
        (["sessions", "delete", "../journal.db"], "no session"),
        (["sessions", "frob"], "no action"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(machine, words, cause):
    run = machine.run(*words).expect(2)

    assert cause in run.stderr and len(run.stderr.splitlines()) == 1 and run.stdout == ""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a memory cap")
@pytest.mark.parametrize(
    ("source", "cause"), [("yes", "larger than"), ("yes | head -c 5000000", "at most")]
)
def test_an_oversized_message_is_refused_under_a_memory_cap(machine, source, cause):
    run = machine.run("-c", f"ulimit -d 300000; {source} | dex-agents-example -p -", command="sh")

    assert run.code == 2 and cause in run.stderr


def test_piped_input_is_sent_as_a_file_or_said_to_be_unsent(machine, provider):
    provider.always("Fine.")

    ignored = machine.run("-p", "Review", input="+ a line\n").expect()
    attached = machine.run("-p", "Review", "--file", "-", input="+ a line\n").expect()

    assert "add --file -" in ignored.stderr and not attached.stderr
    assert not machine.run("-p", "Review", input="").expect().stderr
    assert ["+ a line" in request.text for request in provider.requests] == [False, True, False]
    assert "only once" in machine.run("-p", "-", "--file", "-", input="a").expect(2).stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["-p", "hi", "--output-format=json"], "Use --output."),
        (["resume"], "Use --resume."),
        (["-c"], "use --continue."),
        (["fix the bug"], "use -p TEXT."),
    ],
)
def test_another_agents_spelling_is_answered_with_ours(machine, words, advice):
    assert advice in machine.run(*words).expect(2).stderr
