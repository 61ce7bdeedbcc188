"""Rules that name tools and commands."""

import json
import shlex

import pytest

from dex_agents_cli_core.session.policy import is_listed
from dex_agents_cli_testing.fake_mcp import FakeMcp
from dex_agents_cli_testing.provider import Call

BYPASS = ("--permissions", "bypass")


@pytest.mark.parametrize(
    ("command", "is_allowed"),
    [
        ("npm test", True),
        ("npm test -- -t 'two words' *.js", True),
        ("make && make check", True),
        ("make", False),
        ("npm tests", False),
        ("npm\u00a0test", False),
        ("X=1 npm test", False),
        *((f"npm test {more}", False) for more in ("; rm a", "& rm a", "| sh", "> a", "\nrm a")),
        *((f"npm test {more}", False) for more in ("`rm a`", "$(rm a)", "<(rm a)", "${X:=y}")),
    ],
)
def test_a_command_rule_covers_arguments_and_nothing_more(command, is_allowed):
    assert is_listed(command, ["npm test:*", "make && make check"]) is is_allowed


def test_a_command_rule_needs_a_start(machine):
    assert "empty" in machine.run("-p", "go", "--allow-command", " :*").expect(2).stderr


@pytest.mark.parametrize("shell", ["run_shell_command", "Bash", "execute"])
def test_a_rule_against_the_shell_also_holds_for_a_background_command(machine, provider, shell):
    provider.rounds(Call("start_background_command", {"command": "touch made"}), "done")
    bypass = ("--permissions", "bypass")

    machine.ask("go", *bypass, "--deny-tool", shell)
    assert "start_background_command" not in provider.requests[-1].tools
    machine.configure(hooks={"before_tool": [{"command": "echo no; false", "tools": [shell]}]})
    machine.ask("go", *bypass)
    assert "before_tool hook" in provider.requests[-1].results[0].text
    machine.configure(hooks=None, approval={"always": [shell]})
    machine.ask("go", *bypass, code=3)

    assert not (machine.workspace / "made").exists()


def test_a_rule_holds_under_another_harnesss_name_for_the_tool(machine, provider, target):
    machine.configure(approval={"always": ["Write"]})
    provider.script(target.write("a", "x"))
    machine.ask("go", "--permissions", "bypass", "--deny-tool", "WebFetch", code=3)
    assert "fetch_web_page" not in provider.requests[0].tools


@pytest.mark.parametrize("rule", ["bash", "Write,Bash", "run_*"])
def test_a_deny_rule_as_people_type_it(machine, provider, rule):
    provider.script("Done.")
    run = machine.run("-p", "go", "--deny-tool", rule).expect()
    assert "run_shell_command" not in provider.requests[0].tools
    assert "no such tool" not in run.stderr


def test_a_rule_that_would_guard_nothing_does_not_pass_in_silence(machine, provider):
    provider.script("Done.")
    assert "whole tools" in machine.run("-p", "go", "--deny-tool", "Bash(rm:*)").expect(2).stderr
    mistyped = machine.ask("go", *BYPASS, "--deny-tool", "run_shell_comand", code=1)
    assert "spelled run_shell_command" in mistyped["error"]
    assert not provider.requests

    machine.configure(approval={"always": ["notes__save"]})
    assert "notes__save, but there is no such tool" in machine.run("-p", "go").expect().stderr


def test_a_loosening_rule_takes_another_spelling_and_no_other_tool(machine, provider, target):
    provider.script(target.shell("true"), "Done.")
    machine.ask("go", "--tools", "Read,Bash", "--allow-tool", "Bash")
    assert set(provider.requests[0].tools) == {"read_file", "run_shell_command"}


@pytest.mark.parametrize("rule", ["tix__repo.delete", "mcp__tix__repo.delete", "mcp__*"])
def test_a_rule_holds_for_an_mcp_tool_that_had_to_be_renamed(machine, provider, rule):
    provider.always("Done.")
    with FakeMcp() as mcp:
        mcp.tool("repo.delete", "gone")
        machine.configure(mcp_servers={"tix": mcp.over_http})
        machine.ask("go")
        machine.ask("go", "--deny-tool", rule)
    offered = [[name for name in request.tools if "tix" in name] for request in provider.requests]
    assert list(map(len, offered)) == [1, 0]


def test_a_rule_outlasts_a_second_connection(machine, provider):
    provider.script(Call("slack_work__post"))
    with FakeMcp() as mcp:
        mcp.connector_tool("slack_work__post", "slack/work/post", "non_idempotent_write")
        machine.configure(connectors={"mcp": mcp.url}, approval={"always": ["slack_post"]})
        machine.ask("go", *BYPASS, code=3)
    assert not mcp.calls


def test_the_printed_resume_line_carries_out_the_approved_calls(machine, provider, target):
    (extra := machine.home / "an extra").mkdir()
    provider.rounds(target.write(extra / "e.txt", "x"), Call("notes__save"), "Done.")
    with FakeMcp() as mcp:
        mcp.tool("save", "saved")
        servers = {"mcpServers": {"notes": {"type": "http", **mcp.over_http}}}
        (machine.home / "mcp.json").write_text(json.dumps(servers))
        flags = ("--add-dir", "an extra", "--mcp-config", "mcp.json", "--session-id", "s")
        run = machine.run("-p", "go", *flags).expect(3)
        for code in (3, 0):
            machine.run("sessions", "approve", "s").expect()
            _, *resume = shlex.split(run.stderr.rpartition("Then:")[2])
            run = machine.run(*resume, cwd=machine.workspace).expect(code)
    assert (extra / "e.txt").read_text() == "x"
    assert [call.name for call in mcp.calls] == ["save"]
    assert "worker" in machine.run("-p", "go", "--detach", *flags[:2]).expect(2).stderr
