"""Gathers a reply's blocks from a stream of pieces that does not mark where each one ends."""

from typing import Literal

from msgspec import Struct, field

from dex_agents_cli_core.messages import Delta, Reasoning, Text, ToolCall
from dex_agents_cli_core.models.seam import Emit


class Block(Struct):
    kind: Literal["text", "reasoning", "arguments"]
    pieces: list[str] = field(default_factory=list)
    id: str = ""
    name: str = ""
    signature: str | None = None
    redacted: bool = False

    def finished(self) -> Text | Reasoning | ToolCall:
        text = "".join(self.pieces)
        if self.kind == "text":
            return Text(text, self.signature)
        if self.kind == "reasoning":
            return Reasoning(text, self.id or None, self.signature, self.redacted)
        return ToolCall(self.id, self.name, text, self.signature)


class StreamedBlocks:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.blocks: list[Block] = []

    def start(self, block: Block) -> Block:
        self.blocks.append(block)
        return block

    def current(self, kind: Literal["text", "reasoning"]) -> Block:
        """The block that is being written. A signature or a block of another kind ends it."""
        if self.blocks and self.blocks[-1].kind == kind and not self.blocks[-1].signature:
            return self.blocks[-1]
        return self.start(Block(kind))

    def write(self, block: Block, text: str) -> None:
        if text:
            block.pieces.append(text)
            self._emit(Delta(block.kind, text))

    def content(self) -> tuple[Text | Reasoning | ToolCall, ...]:
        return tuple(block.finished() for block in self.blocks)
