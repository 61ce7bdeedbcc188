"""A request as the provider saw it, in terms that fit every wire."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from dex_agents_cli_testing.provider.script import Call

WireName = Literal["chat", "responses", "anthropic", "gemini"]
Role = Literal["user", "assistant", "tool"]
Json = dict[str, Any]

TOKENS_PER_IMAGE = 1000


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Reasoning:
    text: str
    signature: str | None = None
    id: str | None = None


@dataclass(frozen=True)
class Result:
    call_id: str
    text: str
    is_error: bool = False
    """Only Anthropic and Gemini have a way to say so."""
    images: list[Image] = field(default_factory=list)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Json


@dataclass
class Message:
    """Results are always in messages of the role `tool`, whichever role carried them."""

    role: Role
    texts: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    reasoning: list[Reasoning] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.texts)


@dataclass
class Conversation:
    system: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    effort: str | None = None

    def start(self, role: Role) -> Message:
        self.messages.append(Message(role))
        return self.messages[-1]

    def extend(self, role: Role) -> Message:
        """The last message if it has this role, or else a new one."""
        if self.messages and self.messages[-1].role == role:
            return self.messages[-1]
        return self.start(role)


@dataclass
class Request:
    """The body is parsed on first use, so a benchmark does not pay for it."""

    wire: WireName
    model: str
    stream: bool
    path: str
    headers: dict[str, str] = field(repr=False)
    """Names are in lower case."""
    raw: bytes = field(repr=False)
    arrived: float
    """By `time.monotonic`."""
    parse: Callable[[Json], Conversation] = field(repr=False)
    refusal: str | None = None

    @cached_property
    def body(self) -> Json:
        body: Json = json.loads(self.raw)
        return body

    @cached_property
    def conversation(self) -> Conversation:
        return self.parse(self.body)

    @property
    def system(self) -> str:
        return "\n".join(self.conversation.system)

    @property
    def messages(self) -> list[Message]:
        return self.conversation.messages

    @property
    def tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.conversation.tools}

    @property
    def effort(self) -> str | None:
        return self.conversation.effort

    @property
    def calls(self) -> list[Call]:
        return [call for message in self.messages for call in message.calls]

    @property
    def results(self) -> list[Result]:
        return [result for message in self.messages for result in message.results]

    @property
    def reasoning(self) -> list[Reasoning]:
        return [block for message in self.messages for block in message.reasoning]

    @property
    def images(self) -> list[Image]:
        """Those of messages and those of results, in order."""
        return [
            image
            for message in self.messages
            for images in (message.images, *(result.images for result in message.results))
            for image in images
        ]

    @property
    def user_texts(self) -> list[str]:
        return [message.text for message in self.messages if message.role == "user"]

    @property
    def round(self) -> int:
        """How many replies the history holds."""
        return sum(message.role == "assistant" for message in self.messages)

    @property
    def text(self) -> str:
        """All that the history says: texts, reasoning, arguments and results."""
        return "\n".join(
            text
            for message in self.messages
            for text in (
                *(block.text for block in message.reasoning),
                *message.texts,
                *(call.text for call in message.calls),
                *(result.text for result in message.results),
            )
        )

    @cached_property
    def input_tokens(self) -> int:
        tools = sum(len(f"{t.name}{t.description}{t.schema}") for t in self.conversation.tools)
        characters = len(self.system) + tools + len(self.text)
        return characters // 4 + 1 + TOKENS_PER_IMAGE * len(self.images)

    @property
    def is_compaction(self) -> bool:
        """Whether this is the core's request for a summary.

        Some frameworks put a line of their own first, so any system block may hold the opening.
        """
        if b"You summarize" not in self.raw:
            return False
        opens = any(text.startswith("You summarize") for text in self.conversation.system)
        return opens and not self.conversation.tools

    def forget_body(self) -> None:
        self.raw = b""
        vars(self).pop("body", None)
        vars(self).pop("conversation", None)
