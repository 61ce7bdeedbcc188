"""Keeps a round's cost flat: a framework encodes each message and tool once.

A framework converts, validates and copies the whole history for every request. Yet a request's
history is the last request's plus one round. So the framework gets a stand-in message and that
round, and on the way out the stand-in is swapped for the bytes that it encoded before.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Raw, json

from dex_agents_cli_core.messages import Assistant, Message, Text, ToolSpec, User
from dex_agents_cli_core.models.conversion import shared_prefix
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.seam import StepSettings

# Chat Completions and Anthropic Messages; OpenAI Responses; Gemini.
_HISTORY_FIELDS = ("messages", "input", "contents")


class Encoded(NamedTuple):
    """A request, and how the framework encoded its two large fields."""

    history: Sequence[Message]
    tools: Sequence[ToolSpec]
    settings: StepSettings
    history_json: bytes
    """The array's items, without its brackets."""
    tools_json: Raw | None


class ShortRequest:
    """`history` and `tools` are what the framework still has to encode."""

    def __init__(
        self,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        last: Encoded | None,
    ) -> None:
        self._whole = (list(history), list(tools), settings)
        self.history, self.tools = history, tools
        self.encoded: Encoded | None = None
        self._stand_in = os.urandom(16).hex()
        self._known_history: bytes | None = None
        self._known_tools: Raw | None = None
        # Other tools can mean another wire: LiteLLM chooses OpenAI's by whether there are any.
        if last is None or (last.tools, last.settings) != self._whole[1:]:
            return
        if _adds_a_round(last.history, history):
            self.history = [User((Text(self._stand_in),)), *history[len(last.history) :]]
            self._known_history = last.history_json
        if last.tools_json:
            # With no tool at all, a framework would also leave out fields such as tool_choice.
            self.tools = tools[:1]
            self._known_tools = last.tools_json

    def complete(self, body: bytes) -> bytes:
        """The body that the framework would have written for the whole history and all tools."""
        fields = json.decode(body, type=dict[str, Raw])
        name = next(name for name in _HISTORY_FIELDS if name in fields)
        items = list(map(bytes, json.decode(fields[name], type=list[Raw])))
        if self._known_history is not None:
            # Whatever precedes the stand-in is the system prompt, which the known bytes hold too.
            items[: self._find_stand_in(items) + 1] = [self._known_history]
        history_json = b",".join(items)
        fields[name] = Raw(b"[%b]" % history_json)
        if self._known_tools is not None:
            fields["tools"] = self._known_tools
        tools_json = fields["tools"].copy() if "tools" in fields else None
        self.encoded = Encoded(*self._whole, history_json, tools_json)
        return json.encode(fields)

    def _find_stand_in(self, items: list[bytes]) -> int:
        for position, item in enumerate(items):
            if self._stand_in.encode() in item:
                return position
        raise ModelError("request", "the framework left a message out of its request")


def _adds_a_round(old: Sequence[Message], new: Sequence[Message]) -> bool:
    """Frameworks merge neighbours of one role, so the cut must fall just before a model's reply."""
    if not old or len(new) <= len(old) or isinstance(old[-1], Assistant):
        return False
    reply = new[len(old)]
    if not isinstance(reply, Assistant) or not (reply.calls or reply.text.strip()):
        return False
    return shared_prefix(old, new) == len(old)
