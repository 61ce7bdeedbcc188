"""The terminal: finished lines go to its own scrollback, above a few that are redrawn."""

import asyncio
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from operator import itemgetter

from prompt_toolkit.application import Application
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout import ConditionalContainer, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.dimension import Dimension
from prompt_toolkit.styles import Attrs, Style

from dex_agents_cli_core.chat.composer import Composer
from dex_agents_cli_core.chat.history import InputHistory
from dex_agents_cli_core.chat.keys import key_bindings, leave_out_vi_keys
from dex_agents_cli_core.chat.lines import (
    ACCENT,
    BAD,
    BOLD,
    DIM,
    WARN,
    Line,
    cells,
    cut,
    fold,
    marked,
    plain,
    wrap,
)
from dex_agents_cli_core.chat.menu import Option
from dex_agents_cli_core.chat.terminal import Display, Keyboard, rewraps_on_resize

FRAME_SECONDS = 0.08
TALLEST_INPUT = 10


@dataclass
class View:
    """What the screen shows around the input. This one never changes."""

    status_line: Line = field(default_factory=list)

    def advance(self) -> bool:
        """Print what is due before a frame. True asks for another frame soon."""
        return False

    def activity(self) -> list[Line]:
        return []

    def status(self) -> Line:
        return self.status_line


class Screen(Application[None]):
    input: Keyboard
    output: Display

    def __init__(self, history: InputHistory) -> None:
        self.composer, self.view = Composer(history), View()
        self.has_caught_up = asyncio.Event()
        """The prompt is drawn, with whatever was typed ahead of it."""
        self._unprinted: list[Line] = []
        self._ends_blank = True
        self._above: list[Line] = []
        self._below: list[Line] = []
        self._columns = 0
        self._next_frame: asyncio.TimerHandle | None = None
        leave_out_vi_keys()
        super().__init__(
            self._layout(),
            key_bindings=key_bindings(self.composer),
            include_default_pygments_style=False,
            erase_when_done=True,
            terminal_size_polling_interval=None,
            before_render=lambda _: self._try_frame(),
            after_render=lambda _: self._end_frame(),
            input=Keyboard(),
            output=Display(),
        )
        # The defaults make Escape feel stuck.
        self.ttimeoutlen = self.timeoutlen = 0.1
        self.key_processor.before_key_press += lambda _: self.composer.notice_key()

    @property
    def width(self) -> int:
        """One short of the edge, where terminals differ in how they wrap."""
        return max(self.output.get_size().columns - 1, 8)

    async def run_until_closed(self) -> None:
        # prompt-toolkit's own handler would load ctypes before the prompt.
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self.key_processor.send_sigint)
        try:
            with suppress(EOFError):
                await self.run_async(set_exception_handler=False, handle_sigint=False)
        finally:
            loop.remove_signal_handler(signal.SIGINT)
            with suppress(OSError):
                self.output.restore()

    def print(self, lines: Iterable[Line], *, apart: bool = False) -> None:
        """The lines must be clean, as those from `lines.wrap` are."""
        if lines := list(lines):
            self._unprinted += [[], *lines] if apart and not self._ends_blank else lines
            self._ends_blank = not lines[-1]
            self.invalidate()

    def say(self, text: str, style: str = DIM) -> None:
        self.print(wrap([(style, text)], self.width), apart=True)

    def complain(self, text: str) -> None:
        self.print(marked((BAD, "✗ "), [(BAD, text)], self.width), apart=True)

    async def choose(self, title: str, options: list[Option]) -> str | None:
        try:
            self.invalidate()
            return await self.composer.choose(title, options)
        finally:
            self.invalidate()

    def bell(self) -> None:
        self.output.bell()

    def _layout(self) -> Layout:
        def rows(name: str) -> ConditionalContainer:
            control = FormattedTextControl(lambda: _joined(getattr(self, name)))
            window = Window(control, height=lambda: len(getattr(self, name)))
            return ConditionalContainer(window, Condition(lambda: bool(getattr(self, name))))

        entry = Window(
            BufferControl(self.composer.buffer, include_default_input_processors=False),
            height=Dimension(min=1, max=TALLEST_INPUT),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=self._prefix,
        )
        parts = [rows("_above"), entry, rows("_below")]
        return Layout(HSplit(parts, align=VerticalAlign.TOP), entry)

    def _prefix(self, line: int, wraps: int) -> StyleAndTextTuples:
        composer = self.composer
        label = composer.ask.label if composer.ask and composer.is_answering else ""
        if line or wraps:
            return [("", "  ")]
        return [(f"{WARN if label else ACCENT} {BOLD}", f"{label} › ".lstrip())]

    def _try_frame(self) -> None:
        """The event loop would only log a failure here, and leave the screen frozen."""
        try:
            self._begin_frame()
        except Exception as error:
            if not self.is_done:
                self.exit(exception=error)

    def _begin_frame(self) -> None:
        self.output.begin_frame()
        if self.render_counter == 1:
            self.input.stdin_reader.was_cooked = self.input.has_unread_keys
            # The terminal has echoed whatever was typed so far.
            self.output.write_raw("\r\x1b[K")
        self._erase_rewrapped_lines()
        if self._next_frame:
            self._next_frame.cancel()
        wants_more = self.view.advance()
        if self.composer.ask and not self.input.has_unread_keys:
            self.composer.answer_when_quiet()
        if wants_more or self.composer.waits_for_quiet:
            loop = asyncio.get_running_loop()
            self._next_frame = loop.call_later(FRAME_SECONDS, self.invalidate)
        if self._unprinted:
            self.renderer.erase()
            self._write(self._unprinted)
            self._unprinted = []
        room = self.output.get_size().rows - 1
        self._below = self._lines_below()[: max(room - 1, 0)]
        room -= len(self._below) + min(self.composer.buffer.document.line_count, TALLEST_INPUT)
        above = [part for line in self._lines_above() for part in fold(line, self.width)]
        self._above = above[-room:] if room > 0 else []

    def _end_frame(self) -> None:
        self.output.end_frame()
        if self.render_counter == 1 and self.input.stdin_reader.was_cooked:
            self.invalidate()
        else:
            self.has_caught_up.set()
        if (ask := self.composer.ask) and ask.shown_at is None:
            ask.shown_at = time.monotonic()

    def _lines_above(self) -> list[Line]:
        composer, lines = self.composer, self.view.activity()
        if lines or not self._ends_blank:
            lines = [*lines] if lines and not lines[-1] else [*lines, []]
        if composer.picker:
            lines += wrap([(BOLD, composer.picker.title)], self.width)
        elif composer.ask and composer.is_answering:
            if composer.ask.subject:
                lines += wrap([(WARN, composer.ask.subject)], self.width)
            lines += (part for line in composer.ask.lines for part in wrap(line, self.width))
        elif composer.ask and (composer.buffer.text or composer.ask.is_set_aside):
            notice = [
                (WARN, "The agent waits for you. "),
                (DIM, "Tab answers; your draft is kept."),
            ]
            lines += wrap(notice, self.width)
        return lines

    def _lines_below(self) -> list[Line]:
        composer, width = self.composer, self.width
        if composer.picker:
            keys = "  Type to filter · ↑↓ · Enter picks · Esc cancels"
            found = composer.menu.lines(width) or [[(DIM, "  Nothing matches.")]]
            return [*found, cut([(DIM, keys)], width)]
        status = [(WARN, f"  {composer.hint}")] if composer.hint else self.view.status()
        return composer.menu.lines(width) or [cut(status, width)]

    def _write(self, lines: list[Line]) -> None:
        output, depth = self.output, self.color_depth
        for line in lines:
            for style, fragments in groupby(line, itemgetter(0)):
                output.set_attributes(_attributes(style), depth)
                output.write(plain(list(fragments)))
            output.write_raw("\x1b[0m\r\n")

    def _erase_rewrapped_lines(self) -> None:
        """A terminal that rewraps has pushed the top of the redrawn lines further up."""
        columns, before = self.output.get_size().columns, self._columns
        self._columns = columns
        if columns < before and rewraps_on_resize():
            self.renderer.erase()
            sizes = (cells(plain(line).rstrip()) for line in self._above)
            self.output.cursor_up(sum(max(size - 1, 0) // columns for size in sizes))
            self.output.erase_down()


def _joined(lines: list[Line]) -> StyleAndTextTuples:
    parts: StyleAndTextTuples = [part for line in lines for part in (("", "\n"), *line)]
    return parts[1:]


@cache
def _attributes(style: str) -> Attrs:
    return Style([]).get_attrs_for_style_str(style)
