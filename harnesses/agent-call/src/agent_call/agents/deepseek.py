"""The DeepSeek Harness. It has few flags: most fields become rows of a profile patch."""

from collections.abc import Mapping
from typing import Any

from agent_call import rules as r
from agent_call.parsing import (
    Event,
    ParsedOutput,
    error_text,
    event_parser,
    usage_from,
)
from agent_call.plan import Adapter, Draft, Rule
from agent_call.spec import McpServer

# A patch replaces a row's whole configuration, so these restate what it would lose.
ROW_DEFAULTS = {
    "agent-default-model": {"provider": "deepseek-official", "model": "deepseek-v4-flash"},
    "system-prompt": {
        "personaPrefix": "You are a coding agent powered by the {{model}} model.",
        "personaSuffix": "Your working directory is {{cwd}}.",
    },
}
EFFORTS = {"none": "off", "minimal": "low", "medium": "high", "xhigh": "max"}
USAGE_KEYS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
PATCHED = "set in a profile patch"


def _set(row: str, key: str) -> Rule:
    def apply(draft: Draft, value: str) -> None:
        patch = draft.gathered.setdefault(row, {"id": row, "config": dict(ROW_DEFAULTS[row])})
        patch["config"][key] = value

    return apply


def _add_servers(draft: Draft, servers: Mapping[str, McpServer]) -> None:
    def row(name: str, server: McpServer) -> dict[str, Any]:
        config = r.server_entry(server) | {"serverName": name}
        config["transport"] = "stdio" if config.pop("type") == "stdio" else "streamable-http"
        return {"id": f"mcp-{name}", "name": "@deepseek-ai/dsh-mcp-client", "config": config}

    draft.gathered["servers"] = {"insert": [row(*each) for each in servers.items()]}


def _set_mode(draft: Draft, mode: str) -> None:
    if draft.spec.session.resume:
        draft.note("dropped", "a resumed session keeps the permissions that it began with")
        return
    names = {"read-only": "read-only", "bypass": "danger-full-access"}
    draft.env["DSH_PERMISSION_MODE"] = names.get(mode, "workspace-write")
    if mode == "edits":
        draft.note("approximated", "workspace-write also runs commands, in the sandbox")
    else:
        draft.note("emulated", "set through DSH_PERMISSION_MODE")


def _finish(draft: Draft, prompt: str) -> None:
    if draft.gathered:
        # The launcher's own flags go before the profile's.
        patch = draft.temp_file("patch.yml", r.as_text(list(draft.gathered.values())))
        draft.args[:0] = ["--patch", patch]
    r.on_stdin("-")(draft, prompt)


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    match event.get("type"):
        case "session":
            parsed.session_id = event["sessionId"]
        case "text":
            parsed.add_text(event["text"])
        case "thinking":
            parsed.add_reasoning(event["text"])
        case "tool_call":
            parsed.add_call(event["callId"], event["tool"], event.get("input"))
        case "tool_result":
            output = event.get("result")
            parsed.add_result(event["callId"], output, event.get("status") == "error")
        case "status" if event.get("usage"):
            parsed.spend(usage_from(event["usage"], USAGE_KEYS, input_has_cache=False))
        case "final":
            parsed.text = event["text"]
        case "error":
            parsed.error = error_text(event)


ADAPTER = Adapter(
    "deepseek",
    ("dsh",),
    r.IN_PROMPT
    | {
        "prompt": _finish,
        "model": r.approximated(PATCHED, _set("agent-default-model", "model")),
        "effort": r.approximated(
            PATCHED, r.nearest(EFFORTS, _set("agent-default-model", "reasoningEffort"))
        ),
        "systemPrompt": r.approximated(
            "it replaces the persona, not the whole prompt", _set("system-prompt", "personaPrefix")
        ),
        "appendSystemPrompt": _set("system-prompt", "personaSuffix"),
        "permissions.mode": _set_mode,
        "output.format": r.text_or_events([], ["--json"]),
        "session.resume": r.flag("--session-id"),
        "mcp.servers": r.approximated(PATCHED, r.without_sse(_add_servers)),
    },
    event_parser(_read_event),
    args=("--profile", "headless"),
)
