"""OpenAI's Responses API, used with nothing stored at OpenAI: reasoning travels encrypted."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from dex_agents_cli_core.messages import (
    Assistant,
    Delta,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolReturn,
    Usage,
    User,
)
from dex_agents_cli_core.models.conversion import image_data_url
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.seam import Emit

Json = dict[str, Any]

_DELTA_KINDS: dict[str, Literal["text", "reasoning", "arguments"]] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "arguments",
}


def responses_include(model: str) -> list[Any]:
    """Models that do not reason refuse a request for encrypted reasoning."""
    return [] if re.search(r"gpt-[34]|chat-latest", model) else ["reasoning.encrypted_content"]


def responses_input(history: Sequence[Message]) -> list[Any]:
    return [item for message in history for item in _items(message)]


def _items(message: Message) -> Iterator[Json]:
    if isinstance(message, User):
        yield {"role": "user", "content": [_input_part(block) for block in message.content]}
    elif isinstance(message, ToolReturn):
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
    else:
        yield from _reply_items(message)


def _input_part(block: Text | Image) -> Json:
    if isinstance(block, Text):
        return {"type": "input_text", "text": block.text}
    return {"type": "input_image", "image_url": image_data_url(block), "detail": "auto"}


def _reply_items(reply: Assistant) -> Iterator[Json]:
    for block in reply.content:
        if isinstance(block, Text):
            # OpenAI infers the type, but llama.cpp does not.
            yield {"type": "message", "role": "assistant", "content": block.text}
        elif isinstance(block, ToolCall):
            call = {"call_id": block.id, "name": block.name, "arguments": block.arguments}
            yield {"type": "function_call", **call}
        elif block.id and block.signature:
            yield {
                "type": "reasoning",
                "id": block.id,
                "encrypted_content": block.signature,
                "summary": [{"type": "summary_text", "text": block.text}] if block.text else [],
            }


class ResponsesReply:
    """Reads the stream's events, as the pydantic models of any client."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._response: Json | None = None

    def add(self, event: Any) -> None:
        if kind := _DELTA_KINDS.get(event.type):
            self._emit(Delta(kind, event.delta))
        elif event.type in ("response.completed", "response.incomplete"):
            # The response also repeats the instructions and every tool.
            wanted = {"output", "usage", "status", "incomplete_details"}
            self._response = event.response.model_dump(include=wanted, warnings=False)
        elif event.type in ("error", "response.failed"):
            fields = event.model_dump(warnings=False)
            error = fields.get("response", fields).get("error") or fields
            raise ModelError.from_response(200, json.dumps(error))

    def finished(self) -> Assistant:
        if (response := self._response) is None:
            raise ModelError.cut_off()
        content: list[Text | Reasoning | ToolCall] = []
        finish: Literal["stop", "length", "refused"] = "stop"
        if response["status"] == "incomplete":
            reason = (response["incomplete_details"] or {}).get("reason")
            finish = "refused" if reason == "content_filter" else "length"
        for item in response["output"]:
            if item["type"] == "function_call":
                content.append(ToolCall(item.get("call_id") or "", item["name"], item["arguments"]))
            elif item["type"] == "reasoning":
                parts = item.get("summary") or item.get("content") or ()
                text = "\n\n".join(part["text"] for part in parts)
                content.append(Reasoning(text, item.get("id"), item.get("encrypted_content")))
            elif item["type"] == "message":
                for part in item["content"]:
                    if part["type"] == "refusal":
                        finish = "refused"
                    content.append(Text(part.get("refusal") or part.get("text") or ""))
        return Assistant(tuple(content), _usage(response["usage"] or {}), finish)


def _usage(usage: Json) -> Usage:
    details = usage.get("input_tokens_details") or {}
    return Usage(
        usage.get("input_tokens") or 0,
        usage.get("output_tokens") or 0,
        details.get("cached_tokens") or 0,
        details.get("cache_write_tokens") or 0,
    )
