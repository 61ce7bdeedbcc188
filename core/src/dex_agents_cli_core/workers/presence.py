"""Which environments have a live worker."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, cast

import msgspec

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.paths import private_folder
from dex_agents_cli_core.session.events import Origin
from dex_agents_cli_core.session.journal.base import Journal
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal

if TYPE_CHECKING:
    from dex_agents_cli_core.session.journal.postgres.journal import PostgresJournal


async def serving(journal: Journal) -> list[Origin]:
    """One origin for each environment that has a worker."""
    if isinstance(journal, SqliteJournal):
        notes = list(_locked_notes())
    else:
        notes = await cast("PostgresJournal", journal).leases.notes()
    origins = (msgspec.json.decode(note, type=Origin) for note in sorted(notes))
    return list({origin.environment: origin for origin in origins}.values())


@asynccontextmanager
async def present(journal: Journal, origin: Origin) -> AsyncIterator[None]:
    """Be listed until the block ends or the process dies."""
    name, note = f".worker-{os.urandom(6).hex()}", encode_json(origin).decode()
    if isinstance(journal, SqliteJournal):
        # An unlocked note counts as abandoned, so it is locked before it becomes visible.
        unlisted = private_folder("workers") / name
        listed = unlisted.with_suffix(".json")
        unlisted.touch(0o600)
        with unlisted.open("w", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            print(note, file=file, flush=True)
            unlisted.rename(listed)
            yield
        return
    leases = cast("PostgresJournal", journal).leases
    await leases.forget_old_notes()
    lease = await leases.take(name, note)
    assert lease is not None
    try:
        yield
    finally:
        await lease.release()


def _locked_notes() -> Iterator[str]:
    for path in private_folder("workers").glob(".worker-*.json"):
        with suppress(FileNotFoundError), path.open(encoding="utf-8") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                yield file.read()
            else:
                path.unlink()


async def has_worker(journal: Journal, environment: str) -> bool:
    return any(origin.environment == environment for origin in await serving(journal))
