"""The list under the prompt: completions, or the options of a picker."""

from typing import NamedTuple

from msgspec import Struct

from dex_agents_cli_core.chat.lines import ACCENT, BOLD, DIM, Line, cells, cut, plain

SHOWN_OPTIONS = 8


class Option(NamedTuple):
    value: str
    note: str = ""
    label: str = ""
    """Shown in place of the value."""


class Menu(Struct):
    options: list[Option] = []
    replaces: int = 0
    """How many characters before the cursor a completion stands for."""
    index: int = 0
    is_picked: bool = False
    """Enter takes the chosen option, as Tab always does."""

    @property
    def chosen(self) -> Option:
        return self.options[self.index]

    def move(self, step: int) -> None:
        self.index, self.is_picked = (self.index + step) % len(self.options), True

    def lines(self, width: int) -> list[Line]:
        top = max(0, min(self.index - SHOWN_OPTIONS // 2, len(self.options) - SHOWN_OPTIONS))
        shown = self.options[top : top + SHOWN_OPTIONS]
        room = max(width * 3 // 5, 20) if any(option.note for option in shown) else width
        texts = [plain(cut([("", option.label or option.value)], room)) for option in shown]
        column = max(map(cells, texts), default=0) + 2
        style = f"{ACCENT} {BOLD}" if self.is_picked else ""
        lines = []
        for index, (text, option) in enumerate(zip(texts, shown, strict=True), top):
            name = (style, f"▸ {text}") if index == self.index else ("", f"  {text}")
            note = " " * (column - cells(text)) + option.note if option.note else ""
            lines.append(cut([name, (DIM, note)], width))
        if len(self.options) > SHOWN_OPTIONS:
            lines.append([(DIM, f"  {self.index + 1:,} of {len(self.options):,}")])
        return lines


def matching(options: list[Option], text: str) -> list[Option]:
    words = text.casefold().split()
    return [o for o in options if all(word in " ".join(o).casefold() for word in words)]
