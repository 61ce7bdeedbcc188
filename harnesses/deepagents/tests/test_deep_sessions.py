"""Artifacts, connectors and settings."""

import os
import re
import stat
import time

import pytest

from dex_agents_cli_core.harness import session_folder
from dex_agents_cli_testing.fake_mcp import FakeMcp
from dex_agents_cli_testing.provider import Call
from dex_agents_cli_testing.waiting import wait_until
from dex_agents_deepagents_cli.artifacts import host_path, save_artifact


def lines(count):
    return "".join(f"line {number:05} of the long text\n" for number in range(count))


def read_the_saved_file(text):
    path = re.search(r"/(conversation_history|large_tool_results)/\S+", text)[0]
    return Call("read_file", {"file_path": path, "offset": 2000, "limit": 1})


def test_a_long_message_becomes_a_file_with_the_same_name_after_a_restart(machine, provider):
    provider.script(lambda request: read_the_saved_file(request.user_texts[0]), "Done.", "Again.")
    first = machine.run("-p", "-", "--output", "json", input=lines(8000)).expect().json
    machine.ask("More", "--resume", first["sessionId"])
    previews = {request.user_texts[0] for request in provider.requests}
    assert len(previews) == 1 and len(previews.pop()) < 2000
    assert provider.requests[1].results[0].text.endswith("line 02000 of the long text")


def test_a_connector_keeps_clear_of_our_names_and_its_large_result_is_saved(machine, provider):
    with FakeMcp() as mcp:
        mcp.connector_tool("grep", "drive/work/grep", "read", lines(4000))
        mcp.connector_tool("connector_grep", "drive/work/other", "read")
        machine.configure(connectors={"mcp": mcp.url})
        provider.script(
            Call("connector_connector_grep", {}),
            lambda request: read_the_saved_file(request.results[0].text),
            "Done.",
        )
        machine.ask("Go")
    assert [call.name for call in mcp.calls] == ["grep"]
    assert provider.requests[0].tools.keys() >= {"grep", "connector_grep"}
    preview, page = provider.requests[-1].results
    assert preview.text.startswith("Tool result too large") and len(preview.text) < 2000
    assert page.text.endswith("line 02000 of the long text")


def test_an_effort_and_any_option_of_its_own_are_refused(machine, provider):
    effort = machine.run("-p", "Hi", "--effort", "high")
    assert effort.code and "unsupported_reasoning_effort" in effort.stderr
    machine.configure(deepagents={"depth": 2})
    option = machine.run("-p", "Hi")
    assert option.code and "depth" in option.stderr
    assert not provider.requests


def test_artifacts_go_after_thirty_days_and_no_link_is_followed(machine, provider):
    sessions = machine.home / ".dex/agents/sessions"

    def artifact(folder, days):
        file = folder / "deepagents/large_tool_results/a.txt"
        file.parent.mkdir(parents=True)
        file.touch()
        for path in (file, *file.parents[:2]):
            os.utime(path, (time.time() - days * 86400,) * 2)
        return file

    old, recent = artifact(sessions / "old", 31), artifact(sessions / "recent", 29)
    elsewhere = artifact(machine.home / "elsewhere", 31)
    (sessions / "linked").symlink_to(machine.home / "elsewhere")
    (sessions / "half").mkdir()
    (sessions / "half/deepagents").symlink_to(elsewhere.parents[1])

    def answer(_):
        wait_until(lambda: not old.parents[1].exists(), "the old artifacts to go")
        return "Hi"

    provider.script(answer)
    machine.ask("Hi")
    assert recent.exists() and elsewhere.exists()


def test_artifact_folders_are_private_and_never_links(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (session_folder("loose") / "deepagents").mkdir(0o755, parents=True)
    path = host_path("loose", save_artifact("loose", "large_tool_results", "text"))
    levels = [path, session_folder("loose") / "deepagents", session_folder("loose")]
    assert [stat.S_IMODE(os.stat(level).st_mode) for level in levels] == [0o600, 0o700, 0o700]

    session_folder("linked").symlink_to(session_folder("loose"))
    assert save_artifact("linked", "large_tool_results", "text") is None
    with pytest.raises(OSError, match="is a link"):
        host_path("linked", "/large_tool_results/a")
