"""What an adapter reads from an agent's output, and the tools for reading it."""

import re
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any

import msgspec

from dex_agents_cli_core.conversation_format import (
    Part,
    ReasoningPart,
    Role,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from dex_agents_cli_core.messages import Usage

Event = dict[str, Any]

# JavaScript cuts text between the halves of a surrogate pair, and writes the half as an escape.
_ESCAPES = r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)"


class ParsedOutput(msgspec.Struct):
    text: str | None = None
    """The final answer. None, with no error, means that the output ended too early."""
    structured: Any = None
    session_id: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    model: str | None = None
    error: str | None = None
    stop_reason: str | None = None
    parts: list[tuple[Role, Part]] = []
    """The transcript, in order."""
    events: list[Any] = []

    def add_text(self, text: str) -> None:
        self.parts.append(("assistant", TextPart(text)))

    def add_reasoning(self, text: str) -> None:
        self.parts.append(("assistant", ReasoningPart(text)))

    def add_call(self, call_id: str, name: str, arguments: Any) -> None:
        self.parts.append(("assistant", ToolCallPart(call_id, name, arguments)))

    def add_result(self, call_id: str, content: Any, is_error: bool) -> None:
        self.parts.append(("tool", ToolResultPart(call_id, _content_text(content), is_error)))

    def last_text(self) -> str:
        """What the assistant said after its last use of a tool."""
        since = takewhile(lambda each: each[0] == "assistant", reversed(self.parts))
        return "\n\n".join([part.text for _, part in since if isinstance(part, TextPart)][::-1])

    def spend(self, usage: Usage, cost_usd: float | None = None) -> None:
        self.usage = (self.usage or Usage()) + usage
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + cost_usd


Parser = Callable[[str], ParsedOutput]


def plain_text(stdout: str) -> ParsedOutput:
    return ParsedOutput(stdout.strip())


def decode_json(text: str) -> Any:
    if "\\ud" in text or "\\uD" in text:
        text = re.sub(_ESCAPES, lambda found: "\ufffd" if found[1] else found[0], text)
    return msgspec.json.decode(text)


def json_events(stdout: str) -> list[Event]:
    """One JSON object, an array of them, or one on each line among lines of plain logging."""
    try:
        whole = decode_json(stdout)
    except msgspec.DecodeError:
        return [decode_json(line) for line in re.findall(r'(?m)^\{ ?".*', stdout)]
    return whole if isinstance(whole, list) else [whole]


def event_parser(read: Callable[[ParsedOutput, Event], None]) -> Parser:
    def parse(stdout: str) -> ParsedOutput:
        parsed = ParsedOutput(events=json_events(stdout))
        for event in parsed.events:
            read(parsed, event)
        return parsed

    return parse


def usage_from(
    counts: Mapping[str, Any], keys: tuple[str, str, str, str], *, input_has_cache: bool
) -> Usage:
    """`keys` name the input, output, cache read and cache write counts."""
    given, output, read, written = (counts.get(key) or 0 for key in keys)
    return Usage(given if input_has_cache else given + read + written, output, read, written)


def _content_text(content: Any) -> str:
    """A tool's result, which may be text, content blocks or any other JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(block, dict) for block in content):
        return "\n".join(block.get("text", f"[{block.get('type')}]") for block in content)
    return msgspec.json.encode(content).decode()


def error_text(error: Any) -> str:
    """An error, which may be text or an object that holds a message at some depth."""
    if isinstance(error, dict) and (inner := error.get("message") or error.get("data")):
        return error_text(inner)
    return _content_text(error) or "the agent reported an error"
