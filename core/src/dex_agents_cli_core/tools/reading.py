"""Reads a page of a file, or a folder's entries, in bounded time and memory."""

import asyncio
import heapq
import os
import time
from dataclasses import dataclass
from typing import BinaryIO

from dex_agents_cli_core.masking import StreamMasker
from dex_agents_cli_core.messages import ToolResult
from dex_agents_cli_core.tools.arguments import counted
from dex_agents_cli_core.tools.base import CallContext, ToolError
from dex_agents_cli_core.tools.workspace import (
    Location,
    Workspace,
    open_folder,
    open_plain_file,
    reporting,
)

PAGE_CHARACTERS = 100_000
MOST_ENTRIES = 1000
LARGEST_IMAGE = 32 * 2**20
# A file this small is read faster than a thread can be woken.
SMALL_FILE = 2**18
SEEK_SECONDS = 10
CHUNK = 2**18


@dataclass(frozen=True)
class Page:
    text: str
    offset: int
    lines: int
    more: bool
    cut: bool = False
    """The page is one line that did not fit."""

    @property
    def note(self) -> str:
        """Tells the model what the page leaves out."""
        end = self.offset + self.lines
        if self.cut:
            return (
                f"[Line {end} is cut at {PAGE_CHARACTERS:,} characters; only a command can show "
                f"its rest. The next line is at offset={end}.]"
            )
        if self.more:
            return f"[Lines {self.offset + 1} to {end}. More follow: read on with offset={end}.]"
        return "" if self.lines else "[The file is empty.]"


async def read_file(
    context: CallContext, path: str, offset: int = 0, limit: int | None = None
) -> Page | ToolResult:
    """A masked page of text after `offset` lines or, for an image, the finished result."""
    location = Workspace(context).locate(path)
    with reporting(location.shown):
        descriptor, status = open_plain_file(location)
        with open(descriptor, "rb") as file:
            start = file.peek(1024)[:1024]
            if _is_image(start):
                return await _read_image(file, location, status.st_size, context)
            if b"\0" in start:
                raise ToolError(
                    f"{location.shown} is binary or UTF-16 ({counted(status.st_size, 'byte')}). "
                    "Only UTF-8 text and PNG, JPEG, GIF or WebP images can be read."
                )
            if status.st_size <= SMALL_FILE:
                return _read_page(file, offset, limit)
            return await asyncio.to_thread(_read_page, file, offset, limit)


def _is_image(start: bytes) -> bool:
    webp = start.startswith(b"RIFF") and start[8:12] == b"WEBP"
    return webp or start.startswith((b"\x89PNG\r\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"))


async def _read_image(
    file: BinaryIO, location: Location, size: int, context: CallContext
) -> ToolResult:
    from dex_agents_cli_core.media.store import store_image

    if size > LARGEST_IMAGE:
        raise ToolError(f"{location.shown} is an image of over {LARGEST_IMAGE >> 20} MiB.")
    data = await asyncio.to_thread(file.read, LARGEST_IMAGE)
    try:
        image = await store_image(data, os.path.basename(location.real), context.config)
    except ValueError as error:
        raise ToolError(f"{location.shown}: {error}") from error
    return ToolResult(f"The image {location.shown}.", images=(image,), summary="image")


def _read_page(file: BinaryIO, offset: int, limit: int | None) -> Page:
    _skip_lines(file, offset)
    # Four bytes is the longest character, so this is always more than a page.
    most = 4 * PAGE_CHARACTERS + 4096
    data = file.read(most)
    masker = StreamMasker()
    rest = masker.feed(data.decode("utf-8" if offset else "utf-8-sig", "replace"))
    if len(data) < most:
        rest += masker.flush()
    text = rest[:PAGE_CHARACTERS]
    if len(rest) > PAGE_CHARACTERS:
        if "\n" not in text:
            return Page(text, offset, 1, more=True, cut=True)
        text = text[: text.rindex("\n") + 1]
    if limit is not None and limit <= text.count("\n"):
        text = text[: len(text) - len(text.split("\n", limit)[-1])]
    lines = text.count("\n") + (text[-1:] not in ("", "\n"))
    return Page(text, offset, lines, more=len(text) < len(rest) or len(data) == most)


def _skip_lines(file: BinaryIO, offset: int) -> None:
    deadline, left, last = time.monotonic() + SEEK_SECONDS, offset, b"\n"
    while left:
        chunk = file.read(CHUNK)
        if not chunk:
            lines = counted(offset - left + (last != b"\n"), "line")
            raise ToolError(f"offset={offset} is past the end: the file has {lines}.")
        if time.monotonic() > deadline:
            raise ToolError(f"offset={offset} was not reached in {SEEK_SECONDS} seconds.")
        newlines = chunk.count(b"\n")
        if newlines >= left:
            file.seek(-len(chunk.split(b"\n", left)[-1]), os.SEEK_CUR)
            if not file.read(1):
                raise ToolError(f"offset={offset} is the end: the file has no more lines.")
            file.seek(-1, os.SEEK_CUR)
            return
        left, last = left - newlines, chunk[-1:]


@dataclass(frozen=True)
class Entry:
    path: str
    name: str
    is_folder: bool
    is_link: bool


async def list_folder(context: CallContext, path: str) -> tuple[list[Entry], int]:
    """The first entries by name, and how many there are in all."""
    workspace = Workspace(context)
    location = workspace.locate(path)

    def scan() -> tuple[list[Entry], int]:
        with open_folder(location.real) as descriptor:
            names = os.listdir(descriptor)
        entries = []
        for name in heapq.nsmallest(MOST_ENTRIES, names):
            real = os.path.join(location.real, name)
            link = os.path.islink(real)
            folder = not link and os.path.isdir(real)
            entries.append(
                Entry(name_as_text(workspace.show(real)), name_as_text(name), folder, link)
            )
        return entries, len(names)

    with reporting(location.shown):
        return await asyncio.to_thread(scan)


def name_as_text(name: str) -> str:
    """A file name may hold line breaks, or bytes that are not text."""
    return os.fsencode(name).decode(errors="replace").replace("\n", "\\n")
