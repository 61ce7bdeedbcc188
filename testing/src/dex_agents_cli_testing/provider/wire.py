"""What the server needs from each API that it speaks."""

import json
from dataclasses import dataclass
from typing import Any, Protocol

from dex_agents_cli_testing.provider.recording import Conversation, Json, Request, WireName
from dex_agents_cli_testing.provider.rules import ImageLimits
from dex_agents_cli_testing.provider.script import Failure, Reply


@dataclass(frozen=True)
class Answer:
    """A reply with its ids and token counts filled in."""

    request: Request
    reply: Reply
    serial: str
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Stream:
    content: list[bytes]
    ending: list[bytes]
    """From the finish reason on. A cut stream lacks these."""


class Wire(Protocol):
    name: WireName
    call_prefix: str
    image_limits: ImageLimits

    def parse(self, body: Json) -> Conversation: ...

    def check(self, request: Request) -> None:
        """Raise Refusal for what only this provider refuses."""

    def whole(self, answer: Answer) -> Json: ...

    def stream(self, answer: Answer) -> Stream: ...

    def error(self, failure: Failure, tokens: int, window: int) -> tuple[int, Json]: ...

    def error_event(self) -> bytes:
        """The provider fails after it has sent status 200."""


def data_event(data: Json) -> bytes:
    return f"data: {json.dumps(data)}\n\n".encode()


def named_event(type: str, /, **fields: Any) -> bytes:
    return f"event: {type}\n".encode() + data_event({"type": type, **fields})


def blocks(content: str | list[Json] | None, text_type: str = "text") -> list[Json]:
    """Content may be a list of blocks, or a string that stands for one text block."""
    return [{"type": text_type, "text": content}] if isinstance(content, str) else content or []
