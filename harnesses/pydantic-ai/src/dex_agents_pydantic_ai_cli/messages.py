"""Our messages to and from Pydantic AI's."""

import json
from collections.abc import Iterator
from typing import Any, Literal

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from dex_agents_cli_core.harness import (
    Assistant,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolReturn,
    Usage,
    User,
    image_bytes,
)

_REDACTED = "redacted_thinking"
_GEMINI_SIGNATURE = "thought_signature"
_FINISHES: dict[str | None, Literal["stop", "length", "refused"]] = {
    "length": "length",
    "content_filter": "refused",
}


def to_message(message: Message, system: str) -> ModelMessage:
    """Pydantic AI resends reasoning only if it bears the name of the model's `system`."""
    if isinstance(message, User):
        return ModelRequest([UserPromptPart(_content(message.content))])
    if isinstance(message, ToolReturn):
        content = _content((Text(message.text), *message.images))
        outcome: Literal["failed", "success"] = "failed" if message.is_error else "success"
        return ModelRequest(
            [ToolReturnPart(message.name, content, message.call_id, outcome=outcome)]
        )
    return ModelResponse(list(_parts(message, system)), provider_name=system)


def _content(blocks: tuple[Text | Image, ...]) -> str | list[str | BinaryContent]:
    if len(blocks) == 1 and isinstance(blocks[0], Text):
        return blocks[0].text
    return [
        block.text
        if isinstance(block, Text)
        else BinaryContent(image_bytes(block), media_type=block.media_type)
        for block in blocks
    ]


def _parts(reply: Assistant, system: str) -> Iterator[ModelResponsePart]:
    for block in reply.content:
        origin: dict[str, Any] = {"provider_name": system}
        if block.signature and system.startswith("google"):
            origin["provider_details"] = {_GEMINI_SIGNATURE: block.signature}
        if isinstance(block, Text):
            yield TextPart(block.text, **origin)
        elif isinstance(block, ToolCall):
            yield ToolCallPart(block.name, block.arguments, block.id, **origin)
        # Reasoning with neither would be resent as if the model had said it aloud.
        elif block.signature or block.id:
            block_id = _REDACTED if block.redacted else block.id
            yield ThinkingPart(block.text, id=block_id, signature=block.signature, **origin)


def to_reply(response: ModelResponse) -> Assistant:
    content: list[Text | Reasoning | ToolCall] = []
    for part in response.parts:
        signature = (part.provider_details or {}).get(_GEMINI_SIGNATURE)
        if isinstance(part, TextPart):
            content.append(Text(part.content, signature))
        elif isinstance(part, ToolCallPart):
            content.append(ToolCall(part.tool_call_id, part.tool_name, arguments(part), signature))
        elif isinstance(part, ThinkingPart):
            _add_reasoning(content, part, part.signature or signature)
    used = response.usage
    usage = Usage(
        used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
    )
    return Assistant(tuple(content), usage, _FINISHES.get(response.finish_reason, "stop"))


def arguments(call: ToolCallPart) -> str:
    """Text stays as it is. Only a wire that sends an object, or nothing, has none."""
    return call.args if isinstance(call.args, str) else json.dumps(call.args or {})


def _add_reasoning(
    content: list[Text | Reasoning | ToolCall], part: ThinkingPart, signature: str | None
) -> None:
    last = content[-1] if content else None
    if part.id == _REDACTED:
        content.append(Reasoning("", signature=signature, redacted=True))
    elif part.id and isinstance(last, Reasoning) and last.id == part.id:
        # Each paragraph of one Responses item's summary comes as a part.
        text = f"{last.text}\n\n{part.content}".strip()
        content[-1] = Reasoning(text, part.id, last.signature or signature)
    else:
        content.append(Reasoning(part.content, part.id, signature))
