"""The lossy side channel between processes on one machine: a named pipe for each watcher.

Unlike a Unix socket, a named pipe has no limit on the length of its path.
"""

import asyncio
import errno
import os
import select
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.session.events import Live
from dex_agents_cli_core.session.journal.base import Watcher

_ALL = ".all"
# Writes up to PIPE_BUF are atomic. JSON needs at most six bytes a character.
_TEXT_PER_WRITE = (select.PIPE_BUF - 272) // 6

_decode_note = msgspec.json.Decoder(tuple[str, Live | None]).decode


class Pipes:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = str(folder)
        self._name = os.urandom(6).hex()
        self._watchers: defaultdict[str, list[Watcher]] = defaultdict(list)
        self._descriptors: dict[str, int] = {}

    def announce(self, session: str, *, to_all: bool) -> None:
        for topic in (session, _ALL) if to_all else (session,):
            for watcher in self._watchers.get(topic, ()):
                asyncio.get_running_loop().call_soon(watcher, session, None)
            for pipe in self._others(topic):
                _write(pipe, [encode_json((session, None))])

    def publish(self, session: str, live: Live) -> None:
        for pipe in self._others(session):
            starts = range(0, len(live.text) or 1, _TEXT_PER_WRITE)
            pieces = (replace(live, text=live.text[i : i + _TEXT_PER_WRITE]) for i in starts)
            _write(pipe, [encode_json((session, piece)) for piece in pieces])

    def watch(self, session: str | None, watcher: Watcher) -> Callable[[], None]:
        topic = session or _ALL
        if topic not in self._descriptors:
            self._open(topic)
        self._watchers[topic].append(watcher)

        def stop() -> None:
            with suppress(ValueError):
                self._watchers[topic].remove(watcher)
            if not self._watchers[topic]:
                self._close(topic)

        return stop

    def close(self) -> None:
        for topic in list(self._descriptors):
            self._close(topic)

    def _others(self, topic: str) -> Iterator[str]:
        with suppress(OSError):
            for name in os.listdir(f"{self._folder}/{topic}"):
                if name != self._name:
                    yield f"{self._folder}/{topic}/{name}"

    def _open(self, topic: str) -> None:
        # A pipe with no reader counts as abandoned, so it is opened before it becomes visible.
        unlisted = f"{self._folder}/.{self._name}"
        os.mkfifo(unlisted, 0o600)
        descriptor = os.open(unlisted, os.O_RDWR | os.O_NONBLOCK)
        while os.path.exists(unlisted):
            # The last watcher to leave removes the folder, maybe between these two calls.
            with suppress(FileNotFoundError):
                os.makedirs(f"{self._folder}/{topic}", 0o700, exist_ok=True)
                os.rename(unlisted, f"{self._folder}/{topic}/{self._name}")
        self._descriptors[topic] = descriptor
        asyncio.get_running_loop().add_reader(descriptor, self._receive, topic)

    def _receive(self, topic: str) -> None:
        # Larger than any pipe's buffer, so the read never ends inside a note.
        for line in os.read(self._descriptors[topic], 1 << 20).splitlines():
            session, live = _decode_note(line)
            for watcher in tuple(self._watchers[topic]):
                watcher(session, live)

    def _close(self, topic: str) -> None:
        self._watchers.pop(topic, None)
        if (descriptor := self._descriptors.pop(topic, None)) is not None:
            asyncio.get_running_loop().remove_reader(descriptor)
            os.close(descriptor)
            with suppress(OSError):
                os.unlink(f"{self._folder}/{topic}/{self._name}")
                os.rmdir(f"{self._folder}/{topic}")


def _write(pipe: str, notes: list[bytes]) -> None:
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:
            with suppress(OSError):
                os.unlink(pipe)
        return
    with suppress(OSError):
        for note in notes:
            os.write(descriptor, note + b"\n")
    os.close(descriptor)
