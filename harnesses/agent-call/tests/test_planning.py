import json
import math
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_call import (
    BUILTIN_AGENTS,
    Adapter,
    CallSpec,
    PermissionSpec,
    SpecError,
    adapter_for,
    cursor_adapter,
    custom_adapter,
    plan_call,
    template_adapter,
)
from agent_call.parsing import plain_text

AIDER = ["--message", "{prompt}", "--model={model}"]
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


def plan(agent, **fields):
    return plan_call(adapter_for(agent), {"prompt": "p"} | fields)


def test_a_typed_spec_and_a_mapping_plan_alike():
    typed = CallSpec("p", permissions=PermissionSpec(mode="edits", deny_tools=["Bash"]))
    mapping = {"mode": "edits", "denyTools": ["Bash"]}
    assert plan_call(adapter_for("claude"), typed) == plan("claude", permissions=mapping)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(["", "-", "--help ", "'\"\n"]), TEXT.filter(str.strip))
def test_any_prompt_arrives_whole_and_never_as_a_flag(start, rest):
    prompt = start + rest
    for agent in BUILTIN_AGENTS:
        planned, bare = plan(agent, prompt=prompt), plan(agent)
        if planned.stdin is None:
            assert planned.argv == (*bare.argv[:-1], " " * prompt.startswith("-") + prompt)
        else:
            assert (planned.stdin, planned.argv) == (prompt, bare.argv)


@pytest.mark.parametrize(
    ("agent", "fields", "cause"),
    [
        ("antigravity", {"prompt": "x" * 1_000_000}, "prompt: .*131,071 bytes.*1,000,000"),
        ("antigravity", {"prompt": "a\0b"}, "prompt: a NUL"),
        ("claude", {"systemPrompt": "é" * 70_000}, "systemPrompt: .*140,000"),
        ("claude", {"env": {"A": "\0"}}, "env: a NUL"),
        ("claude", {"env": {"A\n": "x"}}, "env: "),
        ("claude", {"prompt": " \n"}, "prompt: this is empty"),
        ("claude", {"prompt": "\udc80"}, "not valid Unicode"),
        ("claude", {"model": "--dangerously-skip-permissions"}, "model: "),
        ("codex", {"session": {"resume": "--last"}}, "session.resume: "),
        ("claude", {"session": {"id": "mine"}}, "session.id: .*UUID"),
        ("claude", {"session": {"resume": "a", "continueLast": True}}, "session: .*only one"),
        ("claude", {"permissions": {"mode": "yolo"}}, "permissions.mode: "),
        ("claude", {"permissions": {"denyTools": "Bash"}}, "permissions.denyTools: "),
        ("claude", {"permission": {}}, "unknown field `permission`"),
        ("claude", {"mcp": {"servers": {"a": {"command": "c", "url": "u"}}}}, "mcp.servers"),
        *(("claude", {"maxOutputBytes": v}, "maxOutputBytes: ") for v in (0, -1, math.nan, "1")),
    ],
)
def test_what_cannot_be_passed_is_refused_with_the_cause(agent, fields, cause):
    with pytest.raises(SpecError, match=cause):
        plan(agent, **fields)


def test_text_that_starts_with_a_dash_is_joined_to_its_flag():
    assert "--system-prompt=- be brief" in plan("claude", systemPrompt="- be brief").argv


def test_a_command_replaces_the_binary():
    codex = adapter_for("codex", binary="other", command=["codex", "--profile", "work"])
    assert plan_call(codex, CallSpec("p")).argv[:4] == ("codex", "--profile", "work", "exec")
    assert adapter_for("codex", binary="other", command=[]).command == ("other",)


def test_cursor_trusts_a_workspace_only_when_told_to():
    assert "--trust" not in plan("cursor").argv
    assert "--trust" in plan_call(cursor_adapter(trust_workspace=True), CallSpec("p")).argv


def test_a_resumed_deepseek_session_keeps_its_permissions():
    planned = plan("deepseek", session={"resume": "s"}, permissions={"mode": "read-only"})
    assert planned.env == {}
    assert [(n.field, n.support) for n in planned.notes] == [("permissions.mode", "dropped")]


@pytest.mark.parametrize(
    ("rule", "allowed", "denied"),
    [
        ("Read(src/**)", "Read(src/**)", "Read(src/**)"),
        ("Grep", "Read(**)", "Read(**)"),
        ("NotebookEdit(a)", "Write(a)", "Write(a)"),
        ("Shell(rm)", "Shell(rm)", "Shell(rm)"),
        ("Bash(git:*)", "Shell(git)", "Shell(git)"),
        ("Bash(git push:*)", None, "Shell(git)"),
        ("Bash(rm)", None, "Shell(rm)"),
        ("mcp__db__query", "Mcp(db:query)", "Mcp(db:query)"),
        ("WebFetch(domain:a.example)", "WebFetch(a.example)", "WebFetch(a.example)"),
        ("TodoWrite", None, None),
    ],
)
def test_cursor_rules(rule, allowed, denied):
    planned = plan("cursor", permissions={"allowTools": [rule], "denyTools": [rule]})
    (file,) = planned.project_files
    assert (file.allow, file.deny) == ((allowed,) * bool(allowed), (denied,) * bool(denied))
    assert [note.support == "dropped" for note in planned.notes] == [not allowed, not denied]


@pytest.mark.parametrize(
    ("agent", "shell"), [("pi", "bash"), ("droid", "Execute"), ("dex-builtin", "run_shell_command")]
)
def test_a_rule_on_part_of_a_tool_never_widens(agent, shell):
    allowing = plan(agent, permissions={"allowTools": ["Bash(git * main)"]})
    assert allowing.argv == plan(agent).argv
    assert "dropped" in {note.support for note in allowing.notes}
    assert shell in plan(agent, permissions={"denyTools": ["Bash(rm:*)"]}).argv


@pytest.mark.parametrize("agent", BUILTIN_AGENTS)
def test_mcp_secrets_are_never_arguments(agent):
    local = {"command": "c", "env": {"TOKEN": "SECRET"}}
    remote = {"url": "https://mcp.example", "headers": {"Authorization": "SECRET"}}
    assert "SECRET" not in str(plan(agent, mcp={"servers": {"a": local, "b": remote}}).argv)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(TEXT | st.just("\x7f"), max_size=3))
def test_codex_overrides_are_toml(args):
    argv = plan("codex", mcp={"servers": {"a": {"command": "c", "args": args}}}).argv
    assert tomllib.loads(argv[-2])["mcp_servers"]["a"]["args"] == args


def test_a_rule_on_a_whole_server_covers_all_its_tools():
    planned = plan("dex-builtin", permissions={"denyTools": ["mcp__db"]})
    assert planned.notes == () and any(word.endswith("db__*") for word in planned.argv)


def test_an_sse_server_is_noted_where_the_transport_is_missing():
    mcp = {"servers": {"a": {"type": "sse", "url": "https://mcp.example"}}}
    assert plan("claude", mcp=mcp).notes == ()
    assert [note.support for note in plan("codex", mcp=mcp).notes] == ["approximated"]


def test_deepseek_gets_one_patch_for_all_fields():
    (patch,) = plan("deepseek", model="m", effort="max", systemPrompt="s").temp_files
    rows = {row["id"]: row["config"] for row in json.loads(patch.content)}
    assert rows["agent-default-model"].items() >= {"model": "m", "reasoningEffort": "max"}.items()
    assert rows["system-prompt"]["personaPrefix"] == "s"


def test_a_custom_adapter_reports_what_it_does_not_handle():
    adapter = custom_adapter(
        "mine",
        lambda spec, prompt: ["-m", spec.model, prompt],
        command=["npx", "mine"],
        handles=["model"],
    )
    planned = plan_call(adapter, CallSpec("p", model="m", effort="low"))
    assert planned.argv == ("npx", "mine", "-m", "m", "p")
    assert [(note.field, note.support) for note in planned.notes] == [("effort", "dropped")]


def test_a_template_is_filled_once():
    planned = plan_call(template_adapter("aider", AIDER), CallSpec("--x {model}", model="m"))
    assert planned.argv == ("aider", "--message", " --x {model}", "--model=m")


@pytest.mark.parametrize(
    ("fields", "cause"), [({}, "model: .*needs"), ({"model": "m", "effort": "low"}, "effort: ")]
)
def test_a_template_refuses_what_does_not_fit(fields, cause):
    with pytest.raises(SpecError, match=cause):
        plan_call(template_adapter("aider", AIDER), CallSpec("p", **fields))


@pytest.mark.parametrize("name", ["", "../x", "a/b", "a\\b"])
def test_a_temp_file_needs_a_plain_name(name):
    rules = {"prompt": lambda draft, prompt: draft.temp_file(name, prompt)}
    with pytest.raises(SpecError, match="plain file name"):
        plan_call(Adapter("mine", ("mine",), rules, plain_text), CallSpec("p"))
