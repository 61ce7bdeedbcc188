"""Takes in any amount of a command's output, masked, in bounded memory."""

import asyncio
import codecs
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from dex_agents_cli_core.masking import StreamMasker

HEAD_CHARACTERS = 10_000
TAIL_CHARACTERS = 20_000
SPILL_BYTES = 64 * 2**20
# Longer lines are broken in files, so that read_file can reach all of them.
LINE_CHARACTERS = 20_000
LIVE_SECONDS = 0.1
LIVE_CHARACTERS = 4000


class MaskedText:
    """Turns a stream's bytes into text that is safe to keep."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._masker = StreamMasker()

    def feed(self, data: bytes, final: bool = False) -> str:
        text = self._masker.feed(self._decoder.decode(data, final).replace("\0", "\ufffd"))
        return text + self._masker.flush() if final else text


class OutputFile:
    """A private file of output that read_file can page."""

    def __init__(self, path: Path) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        self._file: BinaryIO = os.fdopen(os.open(path, flags, 0o600), "wb")
        self._column = 0
        self.path = path
        self.size = 0

    def write(self, text: str) -> None:
        for start in range(0, len(text), LINE_CHARACTERS):
            piece = text[start : start + LINE_CHARACTERS]
            newline = piece.rfind("\n")
            self._column = len(piece) - newline - 1 + (self._column if newline == -1 else 0)
            if self._column >= LINE_CHARACTERS:
                piece, self._column = piece + "\n", 0
            self.size += self._file.write(piece.encode())
        self._file.flush()

    def close(self) -> None:
        with suppress(OSError):  # `write` has already raised it.
            self._file.close()


class Capture:
    """Keeps a stream's head and tail. If there is more, all of it goes to a spill file."""

    def __init__(
        self,
        spill_path: Callable[[], Path] | None = None,
        on_text: Callable[[str], None] | None = None,
    ) -> None:
        self._decoded = MaskedText()
        self._spill_path = spill_path
        self._on_text = on_text
        self._kept = ""
        self._omitted = 0
        self._spill: OutputFile | None = None
        self._spill_note = ""

    def feed(self, data: bytes, final: bool = False) -> None:
        text = self._decoded.feed(data, final)
        if self._on_text and text:
            self._on_text(text)
        self._kept += text
        excess = len(self._kept) - HEAD_CHARACTERS - TAIL_CHARACTERS
        if excess > 0:
            self._save(text if self._omitted else self._kept)
            self._omitted += excess
            self._kept = self._kept[:HEAD_CHARACTERS] + self._kept[-TAIL_CHARACTERS:]

    def finish(self) -> str:
        self.feed(b"", final=True)
        if self._spill:
            self._spill.close()
        if not self._omitted:
            return self._kept
        head, tail = self._kept[:HEAD_CHARACTERS], self._kept[HEAD_CHARACTERS:]
        return f"{head}\n[{self._omitted:,} characters omitted.{self._spill_note}]\n{tail}"

    def _save(self, text: str) -> None:
        if not self._spill_path:
            return
        try:
            self._spill = self._spill or OutputFile(self._spill_path())
            self._spill.write(text)
        except OSError as error:
            self._spill_path = None
            self._spill_note = f" They could not be saved: {error.strerror}."
            return
        saved = "all of it"
        if self._spill.size >= SPILL_BYTES:
            self._spill_path, saved = None, f"the first {SPILL_BYTES >> 20} MiB"
        self._spill_note = f" The file tools can read and search {saved} in {self._spill.path}"


class LiveOutput:
    """Passes output on to viewers a few times a second, dropping what they could not read."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._waiting = ""
        self._timer: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        self._waiting += text
        if len(self._waiting) > LIVE_CHARACTERS:
            self._waiting = "\n[...]\n" + self._waiting[-LIVE_CHARACTERS:]
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(LIVE_SECONDS, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        waiting, self._waiting, self._timer = self._waiting, "", None
        if waiting:
            self._report(waiting)
