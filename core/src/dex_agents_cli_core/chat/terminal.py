"""prompt-toolkit's input and output, made fit for huge pastes and for printing above a prompt."""

import os
import select
import sys

from prompt_toolkit.data_structures import Size
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.posix_utils import PosixStdinReader
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")


class _Reader(PosixStdinReader):
    """Hands over a paste in one piece: the parser would search all of it after every read."""

    def __init__(self) -> None:
        super().__init__(0, errors="replace", encoding=sys.stdin.encoding)
        self.was_cooked = False
        self._paste: list[str] = []

    def read(self, count: int = 65536) -> str:
        text = super().read(count)
        if self.was_cooked:
            # The terminal driver turned each Enter that was typed before the prompt into Ctrl-J.
            text, self.was_cooked = text.replace("\n", "\r"), False
        if not self._paste and text.rfind(_PASTE_START) <= text.rfind(_PASTE_END):
            return text
        latest = "".join(self._paste[-len(_PASTE_END) :])[-len(_PASTE_END) :] + text
        self._paste += [text] if text else []
        if len(self._paste) == 1 or _PASTE_END not in latest:
            return ""
        text, self._paste = "".join(self._paste), []
        return text


class Keyboard(Vt100Input):
    stdin_reader: _Reader

    def __init__(self) -> None:
        super().__init__(sys.stdin)
        self.stdin_reader = _Reader()
        ANSI_SEQUENCES.update(dict.fromkeys(_SHIFT_ENTER, Keys.ControlJ))

    @property
    def has_unread_keys(self) -> bool:
        return bool(select.select([self.fileno()], [], [], 0)[0])


class Display(Vt100_Output):
    """Sends each frame in one write, so that the prompt never flickers."""

    def __init__(self) -> None:
        term, depth = os.environ.get("TERM"), ColorDepth.from_env()
        super().__init__(sys.stdout, _size, term, depth, enable_cpr=False)
        self._in_frame = False

    def begin_frame(self) -> None:
        self._in_frame = True
        self.write_raw("\x1b[?2026h")

    def end_frame(self) -> None:
        self._in_frame = False
        self.write_raw("\x1b[?2026l")
        self.flush()

    def restore(self) -> None:
        super().disable_bracketed_paste()
        self.end_frame()

    def flush(self) -> None:
        if not self._in_frame:
            super().flush()

    def erase_down(self) -> None:
        """Always called at a line's start. From the top left, tmux would save what is erased."""
        self.write_raw("\x1b[K\x1b[C\x1b[J\r")

    def disable_bracketed_paste(self) -> None:
        """Erasing the prompt asks for this, but a paste can begin at any moment."""
        if not self._in_frame:
            super().disable_bracketed_paste()


def _size() -> Size:
    try:
        columns, rows = os.get_terminal_size(1)
    except OSError:
        columns = rows = 0
    return Size(rows or 24, columns or 80)


def rewraps_on_resize() -> bool:
    """There is no way to ask, so this goes by the variables that such terminals set."""
    names = ("TMUX", "TERM_PROGRAM", "VTE_VERSION", "KITTY_WINDOW_ID", "ALACRITTY_WINDOW_ID")
    return any(name in os.environ for name in (*names, "KONSOLE_VERSION", "WT_SESSION"))
