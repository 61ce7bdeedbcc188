"""Codex CLI."""

import json
import shlex
from collections.abc import Mapping, Sequence

from agent_call import rules as r
from agent_call.parsing import (
    Event,
    ParsedOutput,
    error_text,
    event_parser,
    usage_from,
)
from agent_call.plan import Adapter, Draft
from agent_call.spec import McpServer

USAGE_KEYS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")


def _toml(value: str | Sequence[str] | Mapping[str, str]) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    # JSON's strings and arrays are TOML's too, but for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _configure(draft: Draft, key: str, value: str | Sequence[str] | Mapping[str, str]) -> None:
    draft.args += ["-c", f"{key}={_toml(value)}"]


def _pass_servers(draft: Draft, servers: Mapping[str, McpServer]) -> None:
    """Overrides are arguments, which any local user can read, so secrets go another way."""
    for name, server in servers.items():
        key = f"mcp_servers.{name}"
        if server.url:
            _configure(draft, f"{key}.url", server.url)
            if headers := {h: draft.secret_variable(v) for h, v in server.headers.items()}:
                _configure(draft, f"{key}.env_http_headers", headers)
            continue
        argv = [server.command or "", *server.args]
        if server.env:
            exports = "".join(f"export {k}={shlex.quote(v)}\n" for k, v in server.env.items())
            script = draft.temp_file(f"mcp-{name}.sh", exports + 'exec "$@"\n')
            argv = ["/bin/sh", script, *argv]
        _configure(draft, f"{key}.command", argv[0])
        _configure(draft, f"{key}.args", argv[1:])


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    match event.get("type"):
        case "thread.started":
            parsed.session_id = event["thread_id"]
        case "item.completed":
            _read_item(parsed, event["item"])
        case "turn.completed":
            # An earlier `error` event was a retry that worked.
            parsed.text, parsed.error, parsed.stop_reason = parsed.last_text(), None, "completed"
            parsed.spend(usage_from(event["usage"], USAGE_KEYS, input_has_cache=True))
        case "turn.failed" | "error":
            parsed.error = error_text(event.get("error") or event)


def _read_item(parsed: ParsedOutput, item: Event) -> None:
    def add_call(name: str, arguments: object, output: object) -> None:
        parsed.add_call(item["id"], name, arguments)
        failed = item.get("status") in ("failed", "declined")
        parsed.add_result(item["id"], output, failed)

    match kind := item["type"]:
        case "agent_message":
            parsed.add_text(item["text"])
        case "reasoning":
            parsed.add_reasoning(item["text"])
        case "command_execution":
            add_call(kind, {"command": item["command"]}, item.get("aggregated_output"))
        case "file_change":
            add_call(kind, {"changes": item["changes"]}, item.get("status"))
        case "web_search":
            add_call(kind, {"query": item.get("query")}, None)
        case "mcp_tool_call":
            output = item.get("error") or (item.get("result") or {}).get("content")
            add_call(f"mcp__{item['server']}__{item['tool']}", item.get("arguments"), output)


ADAPTER = Adapter(
    "codex",
    ("codex",),
    r.IN_PROMPT
    | {
        "prompt": r.on_stdin("-"),
        "model": r.flag("--model"),
        "effort": lambda draft, level: _configure(draft, "model_reasoning_effort", level),
        "permissions.mode": r.choice(
            {
                "read-only": r.switch("--sandbox", "read-only"),
                "edits": r.switch("--sandbox", "workspace-write"),
                "full-auto": r.switch("--sandbox", "workspace-write"),
                "bypass": r.switch("--dangerously-bypass-approvals-and-sandbox"),
            }
        ),
        "context.dirs": r.each(r.flag("--add-dir")),
        "output.format": r.text_or_events([], ["--json"]),
        "output.schema": r.in_file("schema.json", r.flag("--output-schema")),
        "session.resume": r.flag("resume"),
        "session.continueLast": r.switch("resume", "--last"),
        "session.persist": r.switch("--ephemeral"),
        "mcp.servers": r.without_sse(_pass_servers),
    },
    event_parser(_read_event),
    args=("exec", "--skip-git-repo-check"),
)
