"""Short words for what happens in a session, shared by every front end."""

from contextlib import suppress

from dex_agents_cli_core.messages import ToolCall, ToolResult
from dex_agents_cli_core.session.conversation import parse_arguments
from dex_agents_cli_core.text import one_line

_TELLING_ARGUMENTS = (
    *("command", "pattern", "path", "file_path", "url", "selector"),
    *("question", "description", "query", "name", "id"),
)


def call_subject(call: ToolCall, width: int = 100) -> str:
    """The argument that says most about the call, on one printable line."""
    with suppress(ValueError):
        arguments = parse_arguments(call.arguments)
        for name in _TELLING_ARGUMENTS:
            if isinstance(value := arguments.get(name), str):
                return one_line(value, width)
        if isinstance(todos := arguments.get("todos"), list):
            return one_line(" ".join(map(_checklist_item, todos[:20])), width)
        if not arguments:
            return ""
    return one_line(call.arguments, width)


def _checklist_item(todo: object) -> str:
    fields = todo if isinstance(todo, dict) else {}
    mark = {"completed": "x", "in_progress": ">"}.get(str(fields.get("status")), " ")
    return f"[{mark}] {fields.get('content', '')}"


def call_title(call: ToolCall, width: int = 100) -> str:
    return f"{one_line(call.name, 80)} {call_subject(call, width)}".rstrip()


def result_words(result: ToolResult, width: int = 100) -> str:
    if result.summary:
        return one_line(result.summary, width)
    return "done" if result.status == "succeeded" else one_line(result.text, width)
