"""Google's Antigravity CLI."""

from agent_call import rules as r
from agent_call.parsing import Event, ParsedOutput, error_text, event_parser, usage_from
from agent_call.plan import Adapter

USAGE_KEYS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def _read_event(parsed: ParsedOutput, event: Event) -> None:
    # The stream's last event wraps the object that the json format prints alone.
    result = event["result"] if isinstance(event.get("result"), dict) else event
    parsed.session_id = result.get("conversation_id") or parsed.session_id
    if "status" not in result and "response" not in result:
        return
    parsed.stop_reason = result.get("status")
    parsed.text = result.get("response")
    parsed.structured = result.get("structured_output")
    if usage := result.get("usage"):
        parsed.usage = usage_from(usage, USAGE_KEYS, input_has_cache=True)
    if result.get("error") or result.get("status", "success").lower() != "success":
        parsed.error = error_text(result.get("error") or result["status"])


ADAPTER = Adapter(
    "antigravity",
    ("agy",),
    r.IN_PROMPT
    | {
        "prompt": lambda draft, prompt: draft.option("-p", r.never_a_flag(draft, prompt)),
        "model": r.flag("--model"),
        "effort": r.nearest(r.LOW_TO_HIGH, r.flag("--effort")),
        "permissions.mode": r.choice(
            {
                "read-only": r.approximated(
                    "the sandbox confines commands, but does not stop edits", r.switch("--sandbox")
                ),
                "edits": r.dropped("antigravity cannot allow edits alone"),
                "full-auto": r.switch("--dangerously-skip-permissions"),
                "bypass": r.switch("--dangerously-skip-permissions"),
            }
        ),
        "context.files": r.mention_files,
        "output.format": r.formats("--output-format"),
        "output.schema": r.flag("--json-schema"),
        "session.resume": r.flag("--conversation"),
        "session.continueLast": r.switch("--continue"),
    },
    event_parser(_read_event),
    default_format="json",
)
