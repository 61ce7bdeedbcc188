"""A Markdown rule that keeps `__init__.py` and `2*3*4` as they were written."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

_WORD = re.compile("[A-Za-z0-9]{2}")


def keep_literal_marks(parser: MarkdownIt) -> None:
    parser.core.ruler.after("inline", "literal_marks", _restore)


def _restore(state: StateCore) -> None:
    for block in state.tokens:
        tokens = [t for t in block.children or () if t.type != "text" or t.content]
        opened: list[int] = []
        for position, token in enumerate(tokens):
            if token.type in ("em_open", "strong_open"):
                opened.append(position)
            elif token.type in ("em_close", "strong_close") and _is_code(
                tokens, start := opened.pop()
            ):
                for mark in (tokens[start], token):
                    mark.type, mark.tag, mark.nesting, mark.content = "text", "", 0, mark.markup


def _is_code(tokens: list[Token], start: int) -> bool:
    """Models mark emphasis with asterisks, and never begin it inside a word."""
    if tokens[start].markup == "__":
        return not re.search(r"\s", tokens[start + 1].content)
    return start > 0 and bool(
        _WORD.fullmatch(tokens[start - 1].content[-1:] + tokens[start + 1].content[:1])
    )
