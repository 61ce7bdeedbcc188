"""The input line. It holds a message, an answer to something that waits, or a picker's filter."""

import asyncio
import re
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from dex_agents_cli_core.chat.history import InputHistory
from dex_agents_cli_core.chat.lines import Line
from dex_agents_cli_core.chat.menu import Menu, Option, matching
from dex_agents_cli_core.chat.pastes import LONGEST_INLINE_PASTE
from dex_agents_cli_core.session.conversation import Call

QUIET_SECONDS = 0.4
"""How long a question is on the screen, with no key pressed, before keys go to it."""

_DROPPED_IMAGE = re.compile(
    r"""(?:'/[^'\n]*|/(?:\\.|[^\s\\])*)\.(?:png|jpe?g|gif|webp)'? ?""", re.I
)


class Ask(Struct, eq=False):
    call: Call
    proposal: int
    lines: list[Line]
    label: str
    subject: str = ""
    """Names the call, once other output has come between it and the prompt."""
    shown_at: float | None = None
    is_set_aside: bool = False


class Intent(NamedTuple):
    kind: Literal["send", "queue", "answer", "interrupt", "stop", "exit", "next mode", "take back"]
    text: str = ""
    ask: Ask | None = None


class Picker(NamedTuple):
    title: str
    options: list[Option]
    outcome: "asyncio.Future[str | None]"


class Composer:
    def __init__(self, history: InputHistory) -> None:
        self.intents: asyncio.Queue[Intent] = asyncio.Queue()
        self.buffer = Buffer(history=history, on_text_changed=lambda _: self.refresh_menu())
        self.suggest: Callable[[str], Menu] = lambda _: Menu()
        self.menu = Menu()
        self.ask: Ask | None = None
        self.is_answering = False
        self.picker: Picker | None = None
        self.is_turn_open = False
        self.may_take_back = False
        self.was_interrupted = False
        """The last key was a Ctrl-C, so one more exits."""
        self.has_quit = False
        self.wants_stop = asyncio.Event()
        """Reaches a command of the user's own, which the intents wait behind."""
        self.hint = ""
        self.pastes = history.pastes
        self.returned = ""
        """The message that an undo gave back. A command typed on it replaces it."""
        self._last_key = 0.0
        self._draft = Document()

    @property
    def is_drafting(self) -> bool:
        return not self.is_answering and not self.picker

    def interrupt(self, kind: Literal["interrupt", "stop", "exit"]) -> None:
        self.wants_stop.set()
        self.intents.put_nowait(Intent(kind))

    def notice_key(self) -> None:
        self._last_key, self.hint = time.monotonic(), ""

    def refresh_menu(self) -> None:
        if self.picker:
            self.menu = Menu(matching(self.picker.options, self.buffer.text), is_picked=True)
        else:
            self.menu = self.suggest(self.buffer.document.text_before_cursor)

    def complete(self) -> None:
        option, replaces = self.menu.chosen, self.menu.replaces
        self.buffer.delete_before_cursor(replaces)
        self.buffer.insert_text(option.value + ("" if option.value.endswith("/") else " "))

    def paste(self, text: str) -> None:
        if (
            self.is_drafting
            and len(text) <= LONGEST_INLINE_PASTE
            and _DROPPED_IMAGE.fullmatch(text)
        ):
            if not self.buffer.text:
                text = f"/image {text}"
            elif not self.buffer.text.startswith(("/", "!")):
                self.hint = "This sends only the path. /image PATH attaches the picture."
        self.buffer.insert_text(self.pastes.collapsed(re.sub("\r\n?", "\n", text)))

    def submit(self, kind: Literal["send", "queue"] = "send") -> None:
        if damaged := self.pastes.damaged_in(self.buffer.text):
            self.hint = f"Part of {damaged} is gone. Restore it with Ctrl-_, or delete the rest."
            return
        text = self.pastes.expanded(self.buffer.text)
        if text.startswith(("!", "/")) and text[0] != self.buffer.text[0]:
            # A paste that shows only its name is a message, whatever it starts with.
            text = f" {text}"
        if self.is_answering:
            self.intents.put_nowait(Intent("answer", text, self.ask))
            self.buffer.reset()
            self._leave_answer()
        elif text.strip():
            self.intents.put_nowait(Intent(kind, text))
            self.discard()
        if self.ask:
            self.ask.is_set_aside = False
        self.menu = Menu()

    def discard(self) -> None:
        """Empty the line. Up brings the text back."""
        history, text = self.buffer.history, self.buffer.text
        if text.strip() and history.get_strings()[-1:] != [text]:
            history.append_string(text)
        self.returned = ""
        self.buffer.reset()
        self.menu = Menu()

    def give_back(self, text: str) -> None:
        """Return text that was not sent to the draft, ahead of what was typed since."""
        self._leave_answer()
        text = "\n".join(filter(None, (self.pastes.collapsed(text), self.buffer.text)))
        self.buffer.document = Document(text)
        self.menu = Menu()

    def offer(self, ask: Ask | None) -> None:
        self._leave_answer()
        self.ask = ask

    @property
    def waits_for_quiet(self) -> bool:
        """A draft keeps the keys until Tab, however old it is."""
        is_offered = self.ask is not None and not self.ask.is_set_aside
        return is_offered and self.is_drafting and not self.buffer.text

    def answer_when_quiet(self) -> None:
        """Called only with no key unread."""
        if (ask := self.ask) and ask.shown_at and self.waits_for_quiet:
            quiet = time.monotonic() - max(ask.shown_at, self._last_key)
            if quiet >= QUIET_SECONDS and self.intents.empty():
                self.switch()

    def switch(self) -> None:
        """Between the draft and the answer."""
        if self.ask and self.is_answering:
            self.ask.is_set_aside = True
            self._leave_answer()
        elif self.ask and self.ask.shown_at:
            self._draft, self.is_answering = self.buffer.document, True
            self.buffer.reset()

    async def choose(self, title: str, options: list[Option]) -> str | None:
        """The value of the option that the user picks, or None."""
        self._leave_answer()
        draft = self.buffer.document
        self.picker = Picker(title, options, asyncio.get_running_loop().create_future())
        self.buffer.reset()
        self.refresh_menu()
        try:
            return await self.picker.outcome
        finally:
            self.picker, self.menu = None, Menu()
            self.buffer.reset(draft)

    def pick(self, value: str | None) -> None:
        if self.picker and not self.picker.outcome.done():
            self.picker.outcome.set_result(value)

    def _leave_answer(self) -> None:
        if self.is_answering:
            # Half a reason is worth keeping; a lone `y` must not turn into a message.
            typed = self.buffer.text if len(self.buffer.text.strip()) > len("yes") else ""
            text = "\n".join(filter(None, (self._draft.text, typed)))
            self.is_answering, self.menu = False, Menu()
            self.buffer.reset(Document(text) if typed else self._draft)
