"""Renders Markdown as styled lines. Nothing that the model wrote is hidden or cut."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import zip_longest
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from pygments.util import ClassNotFound

from dex_agents_cli_core.chat.lines import (
    ACCENT,
    BAD,
    BOLD,
    DIM,
    GOOD,
    Fragment,
    Line,
    cells,
    clean,
    indent,
    plain,
    wrap,
)
from dex_agents_cli_core.literal_marks import keep_literal_marks

NARROWEST_COLUMN = 10
LONGEST_HIGHLIGHTED_LINE = 1000
"""Some lexers take quadratic time on minified code."""

_SPAN_STYLES = {"strong": BOLD, "em": "italic", "s": "strike", "link": "underline"}
_TOKEN_STYLES = (
    (Token.Comment, DIM),
    (Token.Keyword, "ansimagenta"),
    (Token.Operator.Word, "ansimagenta"),
    (Token.String, GOOD),
    (Token.Number, "ansiyellow"),
    (Token.Name.Function, "ansiblue"),
    (Token.Name.Class, "ansiblue"),
    (Token.Name.Tag, "ansiblue"),
    (Token.Name.Builtin, ACCENT),
    (Token.Name.Decorator, ACCENT),
    (Token.Generic.Inserted, GOOD),
    (Token.Generic.Deleted, BAD),
)


@cache
def _parser(*without: str) -> MarkdownIt:
    # HTML and link definitions would vanish from the text, so they stay as they were written.
    return MarkdownIt("js-default").use(keep_literal_marks).disable(["reference", *without])


def parse(text: str) -> list[Node]:
    try:
        return Node(_parser().parse(text)).children
    except RecursionError:
        # The parser limits the nesting of everything else.
        return Node(_parser("emphasis", "strikethrough").parse(text)).children


def render(blocks: list[Node], width: int, *, spaced: bool = True) -> list[Line]:
    lines: list[Line] = []
    for block in blocks:
        if lines and spaced:
            lines.append([])
        lines += _block(block, width)
    return lines


def _block(node: Node, width: int) -> list[Line]:
    match node.type:
        case "heading":
            style = f"{BOLD} {ACCENT}" if node.tag in ("h1", "h2") else BOLD
            return wrap(list(_spans(node, style)), width)
        case "fence" | "code_block":
            return indent(_code(node.content, node.info), ("", "  "))
        case "bullet_list" | "ordered_list":
            return list(_list(node, width))
        case "blockquote":
            return indent(render(node.children, width - 2), (DIM, "│ "), (DIM, "│ "))
        case "table":
            return _table(node, width)
        case "hr":
            return [[(DIM, "─" * min(width, 40))]]
    return wrap(list(_spans(node, "")), width)


def _spans(parent: Node, style: str) -> Iterator[Fragment]:
    for node in parent.children:
        if node.type in ("softbreak", "hardbreak"):
            yield style, "\n"
        elif node.type == "code_inline":
            yield f"{style} {ACCENT}", node.content
        elif node.type == "text":
            yield style, node.content
        else:
            inner = list(_spans(node, f"{style} {_SPAN_STYLES.get(node.type, '')}"))
            yield from inner
            address = node.attrs.get("href") or node.attrs.get("src")
            if address and address != plain(inner):
                yield DIM, f" ({address})"


def _list(node: Node, width: int) -> Iterator[Line]:
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        lines = render(item.children, width - len(mark), spaced=False)
        yield from indent(lines or [[]], (DIM, mark))


def _code(source: str, info: str) -> list[Line]:
    """Not wrapped: the terminal does that, and then a copied line is still one line."""
    source = clean(source).removesuffix("\n")
    texts = source.split("\n")
    lexer = _lexer(info.split()[0].lower()) if info.strip() else None
    if not lexer or max(map(len, texts)) > LONGEST_HIGHLIGHTED_LINE:
        return [[("", text)] for text in texts]
    lines: list[Line] = [[]]
    for token, text in lexer.get_tokens(source + "\n"):
        for position, piece in enumerate(text.split("\n")):
            if position:
                lines.append([])
            lines[-1].append((_token_style(token), piece))
    return lines[: len(texts)]


@cache
def _token_style(token: Any) -> str:
    return next((style for kind, style in _TOKEN_STYLES if token in kind), "")


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def _table(node: Node, width: int) -> list[Line]:
    rows = [row.children for section in node.children for row in section.children]
    texts = [[list(_spans(c, BOLD if c.type == "th" else "")) for c in row] for row in rows]
    columns = zip(*texts, strict=True)
    wanted = [max(2, *(cells(clean(plain(text))) for text in column)) for column in columns]
    room, widest = width - 3 * (len(wanted) - 1), width
    while widest >= NARROWEST_COLUMN and sum(min(size, widest) for size in wanted) > room:
        widest -= 1
    if widest < NARROWEST_COLUMN:
        return _records(texts, width)
    sizes = [min(size, widest) for size in wanted]
    to_right = ["right" in str(cell.attrs.get("style")) for cell in rows[0]]
    head, *body = (list(_table_row(row, sizes, to_right)) for row in texts)
    rule = [(DIM, "─┼─".join("─" * size for size in sizes))]
    return [*head, rule, *(line for row in body for line in row)]


def _table_row(row: list[Line], sizes: list[int], to_right: list[bool]) -> Iterator[Line]:
    for parts in zip_longest(*map(wrap, row, sizes)):
        line: Line = []
        for part, size, right in zip(parts, sizes, to_right, strict=True):
            text = part or []
            gap = ("", " " * (size - cells(plain(text))))
            line += [(DIM, " │ "), *([gap, *text] if right else [*text, gap])]
        yield line[1:]


def _records(rows: list[list[Line]], width: int) -> list[Line]:
    """A table too wide for the terminal, as one paragraph for each row."""
    head, *body = rows
    lines: list[Line] = []
    for row in body or [[[] for _ in head]]:
        lines.append([])
        for name, value in zip(head, row, strict=True):
            lines += wrap([*name, ("", ": "), *value], width)
    return lines[1:]
