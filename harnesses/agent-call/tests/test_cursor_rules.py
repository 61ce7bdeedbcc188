"""Cursor's rules file is borrowed for one call and always given back."""

import base64
import json

import pytest

from agent_call import adapter_for, call_agent_sync
from dex_agents_cli_testing.waiting import wait_until

ORIGINAL = (
    b'\xef\xbb\xbf{"theme": 1,\r\n "permissions": {"allow": ["Shell(x)"], "deny": ["Shell(rm)"]}}'
)
RULES = {"allowTools": ["Read"], "denyTools": ["Write"]}


def call(folder, script="cat .cursor/cli.json", permissions=RULES, **fields):
    spec = {"prompt": "p", "cwd": str(folder), "output": {"format": "text"}} | fields
    adapter = adapter_for("cursor", command=["sh", "-c", script, "sh"])
    return call_agent_sync(adapter, spec | {"permissions": permissions})


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def project(machine):
    machine.file(".cursor/cli.json", ORIGINAL)
    return machine.workspace


def test_rules_join_the_file_for_the_call(project):
    assert json.loads(call(project).text) == {
        "theme": 1,
        "permissions": {"allow": ["Read(**)"], "deny": ["Shell(rm)", "Write(**)"]},
    }
    only_denying = call(project, permissions={"denyTools": ["Bash"]})
    assert json.loads(only_denying.text)["permissions"]["allow"] == ["Shell(x)"]


@pytest.mark.parametrize("script", ["true", "exit 1", "sleep 600", "rm -r .cursor"])
def test_the_folder_is_left_as_it_was(project, tmp_path, script):
    for folder in (project, tmp_path):
        before = contents(folder)
        call(folder, script, timeoutMs=50 if "sleep" in script else None)
        assert contents(folder) == before


@pytest.mark.parametrize("permissions", [RULES, {}])
def test_a_second_call_is_refused_and_a_killed_one_is_undone(project, machine, fake, permissions):
    before = contents(project)
    fake("agent", "touch ../started; sleep 600")
    spec = machine.root / "spec.json"
    spec.write_text(json.dumps({"run": {"agent": "cursor", "prompt": "p", "permissions": RULES}}))
    first = machine.spawn("run", spec, command="agent-call", cwd=project)
    wait_until((machine.home / "started").exists)

    refused = call(project, permissions=permissions).error
    assert (refused.reason, "another call" in refused.detail) == ("spawn-failed", True)

    first.kill()
    lock = json.loads((project / ".cursor/cli.json.agent-call.lock").read_bytes())
    assert (lock["pid"], base64.b64decode(lock["original"])) == (first.pid, ORIGINAL)
    assert call(project, "true", permissions).ok
    assert contents(project) == before


def test_the_lock_stays_if_the_file_cannot_be_put_back(project):
    result = call(project, "rm .cursor/cli.json; mkdir .cursor/cli.json")
    assert result.error.reason == "cleanup-failed"
    (project / ".cursor/cli.json").rmdir()
    assert call(project, "true").ok
    assert contents(project) == {".cursor": False, "cli.json": ORIGINAL}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cli.json", "{oops", "not a JSON object"),
        ("cli.json", '{"permissions": {"deny": "x"}}', "not a JSON object"),
        ("cli.json.agent-call.lock", "{oops", "is damaged"),
    ],
)
def test_a_file_that_is_not_understood_is_not_touched(project, name, content, cause):
    (project / ".cursor" / name).write_text(content)
    before = contents(project)
    assert cause in call(project).error.detail
    assert contents(project) == before


def test_rules_are_not_written_through_a_link(machine, tmp_path):
    (machine.workspace / ".cursor").symlink_to(tmp_path)
    assert "symbolic link" in call(machine.workspace).error.detail
    assert contents(tmp_path) == {}
