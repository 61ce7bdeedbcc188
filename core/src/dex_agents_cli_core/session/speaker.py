"""Gets a conversation's next reply from the model, making room for it first if need be."""

import re
import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.media.store import has_image
from dex_agents_cli_core.messages import Assistant, Text, ToolSpec, Usage, User
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.link import ModelLink
from dex_agents_cli_core.models.prices import look_up
from dex_agents_cli_core.models.seam import HarnessSpec, StepSettings
from dex_agents_cli_core.session import compaction
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Conversation, estimate_tokens
from dex_agents_cli_core.session.history import (
    History,
    has_refusable_parts,
    images_to_show,
    with_usable_call_ids,
)
from dex_agents_cli_core.session.requests import Requester
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.tasks import in_background

UNLISTED_MODEL_WINDOW = 128_000
SURELY_FITS = 16_000
"""Below this many tokens, the slow first look-up of a model's window is not worth it."""

_REFUSED_PART = re.compile(r"image|vision|multimodal|signature|thinking|encrypted|rs_", re.I)


def context_window(config: Config, conversation: Conversation) -> int | None:
    """None until this model has replied, unless the configuration says."""
    reply = conversation.reply
    if config.limits.context_tokens or not reply or reply.model != config.model:
        return config.limits.context_tokens
    return reply.context_window or UNLISTED_MODEL_WINDOW


@dataclass
class Speaker:
    """Serves one conversation for one turn. The link and the history may outlive it."""

    spec: HarnessSpec
    session: Session
    conversation: Conversation
    config: Config
    requester: Requester
    history: History
    settings: StepSettings
    _observed_window: int | None = field(default=None, init=False)

    async def take_step(self, tools: Sequence[ToolSpec]) -> None:
        """Commit a reply or a summary, or learn enough from a refusal to do better next time."""
        size, window = self._size(tools), await self._window()
        if size > window * compaction.DUE_AT and await self.compact(window):
            return
        try:
            await self._reply(tools)
        except ModelError as error:
            if error.kind == "context":
                self._observed_window = int(min(size, window) * 0.75)
                if await self.compact(self._observed_window):
                    return
            if not self._leave_out_refused_parts(error):
                raise

    async def compact(self, window: int | None = None, *, focus: str | None = None) -> bool:
        """With a focus, even an empty one, the user asked for it, and all is summarized."""
        window = window or await self._window()
        items = compaction.older_items(self.conversation, window, everything=focus is not None)
        if not items:
            return False
        self.session.publish(e.Live("compacting", "", self.conversation.thread))
        asked = self.conversation.request if focus is None else {}
        compacted = await compaction.summarize(
            items,
            window,
            self._ask_for_summary,
            request="\n\n".join(text for seq, text in asked.items() if seq <= items[-1].seq),
            focus=focus or "",
        )
        forgotten = compaction.instructions_without_room(self.conversation, window)
        compacted = replace(compacted, forgotten=forgotten)
        await self.session.record(compacted, thread=self.conversation.thread)
        return True

    async def _reply(self, tools: Sequence[ToolSpec]) -> None:
        conversation, began = self.conversation, time.monotonic()
        candidates = images_to_show(conversation)
        shown = {position for position, i in candidates if await has_image(i, self.config)}
        history = self.history.build(conversation, self.requester.route, shown)
        reply = await self.requester.step(history, tools, self.settings)
        event = e.Reply(
            with_usable_call_ids(reply, conversation), round((time.monotonic() - began) * 1000)
        )
        await self.session.record(event, thread=conversation.thread)

    async def _ask_for_summary(self, prompt: str) -> Assistant:
        settings = replace(
            self.settings, system_prompt=compaction.INSTRUCTIONS, reasoning_effort=None
        )
        async with aclosing(ModelLink(self.spec)) as link:
            requester = replace_fields(self.requester, link=link)
            return await requester.step([User((Text(prompt),))], (), settings, shown=False)

    def _leave_out_refused_parts(self, error: ModelError) -> bool:
        is_about_them = error.kind == "context" or (
            error.kind == "request" and _REFUSED_PART.search(str(error))
        )
        if not is_about_them or not has_refusable_parts(
            self.conversation, self.history.plain_through
        ):
            return False
        self.history.plain_through = self.session.state.seq
        note = f"The provider refused an image or earlier reasoning, now left out ({error})"
        self.session.publish(e.Live("retry", note, self.conversation.thread))
        return True

    def _size(self, tools: Sequence[ToolSpec]) -> int:
        if self.conversation.tokens_are_measured:
            return self.conversation.tokens
        texts = [self.settings.system_prompt, *(f"{t.description}{t.parameters}" for t in tools)]
        return self.conversation.tokens + sum(map(estimate_tokens, texts))

    async def _window(self) -> int:
        window = self._observed_window or context_window(self.config, self.conversation)
        if window is None and self.conversation.tokens > SURELY_FITS:
            _, window = await in_background(lambda: look_up(self.requester.route, Usage()))
        return window or UNLISTED_MODEL_WINDOW
