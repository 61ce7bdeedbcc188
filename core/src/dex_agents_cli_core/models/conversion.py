"""Helps a harness turn the history into its framework's messages."""

import base64
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count
from operator import is_not
from typing import Generic, TypeVar

from dex_agents_cli_core.messages import Image, Message
from dex_agents_cli_core.paths import media_file

T = TypeVar("T")

UNSIGNED_GEMINI_CALL = "skip_thought_signature_validator"
"""Gemini 3 refuses a call with no signature, unless it carries this documented placeholder."""


def shared_prefix(old: Sequence[Message], new: Sequence[Message]) -> int:
    """How many leading messages are the very same objects."""
    return next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))


class ConvertedHistory(Generic[T]):
    """Converts each message once, so that a round costs the same however long the session is."""

    def __init__(self, convert: Callable[[Message], Iterable[T]]) -> None:
        self._convert = convert
        self._messages: list[Message] = []
        self._starts: list[int] = []
        self._items: list[T] = []

    def __call__(self, history: Sequence[Message]) -> list[T]:
        kept = shared_prefix(self._messages, history)
        if kept < len(self._messages):
            del self._items[self._starts[kept] :], self._starts[kept:], self._messages[kept:]
        for message in history[kept:]:
            items = list(self._convert(message))
            self._messages.append(message)
            self._starts.append(len(self._items))
            self._items += items
        return self._items.copy()


def image_bytes(image: Image) -> bytes:
    return media_file(image.sha256).read_bytes()


def image_base64(image: Image) -> str:
    return base64.b64encode(image_bytes(image)).decode()


def image_data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image_base64(image)}"
