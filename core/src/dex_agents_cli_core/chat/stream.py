"""Turns Markdown that arrives in pieces into finished lines and a short preview of the rest."""

from dex_agents_cli_core.chat.lines import Line, plain, wrap
from dex_agents_cli_core.chat.markdown import parse, render

PREVIEW_LINES = 6
ALWAYS_RENDERED = 3000
"""A longer open block is rendered again only once it has grown by half, to keep cost linear."""


class MarkdownStream:
    """Only the last block is ever parsed twice. A printed line cannot be taken back."""

    def __init__(self, style: str = "") -> None:
        self._style = style
        self._closed: list[str] = []
        """The source of the blocks that are printed whole."""
        self._open = ""
        self._arrived: list[str] = []
        self._rendered_size = 0
        self._printed: list[str] = []
        """The lines of the open block that have already left the preview."""
        self._preview: list[Line] = []
        self._width = 0

    @property
    def has_printed(self) -> bool:
        return bool(self._closed or self._printed)

    def feed(self, text: str) -> None:
        self._arrived.append(text)

    def advance(self, width: int) -> list[Line]:
        """The lines that are now final."""
        if not self._take_arrived():
            return []
        is_long = self._rendered_size > ALWAYS_RENDERED
        if is_long and len(self._open) < self._rendered_size * 1.5:
            return []
        lines = self._close_blocks(width)
        self._rendered_size = len(self._open)
        if len(self._open) > ALWAYS_RENDERED:
            self._rendered_size = self._open.rfind("\n", ALWAYS_RENDERED) + 1 or len(self._open)
        blocks = parse(self._open[: self._rendered_size])
        self._preview = self._unprinted(render(blocks, self._block_width(width)))
        # A table's columns can widen until its last row.
        if all(node.type != "table" for block in blocks for node in block.walk()):
            leaving, self._preview = self._preview[:-PREVIEW_LINES], self._preview[-PREVIEW_LINES:]
            self._printed += map(plain, leaving)
            lines += leaving
        return self._styled(lines)

    def preview(self, width: int) -> list[Line]:
        self._take_arrived()
        start = max(self._rendered_size, len(self._open) - width * PREVIEW_LINES)
        raw = wrap([("", self._open[start:])], width) if self._open[start:] else []
        return self._styled([*self._preview[-PREVIEW_LINES:], *raw][-PREVIEW_LINES:])

    def finish(self, width: int, whole: str | None = None) -> list[Line]:
        """The remaining lines. `whole` is the true text, which wins over what was fed."""
        self._take_arrived()
        closed = "".join(self._closed)
        if whole is not None and whole.startswith(closed):
            self._open = whole[len(closed) :]
        elif whole is not None:
            self._open, self._printed = whole, []
        return self._styled(self._unprinted(render(parse(self._open), self._block_width(width))))

    def _take_arrived(self) -> bool:
        """Whether there is text that has not been rendered."""
        self._open += "".join(self._arrived)
        self._arrived.clear()
        return len(self._open) > self._rendered_size

    def _close_blocks(self, width: int) -> list[Line]:
        # Half a line can look like the start of a block, and turn out not to be one.
        complete = self._open[: self._open.rfind("\n") + 1]
        blocks = parse(complete)
        if len(blocks) < 2 or not (last := blocks[-1].map):
            return []
        # Bytes split only where Markdown does: at LF, CR and CRLF.
        sources = complete.encode(errors="surrogatepass").splitlines(keepends=True)
        closed = b"".join(sources[: last[0]]).decode(errors="surrogatepass")
        lines = [*render(blocks[:-1], self._block_width(width)), []]
        # A long first line of the next block may be partly printed already.
        further = self._printed[len(lines) :]
        lines = self._unprinted(lines)
        self._closed.append(closed)
        self._open, self._printed = self._open[len(closed) :], [] if lines else further
        return lines

    def _block_width(self, width: int) -> int:
        """A block that is partly printed keeps its line breaks through a resize."""
        if not self._printed:
            self._width = width
        return self._width

    def _unprinted(self, lines: list[Line]) -> list[Line]:
        """If later text changed a printed line, repeat from there rather than lose any."""
        same = 0
        for line, printed in zip(lines, self._printed, strict=False):
            if plain(line) != printed:
                break
            same += 1
        del self._printed[same:]
        return lines[same:]

    def _styled(self, lines: list[Line]) -> list[Line]:
        if not self._style:
            return lines
        return [[(f"{style} {self._style}", text) for style, text in line] for line in lines]
