"""Remembers each write's idempotency key, from before its request goes out."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from dex_agents_cli_core.paths import private_folder

RESULT_SECONDS = 30 * 86_400
"""After this a result is dropped. Its key stays, so the write still never runs again."""

_SCHEMA = """
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS writes
    (key TEXT PRIMARY KEY, request TEXT NOT NULL, began REAL NOT NULL, result BLOB);
CREATE INDEX IF NOT EXISTS kept ON writes (began) WHERE result IS NOT NULL;
"""


class Earlier(NamedTuple):
    request: str
    result: bytes | None


def claim(key: str, request: str) -> Earlier | None:
    """None if the key is new, and now committed."""
    with _transaction() as db:
        now = time.time()
        db.execute(
            "UPDATE writes SET result = NULL WHERE result IS NOT NULL AND began < ?",
            (now - RESULT_SECONDS,),
        )
        added = db.execute(
            "INSERT OR IGNORE INTO writes VALUES (?, ?, ?, NULL)", (key, request, now)
        )
        if added.rowcount:
            return None
        found = db.execute("SELECT request, result FROM writes WHERE key = ?", (key,))
        return Earlier(*found.fetchone())


def finish(key: str, result: bytes) -> None:
    with _transaction() as db:
        db.execute("UPDATE writes SET result = ? WHERE key = ?", (result, key))


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    file = private_folder("connectors") / "writes.db"
    # Not Path.touch: closing any descriptor of the file would drop another thread's locks.
    if not file.exists():
        file.touch(mode=0o600)
    with closing(sqlite3.connect(file, timeout=30)) as db:
        db.executescript(_SCHEMA)
        with db:
            yield db
