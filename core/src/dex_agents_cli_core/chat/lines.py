"""Styled lines, and how to fit them to a width. Text is made printable on its way through."""

import re
from collections.abc import Iterable, Iterator

from prompt_toolkit.utils import get_cwidth

from dex_agents_cli_core.text import printable

Fragment = tuple[str, str]
"""A prompt-toolkit style, and text."""
Line = list[Fragment]

# Only the terminal's own palette, so that light and dark themes both work.
DIM, BOLD = "dim", "bold"
ACCENT, GOOD, BAD, WARN = "ansicyan", "ansigreen", "ansired", "ansiyellow"

_WIDE = "\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uff60"
# Chinese and Japanese may break after any character, but not before closing punctuation.
_WIDE_WORDS = f"\n| +|[{_WIDE}][，。、；：！？）」』]?|[^ \n{_WIDE}]+"
_WORDS = "\n| +|[^ \n]+"


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def _pieces(text: str) -> list[str]:
    # The wide pattern takes 2 ms to compile, which the first prompt should not wait for.
    return re.findall(_WIDE_WORDS if max(text, default="") >= _WIDE[0] else _WORDS, text)


def plain(line: Line) -> str:
    return "".join(text for _, text in line)


def clean(text: str) -> str:
    return printable(text.replace("\r\n", "\n")).expandtabs(4)


def wrap(line: Line, width: int) -> list[Line]:
    """Break at line ends and between words, and inside a word only if it fits no line."""
    width = max(width, 2)
    lines: list[Line] = [[]]
    used = 0
    for word in _words(line):
        text = plain(word)
        size = cells(text)
        if text == "\n":
            lines.append([])
            used = 0
        elif used + size <= width:
            lines[-1] += word
            used += size
        elif text.isspace():
            used = width
        else:
            if not used:
                lines.pop()
            elif lines[-1] and lines[-1][-1][1].isspace():
                lines[-1].pop()
            lines += fold(word, width)
            used = cells(plain(lines[-1]))
    return lines


def _words(line: Line) -> Iterator[Line]:
    """A word may change style on its way, as in `code`, with its comma."""
    word: Line = []
    for style, text in line:
        for position, piece in enumerate(_pieces(clean(text))):
            if word and (position or piece.isspace() or word[-1][1].isspace()):
                yield word
                word = []
            word.append((style, piece))
    if word:
        yield word


def fold(line: Line, width: int) -> list[Line]:
    """Break one clean line at the edge, keeping every space."""
    width = max(width, 2)
    lines: list[Line] = [[]]
    room = width
    for style, text in line:
        start = 0
        while start < len(text):
            piece = text[start : start + room]
            while (excess := cells(piece) - room) > 0:
                piece = piece[: -max(excess // 2, 1)]
            if piece:
                lines[-1].append((style, piece))
                start, room = start + len(piece), room - cells(piece)
            else:
                lines.append([])
                room = width
    return lines


def cut(line: Line, width: int) -> Line:
    """As much as fits on one line."""
    line = [(style, clean(text[: width * 4]).replace("\n", " ")) for style, text in line]
    return line if cells(plain(line)) <= width else [*fold(line, width - 1)[0], (DIM, "…")]


def indent(lines: Iterable[Line], first: Fragment, rest: Fragment | None = None) -> list[Line]:
    rest = rest or ("", " " * cells(first[1]))
    return [[rest if n else first, *line] for n, line in enumerate(lines)]


def marked(mark: Fragment, line: Line, width: int) -> list[Line]:
    """Wrapped text that hangs from a mark."""
    return indent(wrap(line, width - cells(mark[1])), mark)


def first_lines(lines: list[Line], most: int) -> list[Line]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], [(DIM, f"  … {len(lines) - most:,} more lines")]]
