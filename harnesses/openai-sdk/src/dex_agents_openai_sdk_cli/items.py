"""Our messages to and from the Responses API items that the Agents SDK works with."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from openai.types.responses import Response, ResponseOutputItem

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
    image_data_url,
    reasoning_item,
)


def to_items(message: Message) -> Iterator[Any]:
    if isinstance(message, User):
        yield {"role": "user", "content": [_input_part(block) for block in message.content]}
    elif isinstance(message, ToolReturn):
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
    else:
        yield from _reply_items(message)


def _input_part(block: Text | Image) -> dict[str, str]:
    if isinstance(block, Text):
        return {"type": "input_text", "text": block.text}
    return {"type": "input_image", "image_url": image_data_url(block), "detail": "auto"}


def _reply_items(reply: Assistant) -> Iterator[dict[str, Any]]:
    for block in reply.content:
        if isinstance(block, Text):
            yield {"role": "assistant", "content": block.text}
        elif isinstance(block, ToolCall):
            call = {"call_id": block.id, "name": block.name, "arguments": block.arguments}
            yield {"type": "function_call", **call}
        elif block.id and block.signature:
            yield reasoning_item(block)


def to_reply(response: Response, output: Iterable[ResponseOutputItem]) -> Assistant:
    content: list[Text | Reasoning | ToolCall] = []
    finish: Literal["stop", "length", "refused"] = "stop"
    if response.status == "incomplete":
        reason = response.incomplete_details and response.incomplete_details.reason
        finish = "refused" if reason == "content_filter" else "length"
    for item in output:
        if item.type == "function_call":
            content.append(ToolCall(item.call_id or "", item.name or "", item.arguments or ""))
        elif item.type == "reasoning":
            text = "\n\n".join(part.text for part in item.summary or item.content or ())
            content.append(Reasoning(text, item.id, item.encrypted_content))
        elif item.type == "message":
            for part in item.content:
                if part.type == "refusal":
                    finish = "refused"
                content.append(Text(part.refusal if part.type == "refusal" else part.text))
    return Assistant(tuple(content), _usage(response), finish)


def _usage(response: Response) -> Usage:
    if not (usage := response.usage):
        return Usage()
    return Usage(
        usage.input_tokens,
        usage.output_tokens,
        getattr(usage.input_tokens_details, "cached_tokens", None) or 0,
        getattr(usage.input_tokens_details, "cache_write_tokens", None) or 0,
    )
