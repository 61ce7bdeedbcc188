"""opencode."""

from agent_call import rules as r
from agent_call.parsing import (
    Event,
    ParsedOutput,
    error_text,
    event_parser,
    usage_from,
)
from agent_call.plan import Adapter, Rule


def _permissions(**verdicts: str) -> Rule:
    rule = r.fixed(r.variable("OPENCODE_PERMISSION"), verdicts)
    return r.emulated("set through OPENCODE_PERMISSION", rule)


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    parsed.session_id = event.get("sessionID") or parsed.session_id
    part = event.get("part", {})
    match event.get("type"):
        case "text":
            parsed.add_text(part["text"])
        case "reasoning":
            parsed.add_reasoning(part["text"])
        case "tool_use":
            state = part["state"]
            output = state.get("output") or state.get("error")
            parsed.add_call(part["callID"], part["tool"], state.get("input"))
            parsed.add_result(part["callID"], output, state["status"] == "error")
        case "step_finish":
            tokens = part["tokens"]
            counts = tokens | tokens.get("cache", {})
            counts["output"] += tokens.get("reasoning", 0)
            keys = ("input", "output", "read", "write")
            parsed.spend(usage_from(counts, keys, input_has_cache=False), part.get("cost"))
            parsed.stop_reason = part.get("reason")
            parsed.text = None if parsed.stop_reason == "tool-calls" else parsed.last_text()
        case "error":
            parsed.error = error_text(event["error"])


ADAPTER = Adapter(
    "opencode",
    ("opencode",),
    r.IN_PROMPT
    | {
        # As an argument, a prompt reaches the model inside added quotes, with its own escaped.
        "prompt": r.on_stdin(),
        "model": r.flag("--model"),
        "effort": r.flag("--variant"),
        "permissions.mode": r.choice(
            {
                "read-only": _permissions(edit="deny", bash="deny"),
                "edits": _permissions(edit="allow", bash="deny"),
                "full-auto": _permissions(edit="allow", bash="allow", webfetch="allow"),
                "bypass": _permissions(
                    edit="allow",
                    bash="allow",
                    webfetch="allow",
                    external_directory="allow",
                    doom_loop="allow",
                ),
            }
        ),
        "context.files": r.each(r.joined_flag("--file")),
        "output.format": r.text_or_events([], ["--format", "json"]),
        "session.resume": r.flag("--session"),
        "session.continueLast": r.switch("--continue"),
    },
    event_parser(_read_event),
    args=("run",),
)
