"""What was typed in earlier chats: a private file of JSON lines, with secrets masked."""

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from prompt_toolkit.history import History

from dex_agents_cli_core.chat.pastes import Pastes
from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.paths import private_folder

LONGEST_ENTRY = 20_000
KEPT_BYTES = 250_000


class InputHistory(History):
    """A history that cannot be read or written is no reason to stop the chat."""

    def __init__(self, *, persists: bool) -> None:
        super().__init__()
        self.pastes = Pastes()
        """This chat recalls a paste by its name, and a later one by its text."""
        self._path = private_folder() / "history.jsonl" if persists else None

    def load_history_strings(self) -> Iterator[str]:
        if not self._path:
            return
        with suppress(OSError):
            for line in reversed(self._path.read_bytes().splitlines()):
                with suppress(ValueError):
                    yield msgspec.json.decode(line, type=str)

    def store_string(self, string: str) -> None:
        if not self._path or len(string := self.pastes.expanded(string)) > LONGEST_ENTRY:
            return
        with suppress(OSError):
            with open(self._path, "ab", opener=lambda p, f: os.open(p, f, 0o600)) as file:
                file.write(encode_json(mask(string)) + b"\n")
                size = file.tell()
            if size > 2 * KEPT_BYTES:
                from dex_agents_cli_core.config.writing import write_atomically

                latest = self._path.read_bytes()[-KEPT_BYTES:]
                write_atomically(self._path, latest.partition(b"\n")[2])
