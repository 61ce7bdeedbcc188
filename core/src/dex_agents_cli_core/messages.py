"""Provider-neutral messages: plain, immutable data that can be stored or sent to a process."""

from typing import Any, Literal

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Base of all stored data. A field's JSON name and default are part of the journal format."""


class Text(Record, frozen=True, tag="text"):
    text: str
    signature: str | None = None


class Image(Record, frozen=True, tag="image"):
    """A reference into the media store."""

    sha256: str
    media_type: str
    size: int
    name: str = ""


class Reasoning(Record, frozen=True, tag="reasoning"):
    text: str
    id: str | None = None
    signature: str | None = None
    redacted: bool = False
    """The provider withheld the text; `signature` holds its opaque form."""


class ToolCall(Record, frozen=True, tag="tool_call"):
    id: str
    name: str
    arguments: str
    """Exactly as the model wrote them. Repaired JSON could run something it never meant."""
    signature: str | None = None


Status = Literal["succeeded", "failed", "rejected", "outcome_unknown"]


class ToolResult(Record, frozen=True):
    text: str
    """What the model sees."""
    status: Status = "succeeded"
    images: tuple[Image, ...] = ()
    summary: str = ""
    """A few words for people, such as "42 lines" or "exit 1"."""


class Usage(Record, frozen=True):
    input_tokens: int = 0
    """All input, cached or not."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


class User(Record, frozen=True, tag="user"):
    content: tuple[Text | Image, ...]


class Assistant(Record, frozen=True, tag="assistant"):
    content: tuple[Text | Reasoning | ToolCall, ...]
    usage: Usage = Usage()
    finish: Literal["stop", "length", "refused"] = "stop"
    # The core fills in the rest; a harness leaves it alone.
    provider: str = ""
    model: str = ""
    cost_usd: float | None = None
    context_window: int | None = None

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, Text))

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]


class ToolReturn(Record, frozen=True, tag="tool_return"):
    """A result as the model's history holds it, right after the reply that made the call."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Message = User | Assistant | ToolReturn


class Delta(Record, frozen=True):
    """A piece of a reply that is still arriving."""

    kind: Literal["text", "reasoning", "arguments"]
    text: str


Effect = Literal["read", "idempotent_write", "non_idempotent_write"]
ToolGroup = Literal["files", "shell", "web_fetch", "browser", "connector", "mcp", "agent"]


class ToolSpec(Record, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema for the arguments object."""
    group: ToolGroup = "agent"
    effect: Effect = "non_idempotent_write"
    native: bool = False
    """The framework's own tool, run by `Harness.run_native`."""
    subject: str | None = None
    """The argument that holds the call's path, command or URL."""
    aliases: tuple[str, ...] = ()
    """Other names by which a rule may know it."""
