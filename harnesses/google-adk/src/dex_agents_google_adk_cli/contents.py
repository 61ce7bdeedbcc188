"""Our messages to and from Gemini contents."""

import base64
import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from google.adk.models.llm_response import LlmResponse
from google.genai.types import Content, FinishReason, FunctionCall, FunctionResponse, Part

from dex_agents_cli_core.harness import (
    UNSIGNED_GEMINI_CALL,
    Assistant,
    Block,
    Emit,
    Message,
    ModelError,
    StreamedBlocks,
    Text,
    ToolCall,
    ToolReturn,
    Usage,
    User,
    image_bytes,
)

_REFUSALS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")


def to_contents(history: Sequence[Message]) -> list[Content]:
    """Gemini wants all results of one reply in one content."""
    return [
        Content(
            role="model" if kind is Assistant else "user",
            parts=[part for message in neighbours for part in _parts(message)],
        )
        for kind, neighbours in groupby(history, type)
    ]


def _parts(message: Message) -> Iterator[Part]:
    if isinstance(message, User):
        for block in message.content:
            if isinstance(block, Text):
                yield Part(text=block.text)
            else:
                yield Part.from_bytes(data=image_bytes(block), mime_type=block.media_type)
    elif isinstance(message, ToolReturn):
        result = {"error" if message.is_error else "output": message.text}
        answer = FunctionResponse(id=message.call_id, name=message.name, response=result)
        yield Part(function_response=answer)
    else:
        yield from _reply_parts(message)


def _reply_parts(reply: Assistant) -> Iterator[Part]:
    # Of parallel calls, Gemini signs and checks only the first.
    placeholder: bytes | None = UNSIGNED_GEMINI_CALL.encode()
    for block in reply.content:
        signature = base64.b64decode(block.signature, b"-_") if block.signature else None
        if isinstance(block, ToolCall):
            call = FunctionCall(id=block.id, name=block.name, args=json.loads(block.arguments))
            yield Part(function_call=call, thought_signature=signature or placeholder)
            placeholder = None
        elif isinstance(block, Text):
            yield Part(text=block.text, thought_signature=signature)
        elif signature:
            yield Part(text=block.text, thought=True, thought_signature=signature)


class StreamedReply(StreamedBlocks):
    """Built from the chunks, since ADK's own sum of them drops a repeated call."""

    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._last = LlmResponse()

    def add(self, response: LlmResponse) -> None:
        self._last = response
        if response.partial and response.content:
            for part in response.content.parts or ():
                self._add_part(part)

    def _add_part(self, part: Part) -> None:
        if call := part.function_call:
            block = self.start(Block("arguments", id=call.id or "", name=call.name or ""))
            self.write(block, json.dumps(call.args or {}, ensure_ascii=False))
        elif part.text or part.thought_signature:
            block = self.current("reasoning" if part.thought else "text")
            self.write(block, part.text or "")
        else:
            return
        if part.thought_signature:
            block.signature = base64.b64encode(part.thought_signature).decode()

    def finished(self) -> Assistant:
        return Assistant(self.content(), self._usage(), self._finish())

    def _finish(self) -> Literal["stop", "length", "refused"]:
        reason = self._last.finish_reason
        if reason == FinishReason.STOP:
            return "stop"
        if reason == FinishReason.MAX_TOKENS:
            return "length"
        # A blocked prompt has an error code and no candidate to finish.
        if reason in _REFUSALS or (reason is None and self._last.error_code):
            return "refused"
        if reason is None:
            raise ModelError.cut_off()
        raise ModelError("transient", f"the reply ended with {reason.value}")

    def _usage(self) -> Usage:
        if not (used := self._last.usage_metadata):
            return Usage()
        output = (used.candidates_token_count or 0) + (used.thoughts_token_count or 0)
        return Usage(used.prompt_token_count or 0, output, used.cached_content_token_count or 0)
