"""Our messages as LangChain's, whose reasoning blocks differ from provider to provider."""

import base64
import json
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from dex_agents_cli_core.harness import (
    UNSIGNED_GEMINI_CALL,
    Assistant,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolReturn,
    User,
    image_base64,
)

GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
_UNSIGNED = base64.b64encode(UNSIGNED_GEMINI_CALL.encode()).decode()

Json = dict[str, Any]


def to_message(message: Message, provider: str) -> AnyMessage:
    if isinstance(message, User):
        return HumanMessage(_content(message.content))
    if isinstance(message, ToolReturn):
        return ToolMessage(
            _content((Text(message.text), *message.images)),
            tool_call_id=message.call_id,
            name=message.name,
            status="error" if message.is_error else "success",
        )
    calls = [
        {"id": call.id, "name": call.name, "args": json.loads(call.arguments)}
        for call in message.calls
    ]
    if provider not in ("openai", "anthropic", "google"):
        thoughts = "".join(b.text for b in message.content if isinstance(b, Reasoning))
        extra = {"reasoning_content": thoughts} if thoughts else {}
        return AIMessage(message.text, tool_calls=calls, additional_kwargs=extra)
    signed = {GEMINI_SIGNATURES: _gemini_signatures(message)} if provider == "google" else {}
    return AIMessage([*_blocks(message, provider)], tool_calls=calls, additional_kwargs=signed)


def for_gemini(message: AnyMessage) -> AnyMessage:
    """LangChain parses a result that looks like JSON, which would turn 1.10 into 1.1."""
    if isinstance(message, ToolMessage):
        key = "error" if message.status == "error" else "output"
        message.content = json.dumps({key: message.text})
    return message


def _content(blocks: tuple[Text | Image, ...]) -> str | list[str | Json]:
    if len(blocks) == 1 and isinstance(blocks[0], Text):
        return blocks[0].text
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image", "base64": image_base64(block), "mime_type": block.media_type}
        for block in blocks
    ]


def _blocks(reply: Assistant, provider: str) -> Iterator[Json]:
    for block in reply.content:
        if isinstance(block, Text):
            signed = {"extras": {"signature": block.signature}} if block.signature else {}
            yield {"type": "text", "text": block.text, **signed}
        elif isinstance(block, ToolCall):
            # Among the blocks, a call keeps its place and its exact text.
            if provider == "openai":
                call = {"call_id": block.id, "name": block.name, "arguments": block.arguments}
                yield {"type": "function_call", **call}
            elif provider == "anthropic":
                yield {"type": "tool_use", "id": block.id, "name": block.name, "input": {}}
        elif block.signature:
            yield _reasoning(block, provider)


def _reasoning(block: Reasoning, provider: str) -> Json:
    if provider == "openai":
        summary = [{"type": "summary_text", "text": block.text}] if block.text else []
        sealed = {"id": block.id, "encrypted_content": block.signature}
        return {"type": "reasoning", "summary": summary, **sealed}
    if block.redacted:
        return {"type": "redacted_thinking", "data": block.signature}
    return {"type": "thinking", "thinking": block.text, "signature": block.signature}


def _gemini_signatures(reply: Assistant) -> dict[str, str]:
    """LangChain adds the placeholder to the latest turn only, which would change earlier bytes."""
    first = {call.id: _UNSIGNED for call in reply.calls[:1]}
    return first | {call.id: call.signature for call in reply.calls if call.signature}
