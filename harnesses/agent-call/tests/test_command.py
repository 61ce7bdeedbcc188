"""The installed `agent-call` command."""

import json
import signal
import sys
from pathlib import Path

import pytest

from agent_call.file_format import json_schema
from dex_agents_cli_core.schema_check import schema_file
from dex_agents_cli_testing.waiting import wait_until

RESULT = {
    "type": "result",
    "result": "Hello.",
    "session_id": "s1",
    "total_cost_usd": 0.25,
    "usage": {"input_tokens": 3, "output_tokens": 2},
}
ANSWER = f"printf '%s\\n' '{json.dumps(RESULT)}'"
SPEC = """\
setup: { harness: claude, other: ignored }
run:
  model: sonnet
  maxTurns: 4.0
  prompt:
    - file: prompts/answer.md
    - text: "About pull request {{pr}}."
    - input: request
  context:
    - input: diff
"""


@pytest.fixture
def run_text(machine):
    def run(text, *args, code=0):
        machine.file("spec.yml", text)
        launch = {"command": "agent-call", "cwd": machine.workspace}
        return machine.run("run", "spec.yml", *args, **launch).expect(code)

    return run


def test_a_spec_file_with_parts_and_inputs(run_text, machine, fake):
    fake("claude", f'cat > prompt.txt; echo "$@" > argv.txt; {ANSWER}')
    trusted = machine.home / "trusted/prompts"
    trusted.mkdir(parents=True)
    (trusted / "answer.md").write_bytes(b"\xef\xbb\xbfBe brief.\r\nKeep {{this}}.\r\n")
    machine.file("prompts/answer.md", "planted")
    diff = machine.file("pr.diff")
    machine.file("request.txt", "Why {{pr}}?\n")
    inputs = ["--input", "pr=7={{diff}}", "--input=request=@request.txt", "--input=diff=@pr.diff"]

    result = run_text(SPEC, "--root", trusted.parent, *inputs).json

    prompt = (machine.workspace / "prompt.txt").read_text()
    assert prompt.endswith(
        "Be brief.\nKeep {{this}}.\n\nAbout pull request 7={{diff}}.\n\nWhy {{pr}}?"
    )
    assert f"- {diff}\n" in prompt
    assert "--model sonnet" in (argv := (machine.workspace / "argv.txt").read_text())
    assert "--max-turns 4" in argv
    assert result.pop("durationMs") >= 0
    assert [note["field"] for note in result.pop("notes")] == ["context.files"]
    assert result == {
        "ok": True,
        "text": "Hello.",
        "structured": None,
        "sessionId": "s1",
        "usage": {"inputTokens": 3, "outputTokens": 2, "cacheReadTokens": 0, "cacheWriteTokens": 0},
        "costUsd": 0.25,
        "model": "sonnet",
        "error": None,
        "exitCode": 0,
        "agent": "claude",
    }


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("permissions: {mode: yolo}", "spec.yml:4: run.permissions.mode: this must be one of"),
        (
            "permissions: {denyTool: [x]}",
            'run.permissions.denyTool: unknown key. Did you mean "denyTools"',
        ),
        ("permisions: {}", 'run.permisions: unknown key. Did you mean "permissions"'),
        ("mode: read-only", 'run.mode: unknown key. Did you mean "permissions.mode"'),
        ("model: m\nstrict: true", 'spec.yml:5: strict: this belongs under "run"'),
        ("maxTurns: 0", "run.maxTurns: this must be more than 0"),
        ("maxTurns: '2'", "run.maxTurns: this must be a whole number"),
        ("permissions: {mode: }", "run.permissions.mode: this has no value"),
        (
            "mcp: {servers: {a: {url: u, headers: {K: '${GONE}'}}}}",
            "a.headers.K: the variable GONE",
        ),
        ("strict: yes", "run.strict: this must be true or false"),
        ("prompt: again", "run.prompt: this key is repeated"),
        ("session: {resume: a, id: b}", "run.session: a session takes only one"),
        ("session: {id: b}", "run.session.id: claude takes only a UUID"),
        ("output: {schema: {type: 5}}", "run.output.schema: The output schema is invalid"),
        ("systemPrompt: [{text: a, file: b}]", "run.systemPrompt[0]: this must be exactly one of"),
        ("systemPrompt: 'a {{who}}'", 'run.systemPrompt: there is no input "who"'),
        ("systemPrompt: [file: ../secret]", 'run.systemPrompt[0].file: "../secret" leads out'),
        ("systemPrompt: [file: binary]", 'binary" is not UTF-8'),
        ("context: [file: link]", 'run.context[0].file: "link" leads out'),
        ("context: [file: /etc/hosts]", "run.context[0].file: this must be a path relative"),
        ("context: [file: gone]", 'run.context[0].file: "gone" is not a file'),
        ("context: [input: word]", "run.context[0].input: context needs a file"),
    ],
)
def test_a_bad_spec_names_the_field(run_text, machine, keys, message):
    (machine.home / "secret").write_text("x")
    (machine.workspace / "link").symlink_to("../secret")
    machine.file("binary", b"\xff")
    text = f"run:\n  agent: claude\n  prompt: p\n  {keys}\n"
    finished = run_text(text, "--input", "word=w", code=2)
    assert message in finished.stderr
    assert (finished.stdout, finished.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("text", "args", "message"),
    [
        ("", [], 'a spec needs "run"'),
        ("run: [", [], "spec.yml:"),
        ("run: {agent: pi}", [], 'run: "prompt" is missing'),
        ("run: {prompt: p}", [], "run.agent is missing"),
        ("run: {prompt: p}", ["--agent", "pi,\x1b[2J"], '--agent: "\\u001b[2j" is no agent'),
        ("run: {prompt: p}", ["--input", "x"], "--input takes NAME=VALUE"),
        ("run: {prompt: p}", ["--what"], "unrecognized arguments"),
        ("run: {prompt: [input: a]}", ["--input", "a=@/dev/zero"], "over the limit"),
    ],
)
def test_other_mistakes(run_text, text, args, message):
    assert message in run_text(text, *args, code=2).stderr


def test_strict_mode(agent_call, fake, machine):
    fake("codex", "touch ran")
    refused = agent_call("--agent", "claude,codex", strict=True, maxTurns=2, code=3)
    assert "codex: limits.maxTurns is dropped" in refused.stderr
    agent_call(
        "--agent", "claude", "--dry-run", strict=True, permissions={"mode": "read-only"}, code=3
    )
    agent_call("--agent", "codex", strict=True, retries=2, code=3)
    agent_call("--agent", "codex", "--dry-run", strict=True, systemPrompt="emulated is fine")
    assert not (machine.workspace / "ran").exists()


def test_a_dropped_field_is_said_aloud(agent_call, fake):
    fake("claude", ANSWER)
    finished = agent_call(agent="claude", retries=2)
    assert "run.retries is dropped" in finished.stderr
    assert finished.json["notes"][0]["field"] == "run.retries"


def test_explaining_shows_names_and_no_values(run_text, fake):
    fake("claude", ANSWER)
    text = "run: {agent: claude, prompt: p, effort: none, env: {TOKEN: SECRET}}"
    dry, real = run_text(text, "--dry-run"), run_text(text, "--explain")
    assert (dry.stdout, real.json["ok"], dry.stderr) == ("", True, real.stderr)
    assert dry.stderr.splitlines() == [
        "agent: claude",
        "argv: claude -p --effort low --output-format stream-json --verbose",
        "stdin: the prompt",
        "env: TOKEN",
        "approximated: effort: claude has no none, so it gets low",
    ]


def test_an_agent_that_takes_no_stdin_does_not_get_ours(machine, fake):
    fake("agy", """cat; echo '{"response": "Hello."}'""")
    spec = machine.file("spec.yml", "run: {agent: antigravity, prompt: p}")
    running = machine.spawn("run", spec, command="agent-call", stdin=True)
    running.wait_for("Hello.")


@pytest.mark.parametrize(
    ("script", "reason"),
    [("head -c 9999 /dev/urandom", "agent-error"), ("yes '{'", "output-limit")],
)
def test_garbled_or_endless_output_is_a_failure(agent_call, fake, script, reason):
    fake("claude", script)
    result = agent_call(agent="claude", maxOutputBytes=10**6, code=1).json
    assert (result["ok"], result["error"]["reason"]) == (False, reason)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_no_temp_file(machine, fake, number):
    fake("pi", 'sleep 600 & echo "$2" > file.new; mv file.new file; wait')
    spec = machine.file("spec.yml", "run: {agent: pi, prompt: p, systemPrompt: s}")
    running = machine.spawn("run", spec, command="agent-call")
    wait_until((machine.home / "file").exists)
    file = Path((machine.home / "file").read_text().strip())
    assert file.exists()
    running.signal(number)
    finished = running.wait()
    if number != signal.SIGKILL:
        assert finished.expect(130).json["error"]["reason"] == "aborted"
    machine.assert_no_processes()
    wait_until(lambda: not file.parent.exists(), "the temp files to go")


def test_several_agents_side_by_side(agent_call, fake):
    fake("claude", ANSWER.replace("Hello.", "[bold]Hi\\u001b[2J"))
    fake("codex", "echo broken >&2; exit 1")
    table = agent_call("--agent", "claude=opus, codex", code=1).stdout
    rows = {line.split()[0]: line.split()[1:] for line in table.splitlines() if line.strip()}
    assert rows["claude"] == ["codex"]
    assert rows["status"] == ["ok", "nonzero-exit"]
    assert (rows["model"], rows["cost"]) == (["opus", "-"], ["$0.2500", "-"])
    assert rows["time"][1::2] == ["s", "s"]
    assert " ".join(rows["answer"]) == "[bold]Hi\\x1b[2J exit code 1: broken"


@pytest.mark.parametrize(
    ("mode", "script"),
    [
        ("read-only", "touch $3; until [ -e a -a -e b ]; do sleep 0.01; done"),
        ("edits", "mkdir busy || exit 1; sleep 0.1; rmdir busy"),
    ],
)
def test_only_readers_run_together(agent_call, fake, mode, script):
    fake("claude", f"{script}; {ANSWER}")
    results = agent_call("--agent=claude=a,claude=b", "--output=json", permissions={"mode": mode})
    assert [result["model"] for result in results.json] == ["a", "b"]


def test_listing_agents(machine, fake):
    fake("pi", "echo 1.11.0")
    command = Path(sys.executable).with_name("agent-call")
    launch = {"command": command, "env": {"PATH": str(machine.root / "bin")}}
    lines = machine.run("agents", **launch).expect().stdout.splitlines()
    assert [line.split() for line in lines if "yes" in line] == [["pi", "yes", "pi", "1.11.0"]]
    found = machine.run("agents", "--output", "json", **launch).expect().json
    assert (len(found), [each["agent"] for each in found if each["available"]]) == (16, ["pi"])


def test_a_plain_run_loads_nothing_slow(agent_call, fake):
    fake("claude", ANSWER)
    imports = agent_call(agent="claude", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "agent_call.cli" in loaded
    assert not loaded & {"asyncio", "jsonschema", "rich", "httpx", "pydantic"}


def test_the_shipped_schema_is_that_of_the_types():
    assert json.loads(schema_file("call-spec").read_bytes()) == json.loads(
        json.dumps(json_schema())
    )
