"""Builds a reply from the stream events that Claude Code passes on."""

from typing import Literal

from dex_agents_claude_sdk_cli.history import Json
from dex_agents_cli_core.harness import Assistant, Block, Emit, ModelError, StreamedBlocks, Usage

_FINISHES: dict[str, Literal["length", "refused"]] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}


class StreamedReply:
    def __init__(self, emit: Emit) -> None:
        self._content = StreamedBlocks(emit)
        self._blocks: dict[int, Block] = {}
        self._tokens: dict[str, int] = {}
        self.stop_reason: str | None = None

    def add(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                self._count(event["message"])
            case "content_block_start":
                if block := _opened(event["content_block"]):
                    self._blocks[event["index"]] = self._content.start(block)
                    self._write(block, event["content_block"])
            case "content_block_delta" if event["index"] in self._blocks:
                self._write(self._blocks[event["index"]], event["delta"])
            case "message_delta":
                self._count(event)
                self.stop_reason = event["delta"].get("stop_reason")

    def finished(self) -> Assistant:
        if self.stop_reason is None:
            raise ModelError.cut_off()
        fresh, output, read, written = (
            self._tokens.get(f"{kind}_tokens", 0)
            for kind in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        usage = Usage(fresh + read + written, output, read, written)
        return Assistant(self._content.content(), usage, _FINISHES.get(self.stop_reason, "stop"))

    def _write(self, block: Block, piece: Json) -> None:
        text = piece.get("text") or piece.get("thinking") or piece.get("partial_json") or ""
        self._content.write(block, text)
        block.signature = piece.get("signature") or block.signature

    def _count(self, holder: Json) -> None:
        self._tokens |= {kind: count for kind, count in holder.get("usage", {}).items() if count}


def _opened(start: Json) -> Block | None:
    match start["type"]:
        case "text":
            return Block("text")
        case "thinking":
            return Block("reasoning")
        case "redacted_thinking":
            return Block("reasoning", signature=start["data"], redacted=True)
        case "tool_use":
            return Block("arguments", id=start.get("id") or "", name=start.get("name") or "")
    return None
