"""What a test tells the provider to answer, in terms that fit every wire."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Union

from dex_agents_cli_testing.waiting import PATIENCE

if TYPE_CHECKING:
    from dex_agents_cli_testing.provider.recording import Request

Position = Literal["start", "middle", "end"]
"""Before the response's headers, halfway through its content, or just before its finish reason."""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str | Mapping[str, Any] = "{}"
    """Text is sent as it is, so it may be broken JSON."""
    id: str | None = None
    """None gets a fresh id. The empty string sends no id."""
    signature: str | None = None
    """Set on the calls of a recorded request."""

    @property
    def text(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments
        return json.dumps(self.arguments)

    @property
    def input(self) -> Any:
        """The parsed arguments, or None if they are not JSON."""
        try:
            return json.loads(self.text)
        except ValueError:
            return None


@dataclass(frozen=True)
class Tokens:
    input: int | None = None
    """All input, cached or not. None reports a quarter of the request's characters."""
    output: int | None = None
    cache_read: int = 0
    cache_write: int = 0


class Hold:
    """Keeps a reply waiting until `release`. One that is never released is a stall."""

    def __init__(self, at: Position = "middle") -> None:
        self.at = at
        self.reached = threading.Event()
        self.released = threading.Event()
        self.abandoned = threading.Event()
        """The client hung up while it waited."""

    def wait(self) -> None:
        assert self.reached.wait(PATIENCE), "no request reached the held reply"

    def release(self) -> None:
        self.released.set()


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    """Signed in the way of the wire that carries it."""
    redacted: bool = False
    """Send the reasoning in its opaque form only."""
    usage: Tokens = Tokens()
    finish: Literal["stop", "length", "refused"] = "stop"
    chunk_size: int | None = None
    """Characters per streamed piece. None cuts each text into about eight."""
    delay: float = 0
    """Seconds between streamed pieces."""
    hold: Hold | None = None
    cut: Literal["close", "drop", "error"] | None = None
    """End with no finish reason: a tidy close, a dropped connection, or an error event."""
    cut_at: Position = "end"

    def pieces(self, text: str) -> list[str]:
        size = self.chunk_size or max(1, -(-len(text) // 8))
        return [text[start : start + size] for start in range(0, len(text), size)]


@dataclass(frozen=True)
class Failure:
    """An HTTP error, sent in the shape that the request's provider gives it."""

    status: int = 500
    message: str = ""
    retry_after: float | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    kind: Literal["quota", "key", "context"] | None = None
    """Providers disagree on the status of these, so the wire chooses it."""

    @classmethod
    def quota(cls) -> "Failure":
        return cls(kind="quota")

    @classmethod
    def wrong_key(cls) -> "Failure":
        return cls(kind="key")

    @classmethod
    def context(cls) -> "Failure":
        return cls(kind="context")


Step = Union[str, Call, Sequence[Call], Reply, Failure, Callable[["Request"], "Step"]]  # noqa: UP007


def resolve(step: Step, request: "Request") -> Reply | Failure:
    while callable(step):
        step = step(request)
    if isinstance(step, Reply | Failure):
        return step
    if isinstance(step, str):
        return Reply(step)
    return Reply(calls=[step] if isinstance(step, Call) else list(step))
