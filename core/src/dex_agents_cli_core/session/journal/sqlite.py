"""The journal of one machine: a SQLite file, with a file lock for each owned session."""

import asyncio
import fcntl
import os
import signal
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.session.events import FORMAT_VERSION, Entry, Live
from dex_agents_cli_core.session.journal.base import (
    AlreadyRecorded,
    JournalError,
    NewerFormat,
    Ownership,
    Watcher,
    decode_entries,
    prepare_append,
)
from dex_agents_cli_core.session.journal.pipes import Pipes
from dex_agents_cli_core.session.journal.summary import Summary, decode_summary

BUSY_SECONDS = 30

_TABLES = (
    """CREATE TABLE IF NOT EXISTS sessions (
        id TEXT PRIMARY KEY, environment TEXT NOT NULL, updated REAL NOT NULL,
        has_work INTEGER NOT NULL, summary TEXT NOT NULL
    ) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS events (
        session TEXT NOT NULL, seq INTEGER NOT NULL, type TEXT NOT NULL, key TEXT,
        body TEXT NOT NULL, PRIMARY KEY (session, seq)
    )""",
    "CREATE UNIQUE INDEX IF NOT EXISTS once ON events (session, key) WHERE key IS NOT NULL",
    "CREATE INDEX IF NOT EXISTS work ON sessions (environment) WHERE has_work",
)


class FileLock:
    """The kernel releases it when the process ends, however it ends."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self._path, self._descriptor = path, descriptor

    async def lost(self) -> None:
        await asyncio.Event().wait()

    async def release(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)


class SqliteJournal:
    """No method awaits, so no transaction is ever open while other tasks run."""

    def __init__(self, folder: Path, *, in_memory: bool = False) -> None:
        self._path = folder / "journal.db"
        self._locks = folder / "locks"
        with self._explained("open"):
            self._locks.mkdir(mode=0o700, exist_ok=True)
            self._pipes = Pipes(folder / "live")
            # SQLite gives its side files this mode. Closing any descriptor of an open database
            # would drop this process's locks on it, so an existing file is left alone.
            if not in_memory and not self._path.exists():
                self._path.touch(0o600)
            database = ":memory:" if in_memory else self._path
            self._db = sqlite3.connect(database, timeout=BUSY_SECONDS, isolation_level=None)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise NewerFormat(str(self._path))
            self._db.execute("PRAGMA synchronous=FULL")
            self._db.execute("PRAGMA secure_delete=ON")
            self._db.create_function("casefold", 1, str.casefold, deterministic=True)
            if version == 0:
                self._create_tables()

    def _create_tables(self) -> None:
        # Switching to WAL ignores the busy timeout, so racing first runs take turns here.
        with open(self._locks / ".create", "w", opener=_open_private) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            deadline = time.monotonic() + BUSY_SECONDS
            while True:
                try:
                    self._db.execute("PRAGMA journal_mode=WAL")
                    break
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
            with self._transaction():
                for statement in _TABLES:
                    self._db.execute(statement)
                self._db.execute(f"PRAGMA user_version={FORMAT_VERSION}")

    async def append(
        self, session: str, drafts: Sequence[Entry], after: int, owner: Ownership | None = None
    ) -> list[Entry]:
        with self._explained("write"), self._transaction():
            before = self._summary(session)
            missed = self._read(session, after) if before and before.last_seq > after else []
            rows, entries, summary = prepare_append(session, before, drafts)
            try:
                self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)
            except sqlite3.IntegrityError as error:
                raise AlreadyRecorded from error
            body = encode_json(summary).decode()
            self._db.execute(
                "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)",
                (session, summary.environment, summary.updated, summary.has_work, body),
            )
        self._pipes.announce(session, to_all=before is None or before.status != summary.status)
        return missed + entries

    async def read(self, session: str, after: int = 0) -> list[Entry]:
        with self._explained("read"):
            return self._read(session, after)

    async def summary(self, session: str) -> Summary | None:
        with self._explained("read"):
            return self._summary(session)

    async def summaries(
        self,
        environment: str | None = None,
        *,
        containing: str | None = None,
        with_work: bool = False,
        limit: int | None = None,
    ) -> list[Summary]:
        # SQLite's JSON functions end a string at NUL, so it becomes a space first.
        query = rf"""
            SELECT summary FROM sessions
            WHERE (:environment IS NULL OR environment = :environment)
            {"AND has_work" if with_work else ""}
            AND (:text IS NULL OR EXISTS (
                SELECT 1 FROM events, json_tree(replace(body, '\u0000', '\u0020')) AS part
                WHERE session = sessions.id AND events.type IN ('message', 'reply')
                AND part.key = 'text' AND instr(casefold(part.atom), :text)))
            ORDER BY updated DESC LIMIT :limit"""
        values = {
            "environment": environment,
            "text": containing.casefold() if containing else None,
            "limit": limit or -1,
        }
        with self._explained("read"):
            return [decode_summary(body) for (body,) in self._db.execute(query, values)]

    async def own(self, session: str) -> Ownership | None:
        path = self._locks / session
        with self._explained("lock"):
            descriptor = _open_private(path, os.O_CREAT | os.O_RDWR)
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last owner may have removed the file after this process opened it.
                if os.fstat(descriptor).st_nlink:
                    return FileLock(path, descriptor)
        os.close(descriptor)
        return None

    async def is_owned(self, session: str) -> bool:
        try:
            with open(self._locks / session) as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    async def owned(self, sessions: Sequence[str]) -> set[str]:
        return {session for session in sessions if await self.is_owned(session)}

    async def delete(self, session: str) -> None:
        with self._explained("write"), self._transaction():
            self._db.execute("DELETE FROM events WHERE session = ?", (session,))
            self._db.execute("DELETE FROM sessions WHERE id = ?", (session,))
        self._pipes.announce(session, to_all=True)

    def publish(self, session: str, live: Live) -> None:
        self._pipes.publish(session, live)

    async def watch(self, session: str | None, watcher: Watcher) -> Callable[[], None]:
        with self._explained("follow"):
            return self._pipes.watch(session, watcher)

    async def aclose(self) -> None:
        self._pipes.close()
        self._db.close()

    def _read(self, session: str, after: int) -> list[Entry]:
        query = "SELECT body FROM events WHERE session = ? AND seq > ? ORDER BY seq"
        rows = self._db.execute(query, (session, after))
        return decode_entries(session, (body for (body,) in rows))

    def _summary(self, session: str) -> Summary | None:
        row = self._db.execute("SELECT summary FROM sessions WHERE id = ?", (session,)).fetchone()
        return decode_summary(row[0]) if row else None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with _suspension_deferred(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise JournalError(f"Could not {verb} the journal {self._path}: {error}") from error


def _open_private(path: Path | str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextmanager
def _suspension_deferred() -> Iterator[None]:
    """A process stopped by Ctrl-Z inside a transaction would block every other command."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    deferred = []
    previous = signal.signal(signal.SIGTSTP, lambda number, _: deferred.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, previous)
        if deferred:
            signal.raise_signal(signal.SIGTSTP)
