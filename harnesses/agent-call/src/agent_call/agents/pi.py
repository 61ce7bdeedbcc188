"""pi. It never asks and has no sandbox, so a mode only chooses its tools."""

from agent_call import rules as r
from agent_call.parsing import Event, ParsedOutput, event_parser, usage_from
from agent_call.plan import Adapter

READING = ("read", "grep", "find", "ls")
EDITING = (*READING, "edit", "write")
EVERYTHING = (*EDITING, "bash")
SPELLINGS = {name.capitalize(): [name] for name in EVERYTHING} | {
    "Glob": ["find"],
    "LS": ["ls"],
    "MultiEdit": ["edit"],
}
USAGE_KEYS = ("input", "output", "cacheRead", "cacheWrite")
NO_SANDBOX = "only the choice of tools is limited, and MCP tools stay"


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    match event.get("type"):
        case "session":
            parsed.session_id = event["id"]
        case "message_end" if event["message"]["role"] == "assistant":
            _read_reply(parsed, event["message"])
        case "message_end" if (message := event["message"])["role"] == "toolResult":
            output = message["content"]
            parsed.add_result(message["toolCallId"], output, bool(message.get("isError")))
        case "agent_end":
            parsed.text = parsed.last_text()


def _read_reply(parsed: ParsedOutput, reply: Event) -> None:
    usage = reply["usage"]
    cost = usage.get("cost", {}).get("total")
    parsed.spend(usage_from(usage, USAGE_KEYS, input_has_cache=False), cost)
    parsed.model, parsed.stop_reason = reply.get("model"), reply.get("stopReason")
    # pi exits 0 after a failure. It also retries, so a later reply clears the error.
    if parsed.stop_reason in ("error", "aborted"):
        parsed.error = reply.get("errorMessage") or parsed.stop_reason
        return
    parsed.error = None
    for block in reply["content"]:
        match block["type"]:
            case "text":
                parsed.add_text(block["text"])
            case "thinking":
                parsed.add_reasoning(block["thinking"])
            case "toolCall":
                parsed.add_call(block["id"], block["name"], block.get("arguments"))


ADAPTER = Adapter(
    "pi",
    ("pi",),
    r.IN_PROMPT
    | {
        "prompt": r.gathered_into("--tools", r.on_stdin()),
        "model": r.flag("--model"),
        "effort": lambda draft, level: draft.option("--thinking", level.replace("none", "off")),
        "systemPrompt": r.in_file("system.md", r.flag("--system-prompt")),
        "appendSystemPrompt": r.in_file("append.md", r.flag("--append-system-prompt")),
        "permissions.mode": r.choice(
            {
                "read-only": r.approximated(NO_SANDBOX, r.fixed(r.gather, READING)),
                "edits": r.approximated(NO_SANDBOX, r.fixed(r.gather, EDITING)),
                "full-auto": r.approximated(NO_SANDBOX, r.fixed(r.gather, EVERYTHING)),
                "bypass": r.fixed(r.gather, EVERYTHING),
            }
        ),
        "permissions.allowTools": r.approximated(
            "these and the mode's are the only built-in tools", r.tools_named(SPELLINGS, r.gather)
        ),
        "permissions.denyTools": r.tools_named(SPELLINGS, r.comma_list(r.flag("--exclude-tools"))),
        "context.files": r.each(lambda draft, path: draft.args.append(f"@{path}")),
        "output.format": r.text_or_events(["-p"], ["--mode", "json"]),
        "session.resume": r.flag("--session"),
        "session.continueLast": r.switch("--continue"),
        "session.id": r.flag("--session-id"),
        "session.persist": r.switch("--no-session"),
    },
    event_parser(_read_event),
)
