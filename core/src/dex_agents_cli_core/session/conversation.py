"""One thread of a session, the main one or a subagent's, as the model will see it."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from dex_agents_cli_core.messages import Assistant, Image, Text, ToolCall, ToolResult, User
from dex_agents_cli_core.session import events as e

BYTES_PER_TOKEN = 3.5
IMAGE_TOKENS = 1600
DEEPEST_ARGUMENTS = 100


def estimate_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return int(size / BYTES_PER_TOKEN) + 4


def parse_arguments(text: str) -> dict[str, Any]:
    """Raises ValueError, with the cause, unless the text is a JSON object or empty."""
    try:
        arguments = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    level: list[Any] = [arguments]
    for _ in range(DEEPEST_ARGUMENTS):
        groups = [v.values() if isinstance(v, dict) else v for v in level]
        level = [v for group in groups for v in group if isinstance(v, dict | list)]
        if not level:
            return arguments
    raise ValueError(f"nested more than {DEEPEST_ARGUMENTS} levels deep")


class Call(Struct):
    """A tool call and how far it has come."""

    ref: str
    thread: str
    request: ToolCall
    cut_off: bool = False
    """The reply ran out of room while the model was writing this call."""
    proposed: e.CallProposed | None = None
    proposed_seq: int = 0
    decision: e.Decision | None = None
    started: e.ToolStarted | None = None
    started_at: float = 0
    may_have_acted: bool = False
    """It, or a call of its subagent, began something that is not a read."""
    question: e.QuestionAsked | None = None
    answer: e.Answer | None = None
    finished: e.ToolFinished | None = None

    @property
    def awaits_decision(self) -> bool:
        asks = self.proposed is not None and self.proposed.asks
        return asks and not (self.decision or self.started or self.finished)

    @property
    def awaits_answer(self) -> bool:
        return self.question is not None and not (self.answer or self.finished)

    @property
    def is_waiting(self) -> bool:
        return self.awaits_decision or self.awaits_answer


class Round(NamedTuple):
    """A reply with the result of each of its calls. History is never cut inside one."""

    reply: Assistant
    results: tuple[ToolResult, ...]


class Item(NamedTuple):
    seq: int
    content: User | Round
    tokens: int


class Conversation(Struct):
    thread: str = ""
    items: list[Item] = []
    images: list[tuple[int, Image]] = []
    reply: Assistant | None = None
    reply_seq: int = 0
    calls: list[Call] = []
    """The latest reply's calls."""
    open_calls: int = 0
    is_answered: bool = False
    malformed_rounds: int = 0
    tokens: int = 0
    tokens_are_measured: bool = False
    """The provider counted them, so they include the instructions and the tools."""
    summarized_through: int = 0
    request: dict[int, str] = {}
    """The words of what it is working on, steers included, by entry."""
    instructions: dict[str, str] = {}
    call_ids: set[str] = set()
    _held_back: list[User] = []

    def add_request(
        self, seq: int, text: str, images: tuple[Image, ...] = (), *, joins: bool = False
    ) -> None:
        if text.strip() or images:
            self.request = (self.request if joins else {}) | {seq: text}
        self.add_user(seq, text, images)

    def add_user(self, seq: int, text: str, images: tuple[Image, ...] = ()) -> None:
        self.is_answered = False
        if not text.strip() and not images:
            if self.items and not self._ends_with_answer():
                return
            text = "Continue."
        message = User((Text(text), *images))
        if self.open_calls:
            self._held_back.append(message)
        else:
            self._add(seq, message)

    def add_reply(self, seq: int, reply: Assistant) -> None:
        self.reply, self.reply_seq = reply, seq
        self.calls = [Call(f"{seq}.{n}", self.thread, c) for n, c in enumerate(reply.calls)]
        self.call_ids.update(call.request.id for call in self.calls)
        self.open_calls = len(self.calls)
        self.is_answered = not self.calls
        if reply.usage.input_tokens:
            self.tokens, self.tokens_are_measured = reply.usage.input_tokens, True
        if not self.calls:
            self.malformed_rounds = 0
            self._add(seq, Round(reply, ()))
        elif reply.finish == "length":
            self.calls[-1].cut_off = True

    def finish_call(self, seq: int, call: Call, finished: e.ToolFinished) -> None:
        call.finished = finished
        self.open_calls -= 1
        if self.open_calls or self.reply is None:
            return
        ends = [call.finished for call in self.calls if call.finished]
        all_malformed = all(end.malformed for end in ends)
        self.malformed_rounds = self.malformed_rounds + 1 if all_malformed else 0
        self._add(seq, Round(self.reply, tuple(end.result for end in ends)))
        while self._held_back:
            self._add(seq, self._held_back.pop(0))

    def compact(self, event: e.Compacted) -> None:
        kept = [item for item in self.items if item.seq > event.through]
        self.items, self.images = [], []
        self.tokens, self.tokens_are_measured = 0, False
        self.summarized_through = event.through
        for path in event.forgotten:
            self.instructions.pop(path, None)
        texts = (event.summary, *self.instructions.values())
        self._add(event.through, User(tuple(map(Text, texts))))
        for item in kept:
            self._add(item.seq, item.content)
        rounds = (item.content for item in kept if isinstance(item.content, Round))
        self.call_ids = {call.id for round_ in rounds for call in round_.reply.calls}

    def _ends_with_answer(self) -> bool:
        last = self.items[-1].content
        return isinstance(last, Round) and not last.results

    def _add(self, seq: int, content: User | Round) -> None:
        if isinstance(content, User):
            texts = [block.text for block in content.content if isinstance(block, Text)]
            images = [block for block in content.content if isinstance(block, Image)]
        else:
            blocks = content.reply.content
            texts = [b.arguments if isinstance(b, ToolCall) else b.text for b in blocks]
            texts += [result.text for result in content.results]
            images = [image for result in content.results for image in result.images]
        tokens = sum(map(estimate_tokens, texts)) + IMAGE_TOKENS * len(images)
        self.items.append(Item(seq, content, tokens))
        self.images += [(seq, image) for image in images]
        self.tokens += tokens
