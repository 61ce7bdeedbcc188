"""Factory's Droid."""

from agent_call import rules as r
from agent_call.agents import claude
from agent_call.parsing import (
    Event,
    ParsedOutput,
    error_text,
    event_parser,
    usage_from,
)
from agent_call.plan import Adapter, Rule

SPELLINGS = {
    "Bash": ["Execute"],
    "Write": ["Create", "ApplyPatch"],
    "Edit": ["Edit", "ApplyPatch"],
    "MultiEdit": ["Edit", "ApplyPatch"],
    "WebFetch": ["FetchUrl"],
}
BY_RISK = "commands are allowed by the risk that the model gives them, with no sandbox"


def _tools(detail: str, rule: Rule) -> Rule:
    return r.approximated(detail, r.tools_named(SPELLINGS, rule, "MCP:{}/{}"))


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    claude.read_event(parsed, event)
    match event.get("type"):
        case "message" if event["role"] == "assistant":
            parsed.add_text(event["text"])
        case "reasoning":
            parsed.add_reasoning(event["text"])
        case "tool_call":
            parsed.add_call(event["id"], event["toolName"], event.get("parameters"))
        case "tool_result":
            failed = bool(event.get("isError"))
            output = error_text(event["error"]) if "error" in event else event.get("value")
            parsed.add_result(event["id"], output, failed)
        case "completion":
            parsed.text = event["finalText"]
            if usage := event.get("usage"):
                parsed.usage = usage_from(usage, claude.USAGE_KEYS, input_has_cache=False)
        case "error":
            parsed.error = parsed.error or error_text(event)


ADAPTER = Adapter(
    "droid",
    ("droid",),
    r.IN_PROMPT
    | {
        "prompt": r.gathered_into("--remove-tools", r.on_stdin()),
        "model": r.flag("--model"),
        "effort": r.nearest(r.AT_LEAST_LOW, r.flag("--reasoning-effort")),
        "appendSystemPrompt": r.in_file("append.md", r.flag("--append-system-prompt-file")),
        "permissions.mode": r.choice(
            {
                # Droid's default is read-only, but it runs a write that the model calls low-risk.
                "read-only": r.fixed(r.gather, ["Execute"]),
                "edits": r.approximated(BY_RISK, r.switch("--auto", "low")),
                "full-auto": r.approximated(BY_RISK, r.switch("--auto", "medium")),
                "bypass": r.switch("--skip-permissions-unsafe"),
            }
        ),
        "permissions.allowTools": _tools(
            "the tools are offered, within the mode", r.comma_list(r.flag("--add-tools"))
        ),
        "permissions.denyTools": _tools("the tools are taken away whole", r.gather),
        "output.format": r.formats("--output-format"),
        "session.resume": r.flag("--session-id"),
        "session.id": r.approximated(
            "droid's flag is meant for a session that exists", r.flag("--session-id")
        ),
    },
    event_parser(_read_event),
    args=("exec",),
)
