"""Markdown as a tree of a few known elements, so that the page never parses HTML.

A node is a string, or `[tag, attributes, *children]`. An image becomes a link, and loads nothing.
"""

from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from dex_agents_cli_core.literal_marks import keep_literal_marks
from dex_agents_cli_core.text import printable

LONGEST_MARKDOWN = 100_000
DEEPEST = 40

_parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
_parser.enable(["table", "strikethrough"]).use(keep_literal_marks)


def markdown_tree(text: str) -> list[Any]:
    if len(text) > LONGEST_MARKDOWN:
        return [["pre", {}, printable(text)]]
    stack: list[list[Any]] = [[]]
    _add(_parser.parse(text), stack)
    return stack[0]


def _add(tokens: Sequence[Token], stack: list[list[Any]]) -> None:
    for token in tokens:
        if token.hidden:
            continue
        if token.nesting == 1 and len(stack) > DEEPEST:
            stack.append(stack[-1])
        elif token.nesting == 1:
            stack[-1].append(node := _opened(token))
            stack.append(node)
        elif token.nesting == -1:
            stack.pop()
        elif token.type == "inline":
            _add(token.children or (), stack)
        else:
            stack[-1].append(_leaf(token))


def _opened(token: Token) -> list[Any]:
    if token.tag == "a":
        return _link(str(token.attrs["href"]))
    if style := token.attrs.get("style"):
        return [token.tag, {"class": str(style).removeprefix("text-align:")}]
    return [token.tag, {"start": token.attrs["start"]} if "start" in token.attrs else {}]


def _leaf(token: Token) -> Any:
    text = printable(token.content)
    match token.type:
        case "fence" | "code_block":
            return ["pre", {}, ["code", {}, text.removesuffix("\n")]]
        case "code_inline":
            return ["code", {}, text]
        case "softbreak" | "hardbreak" | "hr":
            return [token.tag, {}]
        case "image":
            return [*_link(str(token.attrs["src"])), f"[image: {text or 'not loaded'}]"]
    return text


def _link(url: str) -> list[Any]:
    if not url.lower().startswith(("http://", "https://", "mailto:")):
        return ["span", {"title": url}]
    return ["a", {"href": url, "title": url, "target": "_blank", "rel": "noopener noreferrer"}]
