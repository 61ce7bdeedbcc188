"""The lossy side channel between machines: LISTEN and NOTIFY.

Notices go out in batches, apart from the appends. A NOTIFY holds a lock on the whole server
until its transaction is on disk, so one inside each append would make commits take turns.
"""

import asyncio
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress

import msgspec
import psycopg
from msgspec.structs import replace

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.session.events import Live
from dex_agents_cli_core.session.journal.base import JournalError, Watcher
from dex_agents_cli_core.session.journal.postgres.database import (
    RETRY_SECONDS,
    Connection,
    Database,
)
from dex_agents_cli_core.tasks import cancel, first_of

BATCH_SECONDS = 0.025
MOST_UNSENT = 2000
WAIT_SECONDS = 2

_ALL = "dex_sessions"
# A payload has under 8,000 bytes, and JSON needs at most six a character.
_TEXT_PER_NOTICE = 1200
_SEND = "SELECT pg_notify(n->>0, n->>1) FROM json_array_elements(%(notices)s::json) AS n"

_decode_notice = msgspec.json.Decoder(tuple[str, int, str, Live | None]).decode


class Notices:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._name = os.urandom(6).hex()
        self._watchers: dict[str, list[Watcher]] = {}
        self._unsent: list[tuple[str, str, Live | None]] = []
        self._sending: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None
        self._watchers_changed = asyncio.Event()
        self._caught_up = asyncio.Event()

    def announce(self, session: str, *, to_all: bool, by_owner: bool = False) -> None:
        own_channel = _channel(session)
        for channel in (own_channel, _ALL) if to_all else (own_channel,):
            watchers = self._watchers.get(channel, ())
            # An owner watches its session, and would only read back what it has just written.
            if not (by_owner and channel == own_channel and len(watchers) == 1):
                for watcher in watchers:
                    asyncio.get_running_loop().call_soon(watcher, session, None)
            self._queue(channel, session, None)

    def publish(self, session: str, live: Live) -> None:
        channel = _channel(session)
        for start in range(0, len(live.text) or 1, _TEXT_PER_NOTICE):
            piece = replace(live, text=live.text[start : start + _TEXT_PER_NOTICE])
            self._queue(channel, session, piece)

    async def watch(self, session: str | None, watcher: Watcher) -> Callable[[], None]:
        channel = _channel(session) if session else _ALL

        def stop() -> None:
            with suppress(KeyError, ValueError):
                self._watchers[channel].remove(watcher)
                if not self._watchers[channel]:
                    del self._watchers[channel]
                    self._watchers_changed.set()

        self._watchers.setdefault(channel, []).append(watcher)
        self._listening = self._listening or asyncio.create_task(self._keep_listening())
        self._caught_up.clear()
        self._watchers_changed.set()
        try:
            await asyncio.wait_for(self._caught_up.wait(), WAIT_SECONDS)
        except TimeoutError:
            pass
        except asyncio.CancelledError:
            stop()
            raise
        return stop

    async def aclose(self) -> None:
        await cancel([self._listening] if self._listening else [])
        if self._sending:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sending, WAIT_SECONDS)

    def _queue(self, channel: str, session: str, live: Live | None) -> None:
        if len(self._unsent) < MOST_UNSENT or not live:
            self._unsent.append((channel, session, live))
        self._sending = self._sending or asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._unsent:
            batch, self._unsent = self._unsent, []
            # PostgreSQL drops repeats within a transaction. Numbering keeps those of live output.
            notices = [
                (channel, encode_json((self._name, n if live else 0, session, live)).decode())
                for n, (channel, session, live) in enumerate(batch)
            ]
            with suppress(JournalError):
                await self._database.run(_SEND, 0, notices=encode_json(notices).decode())
            await asyncio.sleep(BATCH_SECONDS)
        self._sending = None

    async def _keep_listening(self) -> None:
        while True:
            with suppress(psycopg.Error):
                async with await self._database.connect() as connection:
                    await self._listen(connection)
            await asyncio.sleep(RETRY_SECONDS)

    async def _listen(self, connection: Connection) -> None:
        heard: set[str] = set()
        while True:
            self._watchers_changed.clear()
            wanted = set(self._watchers)
            changes = [f"LISTEN {channel}" for channel in wanted - heard]
            changes += [f"UNLISTEN {channel}" for channel in heard - wanted]
            if changes:
                await connection.execute(";".join(changes), prepare=False)
            heard = wanted
            if not self._watchers_changed.is_set():
                self._caught_up.set()
                await first_of(self._receive(connection), self._watchers_changed.wait())

    async def _receive(self, connection: Connection) -> bool:
        async for notice in connection.notifies():
            # A newer release may send what this one cannot read.
            with suppress(msgspec.DecodeError):
                sender, _, session, live = _decode_notice(notice.payload)
                if sender != self._name:
                    for watcher in self._watchers.get(notice.channel, ()):
                        asyncio.get_running_loop().call_soon(watcher, session, live)
        return False


def _channel(session: str) -> str:
    """A channel's name is an SQL identifier of at most 63 bytes."""
    return "dex_" + hashlib.sha256(session.encode(errors="replace")).hexdigest()[:32]
