"""Claude Code. Qwen Code, Cursor and Droid modelled their events on its."""

from agent_call import rules as r
from agent_call.parsing import (
    Event,
    ParsedOutput,
    error_text,
    event_parser,
    usage_from,
)
from agent_call.plan import Adapter

USAGE_KEYS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)


def read_event(parsed: ParsedOutput, event: Event) -> None:
    if event.get("parent_tool_use_id"):
        return  # A subagent's own messages.
    parsed.session_id = event.get("session_id") or parsed.session_id
    match event.get("type"):
        case "system" if event.get("subtype") == "init":
            parsed.model = event.get("model")
        case "assistant" | "user" if isinstance(event["message"]["content"], list):
            for block in event["message"]["content"]:
                _read_block(parsed, event["type"], block)
        case "result":
            _read_result(parsed, event)


def _read_block(parsed: ParsedOutput, role: str, block: Event) -> None:
    match block["type"]:
        case "text" if role == "assistant":
            parsed.add_text(block["text"])
        case "thinking":
            parsed.add_reasoning(block["thinking"])
        case "tool_use":
            parsed.add_call(block["id"], block["name"], block.get("input"))
        case "tool_result":
            output = block.get("content")
            parsed.add_result(block["tool_use_id"], output, bool(block.get("is_error")))


def _read_result(parsed: ParsedOutput, event: Event) -> None:
    parsed.structured = event.get("structured_output")
    parsed.cost_usd = event.get("total_cost_usd")
    parsed.model = parsed.model or next(iter(event.get("modelUsage") or ()), None)
    parsed.stop_reason = event.get("stop_reason") or event.get("subtype")
    if usage := event.get("usage"):
        parsed.usage = usage_from(usage, USAGE_KEYS, input_has_cache=False)
    if event.get("is_error") or event.get("subtype", "success") != "success":
        causes = (event.get("error"), "; ".join(event.get("errors") or ()), event.get("result"))
        parsed.error = error_text(next(filter(None, causes), event.get("subtype")))
    else:
        parsed.text = event.get("result")


ADAPTER = Adapter(
    "claude",
    ("claude",),
    r.IN_PROMPT
    | {
        "prompt": r.on_stdin(),
        "model": r.flag("--model"),
        "effort": r.nearest(r.AT_LEAST_LOW, r.flag("--effort")),
        "systemPrompt": r.flag("--system-prompt"),
        "appendSystemPrompt": r.flag("--append-system-prompt"),
        "permissions.mode": r.choice(
            {
                "read-only": r.approximated(
                    "plan mode, which is a rule of the agent and no sandbox",
                    r.switch("--permission-mode", "plan"),
                ),
                "edits": r.switch("--permission-mode", "acceptEdits"),
                "full-auto": r.approximated(
                    "edits, commands and the web are allowed, with no sandbox",
                    r.switch(
                        *("--permission-mode", "acceptEdits"),
                        *("--allowedTools", "Bash,WebFetch,WebSearch"),
                    ),
                ),
                "bypass": r.switch("--dangerously-skip-permissions"),
            }
        ),
        "permissions.allowTools": r.each(r.flag("--allowedTools")),
        "permissions.denyTools": r.each(r.flag("--disallowedTools")),
        "context.dirs": r.each(r.flag("--add-dir")),
        "output.format": r.formats("--output-format", stream_json=["--verbose"]),
        "output.schema": r.flag("--json-schema"),
        "session.resume": r.joined_flag("--resume"),
        "session.continueLast": r.switch("--continue"),
        "session.id": r.uuid_only(r.flag("--session-id")),
        "session.persist": r.switch("--no-session-persistence"),
        "mcp.servers": r.mcp_file(r.flag("--mcp-config")),
        "plugins.dirs": r.each(r.flag("--plugin-dir")),
        "plugins.urls": r.each(r.flag("--plugin-url")),
        "budgetUsd": r.flag("--max-budget-usd"),
        "limits.maxTurns": r.flag("--max-turns"),
    },
    event_parser(read_event),
    args=("-p",),
)
