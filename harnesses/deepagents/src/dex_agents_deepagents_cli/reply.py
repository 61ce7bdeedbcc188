"""Builds a reply from the model's chunks. LangChain's own sum of them repairs cut-off arguments."""

import json
from typing import Any, Literal

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk

from dex_agents_cli_core.harness import Assistant, Block, Emit, ModelError, StreamedBlocks, Usage
from dex_agents_deepagents_cli.messages import GEMINI_SIGNATURES, Json

_FINISH_KEYS = (
    *("normalized_finish_reason", "finish_reason"),
    *("stop_reason", "stopReason", "done_reason"),
)
_FINISHES: dict[str, Literal["length", "refused"]] = {
    "length": "length",
    "max_tokens": "length",
    "context_exceeded": "length",
    "content_filter": "refused",
    "refusal": "refused",
}
_CACHE_WRITES = ("cache_creation", "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")


class StreamedReply(AsyncCallbackHandler):
    run_inline = True
    raise_error = True
    ignore_chain = True

    def __init__(self, emit: Emit) -> None:
        self._blocks = StreamedBlocks(emit)
        self._calls: dict[object, Block] = {}
        self._streamed = False
        self._refused = False

    async def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        if chunk is not None:
            self._streamed = True
            self._add(chunk.message)

    def tap_output_aiter(self, run_id: object, output: Any) -> Any:
        """A handler that has this method and the next makes any LangChain model stream."""
        return output

    tap_output_iter = tap_output_aiter

    def finished(self, whole: AIMessage, *, needs_reason: bool) -> Assistant:
        if not self._streamed:
            self._add(whole)
        used: Any = whole.usage_metadata or {}
        cached = used.get("input_token_details", {})
        usage = Usage(
            used.get("input_tokens", 0),
            used.get("output_tokens", 0),
            cached.get("cache_read") or 0,
            sum(cached.get(name) or 0 for name in _CACHE_WRITES),
        )
        finish = self._finish(whole.response_metadata, needs_reason)
        return Assistant(self._blocks.content(), usage, finish)

    def _finish(self, metadata: Json, needs_reason: bool) -> Literal["stop", "length", "refused"]:
        if self._refused or metadata.get("prompt_feedback", {}).get("block_reason"):
            return "refused"
        reason = next((str(metadata[key]) for key in _FINISH_KEYS if metadata.get(key)), None)
        if reason is None and needs_reason:
            raise ModelError.cut_off()
        if reason == "error" or (reason == "other" and needs_reason):
            raise ModelError("transient", f"the reply ended with {metadata.get('finish_reason')}")
        return _FINISHES.get((reason or "").lower(), "stop")

    def _add(self, message: AIMessage) -> None:
        self._write("reasoning", message.additional_kwargs.get("reasoning_content"))
        for part in [message.content] if isinstance(message.content, str) else message.content:
            self._add_part({"type": "text", "text": part} if isinstance(part, str) else part)
        signatures = message.additional_kwargs.get(GEMINI_SIGNATURES, {})
        for piece in _call_pieces(message):
            index = piece.get("index")
            if index is None or index not in self._calls:
                self._calls[index] = self._blocks.start(Block("arguments"))
            call = self._calls[index]
            call.id, call.name = call.id or piece["id"] or "", call.name or piece["name"] or ""
            call.signature = call.signature or signatures.pop(call.id, None)
            self._blocks.write(call, piece["args"] or "")

    def _add_part(self, part: Json) -> None:
        match part.get("type"):
            case "text":
                self._write("text", part.get("text"), part.get("extras", {}).get("signature"))
            case "refusal":
                self._refused = True
                self._write("text", part["refusal"])
            case "thinking":
                self._write("reasoning", part.get("thinking"), part.get("signature"))
            case "redacted_thinking":
                self._blocks.start(Block("reasoning", signature=part["data"], redacted=True))
            case "reasoning":
                self._add_reasoning_item(part)

    def _add_reasoning_item(self, part: Json) -> None:
        block = self._blocks.current("reasoning")
        block.id = part.get("id") or block.id
        for paragraph in part.get("summary", ()):
            # Each paragraph opens with an empty piece.
            self._blocks.write(block, paragraph["text"] or "\n\n" * bool(block.pieces))
        self._blocks.write(block, part.get("reasoning") or "")
        block.signature = part.get("encrypted_content")

    def _write(
        self, kind: Literal["text", "reasoning"], text: str | None, signature: str | None = None
    ) -> None:
        if text or signature:
            block = self._blocks.current(kind)
            self._blocks.write(block, text or "")
            block.signature = signature or None


def _call_pieces(message: AIMessage) -> list[Any]:
    if isinstance(message, AIMessageChunk):
        return message.tool_call_chunks
    parsed = [{**call, "args": json.dumps(call["args"])} for call in message.tool_calls]
    return [*parsed, *message.invalid_tool_calls]
