"""`agent-conversation/1`: one shape for any agent's transcript, and our journal in that shape."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from dex_agents_cli_core.messages import Reasoning, Record, Text, ToolCall, Usage

if TYPE_CHECKING:
    from dex_agents_cli_core.session.events import Entry

CONVERSATION_SCHEMA = "agent-conversation/1"

Role = Literal["user", "assistant", "tool"]


class TextPart(Record, frozen=True, tag="text"):
    text: str


class ReasoningPart(Record, frozen=True, tag="reasoning"):
    text: str


class ToolCallPart(Record, frozen=True, tag="tool-call"):
    id: str
    name: str
    input: Any = None


class ToolResultPart(Record, frozen=True, tag="tool-result"):
    id: str
    """The id of the call that this answers."""
    output: str
    is_error: bool = False


Part = TextPart | ReasoningPart | ToolCallPart | ToolResultPart


class ConversationMessage(Record, frozen=True):
    role: Role
    parts: tuple[Part, ...]


class Conversation(Record, frozen=True, tag_field="schema", tag=CONVERSATION_SCHEMA):
    agent: str
    messages: tuple[ConversationMessage, ...]
    session_id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    duration_ms: int | None = None
    stop_reason: str | None = None


def assistant_text(conversation: Conversation) -> str:
    """All that the assistant said, with a blank line between the parts."""
    return "\n\n".join(
        part.text
        for message in conversation.messages
        for part in message.parts
        if message.role == "assistant" and isinstance(part, TextPart)
    )


def tool_calls(conversation: Conversation) -> list[ToolCallPart]:
    parts = (part for message in conversation.messages for part in message.parts)
    return [part for part in parts if isinstance(part, ToolCallPart)]


def conversation_from_entries(
    entries: Sequence["Entry"], agent: str, session_id: str | None = None
) -> Conversation:
    """The main thread, less what was rewound. Usage and cost cover all that was spent."""
    from dex_agents_cli_core.session import events as e

    spending = [
        entry.event.message if isinstance(entry.event, e.Reply) else entry.event
        for entry in entries
        if isinstance(entry.event, e.Reply | e.Compacted)
    ]
    costs = [each.cost_usd for each in spending]
    model = stop_reason = None
    duration = started = 0.0
    for entry in entries:
        match entry.event:
            case e.Reply(message=reply) if not entry.thread:
                model = reply.model or model
            case e.TurnStarted():
                started, stop_reason = entry.at, None
            case e.TurnEnded(status=status) if started and not entry.thread:
                duration += entry.at - started
                stop_reason = status
    return Conversation(
        agent,
        tuple(_messages(entries)),
        session_id,
        model,
        sum((each.usage for each in spending), Usage()),
        None if None in costs else sum(cost or 0.0 for cost in costs),
        round(duration * 1000),
        stop_reason,
    )


def _messages(entries: Sequence["Entry"]) -> list[ConversationMessage]:
    from dex_agents_cli_core.session import events as e
    from dex_agents_cli_core.session.state import surviving

    sent = {each.seq: each.event for each in entries if isinstance(each.event, e.UserMessage)}
    messages = []
    for entry in surviving(entries):
        match None if entry.thread else entry.event:
            case e.TurnStarted(message=seq) | e.Steered(message=seq) if seq in sent:
                message = sent[seq]
                images = [f"[image: {image.name or image.sha256}]" for image in message.images]
                parts = tuple(TextPart(text) for text in (message.text, *images) if text)
                if parts and not message.compact:
                    messages.append(ConversationMessage("user", parts))
            case e.Reply(message=reply):
                messages.append(
                    ConversationMessage("assistant", _reply_parts(entry.seq, reply.content))
                )
            case e.ToolFinished(call=call, result=result):
                part = ToolResultPart(call, result.text, result.status != "succeeded")
                messages.append(ConversationMessage("tool", (part,)))
    return messages


def _reply_parts(seq: int, content: Sequence[Text | Reasoning | ToolCall]) -> tuple[Part, ...]:
    from dex_agents_cli_core.session.conversation import parse_arguments

    parts: list[Part] = []
    calls = 0
    for block in content:
        if isinstance(block, ToolCall):
            arguments: Any
            try:
                arguments = parse_arguments(block.arguments)
            except ValueError:
                arguments = block.arguments
            # The journal's name for the call: a provider's ids can repeat.
            parts.append(ToolCallPart(f"{seq}.{calls}", block.name, arguments))
            calls += 1
        elif block.text:
            parts.append((TextPart if isinstance(block, Text) else ReasoningPart)(block.text))
    return tuple(parts)
