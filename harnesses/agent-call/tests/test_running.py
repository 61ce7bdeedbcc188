"""The runner, on real processes."""

import asyncio
import json
import math
import os
import threading
from pathlib import Path

import psutil
import pytest

from agent_call import (
    CallSpec,
    SpecError,
    adapter_for,
    call_agent,
    call_agent_sync,
    custom_adapter,
    detect_agents,
    process,
)

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def shell(script, prompt_via="argv", **options):
    def args(_spec, prompt):
        return ["-c", script, "sh", *([prompt] if prompt_via == "argv" else [])]

    return custom_adapter("sh", args, prompt_via=prompt_via, **options)


def run(script, prompt="p", **fields):
    return call_agent_sync(shell(script), {"prompt": prompt} | fields)


def playing(agent, script):
    return adapter_for(agent, command=["sh", "-c", script, "sh"])


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_answer_and_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("KEPT", "key")
    result = run('echo "$1 $KEPT $NEW $(pwd -P)"', "$(x) 'a'", env={"NEW": "n"}, cwd=str(tmp_path))
    assert (result.ok, result.exit_code, result.error) == (True, 0, None)
    assert result.text == f"$(x) 'a' key n {tmp_path.resolve()}"


def test_a_large_prompt_and_a_large_answer_do_not_block_each_other():
    prompt = "é-" * 2_000_000
    assert call_agent_sync(shell("cat", "stdin"), CallSpec(prompt)).text == prompt


def test_an_agent_may_leave_its_prompt_unread():
    assert call_agent_sync(shell("exec <&-; echo hi", "stdin"), CallSpec("x" * 10**6)).text == "hi"


@pytest.mark.parametrize(
    ("script", "detail"),
    [("echo oops >&2; exit 7", "exit code 7: oops"), ("kill -9 $$", "signal 9")],
)
def test_a_failing_agent_is_a_result(script, detail):
    error = run(script).error
    assert (error.reason, error.detail) == ("nonzero-exit", detail)


def test_what_cannot_start_is_a_result(tmp_path):
    missing = call_agent_sync(adapter_for("claude", binary="no-such-agent"), CallSpec("p"))
    assert (missing.error.reason, missing.exit_code) == ("spawn-failed", None)
    assert "no-such-agent is not installed" in missing.error.detail
    assert "gone" in run("true", cwd=str(tmp_path / "gone")).error.detail


def test_a_program_planted_in_the_working_directory_is_not_run(tmp_path, monkeypatch):
    for name in ("planted", "sh"):
        (tmp_path / name).write_text("#!/bin/sh\necho planted\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f".::../{tmp_path.name}:{os.environ['PATH']}")
    assert run("env sh -c 'echo real'").text == "real"
    by_name, by_path = (
        call_agent_sync(custom_adapter(name, lambda *_: []), CallSpec("p"))
        for name in ("planted", "./planted")
    )
    assert (by_name.error.reason, by_path.text) == ("spawn-failed", "planted")


def test_a_timeout():
    result = run("sleep 600", timeoutMs=50)
    assert (result.error.reason, result.raw.timed_out) == ("timeout", True)


def test_stopping_ends_the_whole_tree_even_if_it_ignores_sigterm(monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.1)
    stop = threading.Event()
    adapter = shell("trap '' TERM; sleep 600 & echo $!; wait")
    result = call_agent_sync(adapter, CallSpec("p"), stop=stop, on_output=lambda *_: stop.set())
    assert (result.error.reason, result.exit_code) == ("aborted", -9)
    assert is_gone(result.raw.stdout)


def test_an_agent_is_asked_before_it_is_killed():
    stop = threading.Event()
    adapter = shell("trap 'echo bye; exit' TERM; echo hi; while :; do sleep 0.01; done")
    result = call_agent_sync(adapter, CallSpec("p"), stop=stop, on_output=lambda *_: stop.set())
    assert result.raw.stdout == "hi\nbye\n"


def test_nothing_starts_once_stopped(tmp_path):
    stop = threading.Event()
    stop.set()
    result = call_agent_sync(shell(f"touch {tmp_path}/ran"), CallSpec("p"), stop=stop)
    assert (result.error.reason, os.listdir(tmp_path)) == ("aborted", [])


def test_a_child_that_holds_the_output_open_does_not_hold_the_call():
    result = run("sleep 600 & echo $!")
    assert result.ok
    assert is_gone(result.text)


@pytest.mark.parametrize(("script", "stream"), [("yes", "stdout"), ("yes >&2", "stderr")])
def test_endless_output_is_cut_off_by_default(script, stream):
    result = run(script)
    assert (result.error.reason, result.raw.output_limit) == ("output-limit", stream)
    assert len(getattr(result.raw, stream)) == 64 * 1024 * 1024


@pytest.mark.parametrize(
    ("cap", "kept", "ok"), [(5, "éé", False), (5.1, "ééé", True), (math.inf, "ééé", True)]
)
def test_the_cap_falls_between_characters(cap, kept, ok):
    heard = []
    spec = CallSpec("p", max_output_bytes=cap)
    result = call_agent_sync(
        shell("printf ééé"), spec, on_output=lambda text, _: heard.append(text)
    )
    assert (result.ok, result.raw.stdout, "".join(heard)) == (ok, kept, kept)


def test_a_listener_that_raises_is_dropped():
    heard = []

    def listener(text, stream):
        heard.append(stream)
        raise RuntimeError

    result = call_agent_sync(shell("echo a; echo b >&2"), CallSpec("p"), on_output=listener)
    assert (result.text, len(heard)) == ("a", 1)


@pytest.mark.parametrize("script", [r"printf 'a\377b'", r"printf 'a\0b'"])
def test_bytes_that_are_not_text_are_no_answer(script):
    assert "not UTF-8 text" in run(script).error.detail


def test_a_parser_that_raises_is_a_result():
    result = call_agent_sync(shell("echo x", parse=json.loads), CallSpec("p"))
    assert (result.error.reason, result.raw.stdout) == ("agent-error", "x\n")


@pytest.mark.parametrize("ending", ["exit 0", "exit 1", "yes"])
def test_temp_files_are_private_and_removed(ending):
    script = f'ls -ld "$(dirname "$2")" "$2" >&2; cat "$2" >&2; {ending}'
    spec = CallSpec("p", "SYSTEM", max_output_bytes=1000)
    folder, file, content = call_agent_sync(playing("pi", script), spec).raw.stderr.split("\n")
    assert (folder[:10], file[:10], content) == ("drwx------", "-rw-------", "SYSTEM")
    assert not Path(folder.split()[-1]).exists()


@pytest.mark.parametrize(
    "answer", ['{"n": 1}', 'See [1].\n```json\n{"n": 1}\n```\nDone.', 'It is {"n": 1}, I think.']
)
def test_an_answer_that_fits_the_schema(answer):
    spec = {"prompt": "p", "output": {"schema": SCHEMA}, "env": {"ANSWER": answer}}
    assert call_agent_sync(shell('echo "$ANSWER"'), spec).structured == {"n": 1}


@pytest.mark.parametrize(
    ("event", "schema", "cause"),
    [
        ({"result": "no"}, SCHEMA, "not valid JSON"),
        ({"result": '{"n": "1"}'}, SCHEMA, "at $.n"),
        ({"result": "", "structured_output": {}}, SCHEMA, "'n' is a required property"),
        ({"result": "1"}, {"$ref": "#/$defs/gone"}, "cannot be applied"),
    ],
)
def test_an_answer_that_does_not_fit_fails_even_where_the_flag_is_native(event, schema, cause):
    env = {"EVENT": json.dumps({"type": "result"} | event)}
    spec = {"prompt": "p", "output": {"schema": schema}, "env": env}
    result = call_agent_sync(playing("claude", 'printf %s "$EVENT"'), spec)
    assert (result.ok, result.structured, result.error.reason) == (False, None, "invalid-output")
    assert cause in result.error.detail


def test_a_remote_reference_is_not_fetched(provider):
    result = run("echo 1", output={"schema": {"$ref": f"{provider.url}/schema"}})
    assert (result.ok, provider.probes) == (False, [])


def test_async_calls_overlap_and_report_in_the_loop(tmp_path):
    threads = set()

    def waiting_for(other):
        script = f'touch "$1"; until [ -e {other} ]; do sleep 0.01; done; echo "$1"'
        spec = CallSpec("ab".replace(other, ""), cwd=str(tmp_path))
        return call_agent(
            shell(script), spec, on_output=lambda *_: threads.add(threading.get_ident())
        )

    async def both():
        return await asyncio.gather(waiting_for("b"), waiting_for("a"))

    assert [result.text for result in asyncio.run(both())] == ["a", "b"]
    assert threads == {threading.get_ident()}
    with pytest.raises(SpecError):
        asyncio.run(call_agent(shell("true"), CallSpec("")))


def test_cancelling_cleans_up_first():
    async def cancel():
        heard = asyncio.Queue()
        adapter = playing("pi", 'echo $$ "$2"; exec sleep 600')
        call = call_agent(adapter, CallSpec("p", "s"), on_output=lambda t, _: heard.put_nowait(t))
        task = asyncio.create_task(call)
        pid, file = (await heard.get()).split()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert is_gone(pid)
        assert not Path(file).exists()

    asyncio.run(cancel())


def test_detection(fake, machine, monkeypatch):
    monkeypatch.setenv("PATH", str(machine.root / "bin"))
    fake("agent", "echo agent 1.0")
    fake("codex", "exit 1")
    fake("pi", 'echo "1.11.0 $1"')
    adapters = [adapter_for(name) for name in ("cursor", "codex", "pi", "claude")]
    assert [found.version for found in detect_agents(adapters)] == [
        None,
        None,
        "1.11.0 --version",
        None,
    ]
    fake("cursor-agent", "echo 2026.10.01-abc123")
    assert detect_agents(adapters[:1])[0].command == ("cursor-agent",)
    fake("agent", "echo 2026.10.01-abc123")
    assert detect_agents(adapters[:1])[0].command == ("agent",)
