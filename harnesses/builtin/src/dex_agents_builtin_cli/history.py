"""Our messages as LiteLLM's, which are Chat Completions messages with a few more fields."""

from collections.abc import Iterable
from typing import Any

from dex_agents_cli_core.harness import (
    Assistant,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolSpec,
    User,
    image_data_url,
)

Json = dict[str, Any]


def to_tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def to_message(message: Message) -> Json:
    if isinstance(message, User):
        return {"role": "user", "content": _content(message.content)}
    if isinstance(message, Assistant):
        return _assistant(message)
    content = _content((Text(message.text), *message.images))
    return {"role": "tool", "tool_call_id": message.call_id, "content": content}


def _content(blocks: tuple[Text | Image, ...]) -> str | list[Json]:
    # Some local servers' templates take only plain text.
    if len(blocks) == 1 and isinstance(blocks[0], Text):
        return blocks[0].text
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image_url", "image_url": {"url": image_data_url(block)}}
        for block in blocks
    ]


def _assistant(reply: Assistant) -> Json:
    reasoning = [block for block in reply.content if isinstance(block, Reasoning)]
    signatures = [b.signature for b in reply.content if isinstance(b, Text) and b.signature]
    optional = {
        "tool_calls": [_call(call) for call in reply.calls],
        "thinking_blocks": list(_thinking_blocks(reply)),
        "reasoning_content": "".join(b.text for b in reasoning if not b.signature),
        "provider_specific_fields": signatures and {"thought_signatures": signatures},
    }
    present = {name: value for name, value in optional.items() if value}
    return {"role": "assistant", "content": reply.text or (None if reply.calls else ""), **present}


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    converted: Json = {"type": "function", "id": call.id, "function": function}
    if call.signature:
        converted["provider_specific_fields"] = {"thought_signature": call.signature}
    return converted


def _thinking_blocks(reply: Assistant) -> Iterable[Json]:
    """Anthropic signs a block's place in the reply too, which LiteLLM keeps as `text_offset`."""
    offset = 0
    for block in reply.content:
        if isinstance(block, Text):
            offset += len(block.text)
        elif isinstance(block, Reasoning) and block.signature and not block.id:
            place = {"text_offset": offset} if offset else {}
            if block.redacted:
                yield {"type": "redacted_thinking", "data": block.signature, **place}
            else:
                signed = {"thinking": block.text, "signature": block.signature}
                yield {"type": "thinking", **signed, **place}
