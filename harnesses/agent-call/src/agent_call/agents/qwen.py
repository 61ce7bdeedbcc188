"""Qwen Code."""

from typing import Any

from agent_call import rules as r
from agent_call.agents import claude
from agent_call.parsing import Event, ParsedOutput, event_parser, usage_from
from agent_call.plan import Adapter
from agent_call.spec import McpServer


def _server_entry(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"url" if server.type == "sse" else "httpUrl": server.url, "headers": server.headers}
    return {"command": server.command, "args": server.args, "env": server.env}


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    claude.read_event(parsed, event)
    if event.get("type") == "result":
        parsed.structured = event.get("structured_result")
        parsed.usage = usage_from(event["usage"], claude.USAGE_KEYS, input_has_cache=True)


ADAPTER = Adapter(
    "qwen",
    ("qwen",),
    r.IN_PROMPT
    | {
        "prompt": r.on_stdin(),
        "model": r.flag("--model"),
        "effort": r.approximated(
            "set as a default, which the user's own settings override",
            r.nearest(
                r.AT_LEAST_LOW,
                r.in_file(
                    "defaults.json",
                    r.variable("QWEN_CODE_SYSTEM_DEFAULTS_PATH"),
                    lambda level: {"model": {"reasoningEffort": level}},
                ),
            ),
        ),
        "systemPrompt": r.flag("--system-prompt"),
        "appendSystemPrompt": r.flag("--append-system-prompt"),
        "permissions.mode": r.choice(
            {
                "read-only": r.approximated(
                    "plan mode, which is a rule of the agent and no sandbox",
                    r.switch("--approval-mode", "plan"),
                ),
                "edits": r.switch("--approval-mode", "auto-edit"),
                "full-auto": r.approximated(
                    "edits, commands and web fetch are allowed, with no sandbox",
                    r.switch(
                        *("--approval-mode", "auto-edit"),
                        *("--allowed-tools", "run_shell_command", "--allowed-tools", "web_fetch"),
                    ),
                ),
                "bypass": r.switch("--approval-mode", "yolo"),
            }
        ),
        "permissions.allowTools": r.each(r.flag("--allowed-tools")),
        "permissions.denyTools": r.each(r.flag("--exclude-tools")),
        "context.files": r.mention_files,
        "context.dirs": r.each(r.flag("--include-directories")),
        "output.format": r.formats("--output-format"),
        "output.schema": r.flag("--json-schema"),
        "session.resume": r.joined_flag("--resume"),
        "session.continueLast": r.switch("--continue"),
        "session.id": r.uuid_only(r.flag("--session-id")),
        "session.persist": r.approximated(
            "the chat is not recorded, but other files are", r.switch("--chat-recording", "false")
        ),
        "mcp.servers": r.mcp_file(r.flag("--mcp-config"), _server_entry),
        "limits.maxTurns": r.flag("--max-session-turns"),
    },
    event_parser(_read_event),
)
