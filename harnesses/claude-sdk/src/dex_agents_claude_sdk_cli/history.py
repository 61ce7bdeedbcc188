"""The journal's history as Anthropic messages."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from msgspec import Raw, json

from dex_agents_cli_core.harness import (
    Assistant,
    ConvertedHistory,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolReturn,
    image_base64,
)

Json = dict[str, Any]


class EncodedHistory:
    def __init__(self) -> None:
        self._blocks = ConvertedHistory(_encoded_blocks)

    def __call__(self, history: Sequence[Message]) -> list[Json]:
        messages: list[Json] = [
            {"role": role, "content": [block for _, block in blocks]}
            for role, blocks in groupby(self._blocks(history), itemgetter(0))
        ]
        # The cache looks back only 20 blocks from a mark, so the last request's end keeps one.
        for message in messages[-3::2] if len(messages) > 2 else messages[-1:]:
            last = json.decode(message["content"][-1])
            message["content"][-1] = last | {"cache_control": {"type": "ephemeral"}}
        return messages


def _encoded_blocks(message: Message) -> Iterable[tuple[str, Raw]]:
    role = "assistant" if isinstance(message, Assistant) else "user"
    parts = [message] if isinstance(message, ToolReturn) else message.content
    # The provider refuses reasoning that it did not sign.
    kept = (part for part in parts if not isinstance(part, Reasoning) or part.signature)
    return [(role, Raw(json.encode(_block(part)))) for part in kept]


def _block(part: Text | Image | Reasoning | ToolCall | ToolReturn) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            source = {"type": "base64", "media_type": part.media_type, "data": image_base64(part)}
            return {"type": "image", "source": source}
        case Reasoning(redacted=True):
            return {"type": "redacted_thinking", "data": part.signature}
        case Reasoning():
            return {"type": "thinking", "thinking": part.text, "signature": part.signature}
        case ToolCall():
            arguments = Raw(part.arguments)
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
        case ToolReturn():
            return {
                "type": "tool_result",
                "tool_use_id": part.call_id,
                "content": [_block(Text(part.text)), *map(_block, part.images)],
                "is_error": part.is_error,
            }
