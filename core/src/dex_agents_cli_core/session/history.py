"""The one place where a conversation becomes a model's history, which is always valid."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from dex_agents_cli_core.messages import (
    Assistant,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolReturn,
    User,
)
from dex_agents_cli_core.models.seam import Route
from dex_agents_cli_core.session.conversation import Conversation, Item, Round, parse_arguments

# The tightest limits among the providers: Anthropic's count and Gemini's 20 MB of base64.
MOST_IMAGES = 20
MOST_IMAGE_BYTES = 14_000_000

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_BAD_NAME_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")

Block = Text | Reasoning | ToolCall


class History:
    """Extends the last history while it can, so a round costs the same at any length."""

    def __init__(self) -> None:
        self.plain_through = 0
        """Up to this entry, images and reasoning are left out, since a provider refused them."""
        self._built_for: object = None
        self._items: list[Item] = []
        self._count = 0
        self._messages: list[Message] = []

    def build(self, conversation: Conversation, route: Route, shown: set[int]) -> list[Message]:
        """`shown` holds the positions in `conversation.images` of those to send."""
        hidden = {
            (seq, image.sha256)
            for position, (seq, image) in enumerate(conversation.images)
            if position not in shown or seq <= self.plain_through
        }
        built_for = (route.provider, route.images_in_results, hidden, self.plain_through)
        if conversation.items is not self._items or built_for != self._built_for:
            self._items, self._built_for = conversation.items, built_for
            self._count, self._messages = 0, []
        for item in self._items[self._count :]:
            self._messages += self._convert(item, route, hidden)
        self._count = len(self._items)
        return self._messages.copy()

    def _convert(self, item: Item, route: Route, hidden: set[tuple[int, str]]) -> Iterator[Message]:
        def shown(block: Text | Image) -> Text | Image:
            if isinstance(block, Image) and (item.seq, block.sha256) in hidden:
                return Text(f"[The image {block.name} cannot be shown.]")
            return block

        if isinstance(item.content, User):
            blocks = (shown(b) for b in item.content.content)
            yield User(tuple(b for b in blocks if isinstance(b, Image) or b.text.strip()))
            return
        reply, results = item.content
        is_own = reply.provider == route.provider and item.seq > self.plain_through
        content = tuple(_valid_blocks(reply, is_own))
        # Reasoning with nothing after it is refused.
        while content and isinstance(content[-1], Reasoning):
            content = content[:-1]
        if not content:
            return
        reply = replace(reply, content=content)
        yield reply
        moved: list[Text | Image] = []
        for call, result in zip(reply.calls, results, strict=True):
            attached = [shown(image) for image in result.images]
            images = tuple(b for b in attached if isinstance(b, Image))
            text = "\n".join([result.text, *(b.text for b in attached if isinstance(b, Text))])
            if images and not route.images_in_results:
                moved += [Text(f"Images from {call.name} (call {call.id}):"), *images]
                images = ()
            text = text if text.strip() else "(no text)"
            yield ToolReturn(call.id, call.name, text, result.status != "succeeded", images)
        if moved:
            yield User(tuple(moved))


def _valid_blocks(reply: Assistant, is_own: bool) -> Iterator[Block]:
    for block in reply.content:
        if isinstance(block, ToolCall):
            block = _valid_call(block)
        elif isinstance(block, Text) and not block.text.strip():
            continue
        if is_own:
            yield block
        elif not isinstance(block, Reasoning):
            yield replace(block, signature=None)


def _valid_call(call: ToolCall) -> ToolCall:
    name = _BAD_NAME_CHARACTER.sub("_", call.name)
    if not re.match("[A-Za-z_]", name):
        name = f"_{name}"
    try:
        arguments = call.arguments if parse_arguments(call.arguments) else "{}"
    except ValueError:
        arguments = "{}"
    return replace(call, name=name[:64], arguments=arguments)


def images_to_show(conversation: Conversation) -> Iterator[tuple[int, Image]]:
    """The latest images that fit in one request, with their positions."""
    room = MOST_IMAGE_BYTES
    for position in range(len(conversation.images))[::-1][:MOST_IMAGES]:
        image = conversation.images[position][1]
        room -= image.size
        if room < 0:
            return
        yield position, image


def with_usable_call_ids(reply: Assistant, conversation: Conversation) -> Assistant:
    """Replace ids that are missing, repeated, or that some provider would refuse."""
    taken: set[str] = set()
    content: list[Block] = []
    for block in reply.content:
        if isinstance(block, ToolCall):
            number = len(conversation.call_ids)
            while (
                block.id in taken
                or block.id in conversation.call_ids
                or not _CALL_ID.fullmatch(block.id)
            ):
                number += 1
                block = replace(block, id=f"call_dex_{number}")
            taken.add(block.id)
        content.append(block)
    return replace(reply, content=tuple(content))


def has_refusable_parts(conversation: Conversation, after: int) -> bool:
    """Whether leaving out images and reasoning would change the history."""
    rounds = (
        i.content for i in conversation.items if i.seq > after and isinstance(i.content, Round)
    )
    return any(seq > after for seq, _ in conversation.images) or any(
        block.signature or isinstance(block, Reasoning) for r in rounds for block in r.reply.content
    )
