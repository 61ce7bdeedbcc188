"""Builds one reply from LiteLLM's stream, with the arguments exactly as they arrived."""

from typing import Any, Literal

from dex_agents_cli_core.harness import Assistant, Block, Emit, ModelError, StreamedBlocks, Usage

_SIGNATURE_IN_ID = "__thought__"
_FINISHES: dict[str, Literal["length", "refused"]] = {
    "length": "length",
    "content_filter": "refused",
}


class StreamedReply(StreamedBlocks):
    def __init__(self, emit: Emit) -> None:
        super().__init__(emit)
        self._calls: dict[int, Block] = {}
        self._usage = Usage()
        self._finish_reason = ""

    def add(self, chunk: Any) -> None:
        if usage := getattr(chunk, "usage", None):
            details = usage.prompt_tokens_details
            self._usage = Usage(
                usage.prompt_tokens,
                usage.completion_tokens,
                getattr(details, "cached_tokens", None) or 0,
                getattr(usage, "cache_creation_input_tokens", None) or 0,
            )
        for choice in chunk.choices:
            self._add_reasoning(choice.delta)
            self._add_text(choice.delta)
            for call in choice.delta.tool_calls or ():
                self._add_call(call)
            extras = getattr(choice, "provider_specific_fields", None) or {}
            # LiteLLM reports Gemini's failure to write a call as an ordinary stop.
            if (reason := extras.get("native_finish_reason", "")).startswith("MALFORMED"):
                raise ModelError("transient", f"the reply ended with {reason}")
            self._finish_reason = choice.finish_reason or self._finish_reason

    def finished(self) -> Assistant:
        return Assistant(self.content(), self._usage, _FINISHES.get(self._finish_reason, "stop"))

    def _add_reasoning(self, delta: Any) -> None:
        if text := getattr(delta, "reasoning_content", None):
            self.write(self.current("reasoning"), text)
        for thinking in getattr(delta, "thinking_blocks", None) or ():
            if thinking["type"] == "redacted_thinking":
                self.start(Block("reasoning", signature=thinking["data"], redacted=True))
            elif thinking.get("signature"):
                self.current("reasoning").signature = thinking["signature"]

    def _add_text(self, delta: Any) -> None:
        if delta.content:
            self.write(self.current("text"), delta.content)
        signatures = (delta.provider_specific_fields or {}).get("thought_signatures")
        if signatures and not delta.tool_calls:
            self.current("text").signature = signatures[0]

    def _add_call(self, call: Any) -> None:
        call_id, _, signature = (call.id or "").partition(_SIGNATURE_IN_ID)
        block = self._calls.get(call.index)
        # Some servers give every call index 0.
        if block is None or (call_id and call.function.name and block.id != call_id):
            block = self._calls[call.index] = self.start(Block("arguments", id=call_id))
        block.name = call.function.name or block.name
        block.signature = signature or block.signature
        self.write(block, call.function.arguments or "")
