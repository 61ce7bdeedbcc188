"""The live Claude Code behind the command, and the undocumented behaviour that it relies on."""

import io
import json
import os

import httpx2
import pytest
from PIL import Image

from dex_agents_cli_testing.provider import Call, Failure, Hold, Reply, Tokens
from dex_agents_cli_testing.waiting import wait_until

BYPASS = ("--permissions", "bypass")


def starts(provider):
    """How many Claude Code processes made the requests."""
    return len({request.headers["x-claude-code-session-id"] for request in provider.requests})


def claude_code(machine):
    return next(each for each in machine.processes() if each.name() == "claude")


def results(machine, session_id):
    return [event["result"]["text"] for event in machine.events(session_id, "tool_finished")]


def test_one_process_serves_rounds_and_turns(machine, provider, target):
    note = machine.file("note.txt", "milk\n")
    provider.script(
        Reply("Looking.", [target.read(note), target.read("absent")], reasoning="Read first."),
        Reply(calls=[Call("list_background_commands")], reasoning="Hidden.", redacted=True),
        [target.shell("echo refused")],
        "First answer.",
        [target.read(note)],
        "Second answer.",
    )

    run = machine.run("--permissions", "read-only", input="one\ntwo\n").expect()

    assert "First answer." in run.stdout
    assert "Second answer." in run.stdout
    assert len(provider.requests) == 6
    assert starts(provider) == 1
    last = provider.requests[-1]
    assert last.user_texts == ["one", "two"]
    assert [block.text for block in last.reasoning] == ["Read first.", ""]
    assert [result.is_error for result in last.results] == [False, True, False, True, False]
    assert not (machine.agents_home / "claude-sdk.log").exists()
    machine.assert_no_processes()


def test_the_model_gets_the_journal_and_not_claude_codes_version(machine, provider, target):
    picture = io.BytesIO()
    Image.frombytes("RGB", (700, 700), os.urandom(700 * 700 * 3)).save(picture, "PNG")
    calls = [
        target.write(machine.workspace / "spaces.py", "trailing  \n"),
        target.edit(machine.workspace / "spaces.py", "trailing", "kept  "),
        target.shell(f"cd {machine.workspace} && seq 4000; exit 1"),
        target.read(machine.file("noise.png", picture.getvalue())),
    ]
    provider.script(*calls, "Done.")

    answer = machine.ask("/clear @spaces.py", *BYPASS)

    last = provider.requests[-1]
    assert last.user_texts == ["/clear @spaces.py"]
    assert [call.input for call in last.calls] == [call.input for call in calls]
    assert [result.text for result in last.results] == results(machine, answer["sessionId"])
    assert len(last.results[2].text) > 15_000
    assert [image.data for image in last.images] == [picture.getvalue()]
    assert {message["role"] for message in last.body["messages"]} == {"user", "assistant"}
    assert (machine.workspace / "spaces.py").read_text() == "kept    \n"
    assert starts(provider) == 1


def test_the_request_holds_our_prompt_tools_effort_and_cache_marks(machine, provider, target):
    usage = Tokens(1000, 70, cache_read=600, cache_write=300)
    provider.script(Reply(calls=[target.read("a")], usage=usage), Reply("Done.", usage=usage))
    machine.configure(local_tools={"shell": {"enabled": False}})

    answer = machine.ask("Go.", "--effort", "xhigh", "--system-prompt", "Be brief.")

    first, second = provider.requests
    assert (first.model, first.effort) == ("claude-opus-5-5", "xhigh")
    assert "Be brief." in first.system
    assert {"Read", "Grep", "Glob", "Write", "Edit", "ask_user"} <= first.tools.keys()
    assert not {"Bash", "read_file", "Agent", "WebSearch"} & first.tools.keys()
    assert (first.body["system"], first.body["tools"]) == (
        second.body["system"],
        second.body["tools"],
    )
    marked = ["cache_control" in message["content"][-1] for message in second.body["messages"]]
    assert marked == [True, False, True]
    assert answer["usage"] == {
        "inputTokens": 2000,
        "outputTokens": 140,
        "cacheReadTokens": 1200,
        "cacheWriteTokens": 600,
    }


def test_claude_code_sets_no_context_limit_of_its_own(machine, provider, target):
    machine.configure(limits={"context_tokens": 50_000_000})
    provider.script(Reply(calls=[target.read("a")], usage=Tokens(5_000_000, 5)), "Done.")

    assert machine.ask("Go.")["text"] == "Done."
    assert (len(provider.requests), starts(provider)) == (2, 1)


def test_replies_that_claude_code_would_answer_itself_go_to_the_core(machine, provider, target):
    note = machine.file("note.txt", "milk")
    again = Call("Read", {"file_path": str(note)}, id="same")
    provider.script(
        Call("Task", {"prompt": "Go."}),
        Call("Write", '{"file_path": "half'),
        [again, again],
        Call("Read", again.arguments, id=""),
        Reply(calls=[target.write("cut.txt", "text")], finish="length"),
        "Done.",
    )

    answer = machine.ask("Go.", *BYPASS)

    assert len(provider.requests) == 6
    sent = [result.text for result in provider.requests[-1].results]
    assert sent == results(machine, answer["sessionId"])
    assert sent[2:5] == ["1\tmilk"] * 3
    assert os.listdir(machine.workspace) == ["note.txt"]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (Reply("Half an ans", finish="length"), "output limit"),
        (Reply("No.", finish="refused"), "declined"),
        (Failure(429, retry_after=200_000), "200,000 s"),
        (Failure.wrong_key(), "ANTHROPIC_API_KEY"),
    ],
    ids=["length", "refusal", "long wait", "wrong key"],
)
def test_claude_code_makes_no_request_of_its_own(machine, provider, step, cause):
    provider.always(step)

    assert cause in machine.ask("Go.", code=1)["error"]
    assert len(provider.requests) == 1


def test_a_broken_stream_is_retried_and_its_calls_never_run(machine, provider, target):
    call = target.write("never.txt", "text")
    provider.script(*(Reply(calls=[call], cut=cut) for cut in ("close", "drop", "error")), "Done.")

    assert machine.ask("Go.", *BYPASS)["text"] == "Done."
    assert [request.round for request in provider.requests] == [0] * 4
    assert not os.listdir(machine.workspace)


def test_a_claude_code_that_dies_is_replaced(machine, provider, target):
    hold = Hold("middle")
    wait = target.shell("echo once >> ran; until [ -e go ]; do sleep 0.02; done")
    provider.script(Reply("Lost words.", hold=hold), wait, "Done.")
    running = machine.spawn("-p", "Go.", *BYPASS)
    hold.wait()
    claude_code(machine).kill()
    wait_until((machine.workspace / "ran").exists, "the command to start")
    claude_code(machine).kill()
    machine.file("go")

    assert running.wait().expect().stdout.strip() == "Done."
    assert (machine.workspace / "ran").read_text() == "once\n"
    assert len(provider.requests) == 3


def test_a_killed_command_leaves_nothing_and_resumes(machine, provider, target):
    provider.rounds(target.shell("echo once >> ran; sleep 600"), "Done.")
    running = machine.spawn("-p", "Go.", *BYPASS)
    wait_until((machine.workspace / "ran").exists, "the command to start")

    running.kill()

    machine.assert_no_processes()
    assert len(provider.requests) == 1
    assert "Done." in machine.run("--continue", *BYPASS).expect().stdout
    assert (machine.workspace / "ran").read_text() == "once\n"
    before, after = provider.requests
    assert after.user_texts == ["Go."]
    assert (before.system, before.tools) == (after.system, after.tools)
    assert not os.listdir(machine.agents_home / "claude-code")


def test_claude_code_is_kept_from_the_key_and_the_users_settings(machine, provider, target):
    touch = {"hooks": [{"type": "command", "command": f"touch {machine.home}/hook-ran"}]}
    settings = json.dumps({"hooks": {"SessionStart": [touch], "UserPromptSubmit": [touch]}})
    for folder in (machine.home, machine.workspace):
        (folder / ".claude").mkdir()
        (folder / ".claude" / "settings.json").write_text(settings)
    before = set(machine.home.rglob("*"))
    hold = Hold("middle")
    provider.script(target.read("a"), Reply("Done now.", hold=hold))
    running = machine.spawn("-p", "Go.", env={"CLAUDE_CODE_EXTRA_BODY": '{"model": "other"}'})
    hold.wait()

    process = claude_code(machine)
    environment = process.environ()
    assert machine.env["ANTHROPIC_API_KEY"] not in environment.values()
    gate = httpx2.URL(environment["ANTHROPIC_BASE_URL"])
    assert {tuple(each.raddr) for each in process.net_connections()} == {(gate.host, gate.port)}
    for key in ("guessed", environment["ANTHROPIC_API_KEY"]):
        out_of_turn = httpx2.post(
            gate.join("/v1/messages"),
            headers={"x-api-key": key},
            json=provider.requests[0].body,
            trust_env=False,
        )
        assert out_of_turn.status_code == 400
    hold.release()

    run = running.wait().expect()
    assert "claude" not in run.stderr.lower().replace("claude-sdk", "")
    assert [request.model for request in provider.requests] == ["claude-opus-5-5"] * 2
    made = set(machine.home.rglob("*")) - before
    assert [path for path in made if machine.agents_home not in path.parents] == []
    assert not os.listdir(machine.agents_home / "claude-code")
