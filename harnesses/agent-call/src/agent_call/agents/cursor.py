"""Cursor's CLI. It has no flag for tool rules, so they go in the project's .cursor/cli.json."""

import re
from collections.abc import Mapping, Sequence

from agent_call import rules as r
from agent_call.agents import claude
from agent_call.parsing import Event, ParsedOutput, event_parser, usage_from
from agent_call.plan import TMP_TOKEN, Adapter, Draft, ProjectFile, Rule
from agent_call.spec import McpServer

RULES_FILE = ".cursor/cli.json"
USAGE_KEYS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")


def _cursor_rule(rule: str, allows: bool) -> str | None:
    """None if Cursor has no such rule, or only one that would allow more."""
    tool, scope = r.split_tool_rule(rule)
    if tool in ("Read", "Grep", "Glob", "LS"):
        return f"Read({scope or '**'})"
    if tool in ("Write", "Edit", "MultiEdit", "NotebookEdit"):
        return f"Write({scope or '**'})"
    if tool == "Bash":
        words = re.sub(r"[: ]\*$", "", scope or "*").split() or ["*"]
        # Cursor matches the command's name alone, with any arguments.
        is_whole_command = len(words) == 1 and (scope or "*").endswith("*")
        return f"Shell({words[0]})" if is_whole_command or not allows else None
    if tool == "WebFetch":
        return f"WebFetch({(scope or '*').removeprefix('domain:')})"
    if parts := re.fullmatch(r"mcp__(.+?)(?:__(.+))?", rule):
        return f"Mcp({parts[1]}:{parts[2] or '*'})"
    return rule if tool in ("Shell", "Mcp") and scope else None


def _tool_rules(kind: str) -> Rule:
    def apply(draft: Draft, rules: Sequence[str]) -> None:
        mapped = {rule: _cursor_rule(rule, kind == "allow") for rule in rules}
        draft.gathered[kind] = tuple(dict.fromkeys(filter(None, mapped.values())))
        if draft.gathered[kind]:
            draft.note("approximated", f"written to {RULES_FILE} while the call runs")
        for rule in (rule for rule, translation in mapped.items() if not translation):
            draft.note("dropped", f"cursor has no rule that matches {rule}")

    return apply


def _finish(draft: Draft, prompt: str) -> None:
    draft.project_files.append(ProjectFile(RULES_FILE, **draft.gathered))
    draft.stdin = prompt


def _as_plugin(draft: Draft, servers: Mapping[str, McpServer]) -> None:
    r.mcp_file(r.switch())(draft, servers)
    draft.temp_file("plugin.json", r.as_text({"name": "agent-call", "mcpServers": "./mcp.json"}))
    draft.option("--plugin-dir", TMP_TOKEN)


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    claude.read_event(parsed, event)
    if event.get("type") == "result":
        # Its result runs together all that was said, the talk between tools included.
        parsed.text = parsed.last_text() or parsed.text
        if usage := event.get("usage"):
            parsed.usage = usage_from(usage, USAGE_KEYS, input_has_cache=False)
    if event.get("type") != "tool_call":
        return
    name, call = next(each for each in event["tool_call"].items() if isinstance(each[1], dict))
    if event["subtype"] == "started":
        parsed.add_call(event["call_id"], name.removesuffix("ToolCall"), call.get("args"))
    elif event["subtype"] == "completed":
        result = call.get("result") or {}
        output = result.get("success", result)
        parsed.add_result(event["call_id"], output, "success" not in result)


ADAPTER = Adapter(
    "cursor",
    ("agent",),
    r.IN_PROMPT
    | {
        "prompt": _finish,
        "model": r.flag("--model"),
        "effort": r.dropped("cursor has no effort flag; some models take [effort=...] in the name"),
        "permissions.mode": r.choice(
            {
                "read-only": r.approximated(
                    "ask mode, which Cursor's service enforces", r.switch("--mode", "ask")
                ),
                "edits": r.switch(),
                "full-auto": r.switch("--sandbox", "enabled"),
                "bypass": r.switch("--force", "--sandbox", "disabled"),
            }
        ),
        "permissions.allowTools": _tool_rules("allow"),
        "permissions.denyTools": _tool_rules("deny"),
        "context.dirs": r.each(r.flag("--add-dir")),
        "output.format": r.formats("--output-format"),
        "session.resume": r.joined_flag("--resume"),
        "session.continueLast": r.switch("--continue"),
        "session.id": r.approximated(
            "passed through a flag that Cursor does not document",
            r.uuid_only(r.flag("--new-session-id")),
        ),
        "mcp.servers": r.approximated("loaded as a temporary plugin", _as_plugin),
        "plugins.dirs": r.each(r.flag("--plugin-dir")),
    },
    event_parser(_read_event),
    args=("-p",),
    version_pattern=r"^\d{4}\.\d{2}\.\d{2}",
    other_commands=[("cursor-agent",)],
)
