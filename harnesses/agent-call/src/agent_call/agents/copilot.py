"""GitHub Copilot CLI."""

from collections.abc import Sequence
from typing import Any

from agent_call import rules as r
from agent_call.parsing import Event, ParsedOutput, error_text, event_parser
from agent_call.plan import TMP_TOKEN, Adapter, Draft, Rule
from agent_call.spec import McpServer

KINDS = {
    "Bash": "shell",
    **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), "write"),
    **dict.fromkeys(("Read", "Grep", "Glob", "LS"), "read"),
    "WebFetch": "url",
}


def _tool_rules(flag: str) -> Rule:
    def apply(draft: Draft, rules: Sequence[str]) -> None:
        for rule in rules:
            tool, scope = r.split_tool_rule(rule)
            if tool.startswith("mcp__"):
                tool, _, scope = tool.removeprefix("mcp__").partition("__")
            scoped = f"({scope.removeprefix('domain:')})" if scope else ""
            draft.args.append(f"{flag}={KINDS.get(tool, tool)}{scoped}")

    return apply


def _add_instructions(draft: Draft, text: str) -> None:
    draft.temp_file("agent-call.instructions.md", f'---\napplyTo: "**"\n---\n{text}\n')
    name = "COPILOT_CUSTOM_INSTRUCTIONS_DIRS"
    draft.env[name] = ",".join(filter(None, [draft.env.get(name), TMP_TOKEN]))


def _server_entry(server: McpServer) -> dict[str, Any]:
    return r.server_entry(server) | {"tools": ["*"]}


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    data = event.get("data") or {}
    if data.get("parentToolCallId") or event.get("agentId"):
        return  # A subagent's own messages.
    match event.get("type"):
        case "assistant.message":
            parsed.model = data.get("model") or parsed.model
            if data.get("reasoningText"):
                parsed.add_reasoning(data["reasoningText"])
            if data.get("content"):
                parsed.add_text(data["content"])
            for call in data.get("toolRequests") or ():
                parsed.add_call(call["toolCallId"], call["name"], call.get("arguments"))
        case "tool.execution_complete":
            failed = not data["success"]
            output = error_text(data.get("error")) if failed else data["result"].get("content")
            parsed.add_result(data["toolCallId"], output, failed)
        case "session.error":
            parsed.error = error_text(data)
        case "result":
            parsed.session_id, parsed.text = event.get("sessionId"), parsed.last_text()


ADAPTER = Adapter(
    "copilot",
    ("copilot",),
    r.IN_PROMPT
    | {
        "prompt": r.on_stdin(),
        "model": r.flag("--model"),
        "effort": r.flag("--reasoning-effort"),
        "appendSystemPrompt": r.approximated("given as custom instructions", _add_instructions),
        "permissions.mode": r.choice(
            {
                "read-only": r.approximated(
                    "writes are denied by a tool rule, with no sandbox",
                    r.switch("--deny-tool=write"),
                ),
                "edits": r.switch("--allow-tool=write"),
                "full-auto": r.approximated(
                    "all tools are allowed, with no sandbox", r.switch("--allow-all-tools")
                ),
                "bypass": r.switch("--allow-all"),
            }
        ),
        "permissions.allowTools": _tool_rules("--allow-tool"),
        "permissions.denyTools": _tool_rules("--deny-tool"),
        "context.dirs": r.each(r.flag("--add-dir")),
        "output.format": r.text_or_events(["-s"], ["--output-format", "json"]),
        "session.resume": r.joined_flag("--resume"),
        "session.continueLast": r.switch("--continue"),
        "session.id": r.uuid_only(r.flag("--session-id")),
        "mcp.servers": r.mcp_file(
            lambda draft, path: draft.option("--additional-mcp-config", f"@{path}"), _server_entry
        ),
        "plugins.dirs": r.each(r.flag("--plugin-dir")),
    },
    event_parser(_read_event),
)
