"""Ownership that lapses, by the database's clock, unless its process keeps renewing it.

A lapsed lease may be taken, which changes its epoch. Until then its holder may renew it.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from dex_agents_cli_core.session.journal.base import JournalError
from dex_agents_cli_core.session.journal.postgres.database import Database, storable
from dex_agents_cli_core.tasks import cancel

LEASE_SECONDS = 6
RENEW_SECONDS = 1
RELEASE_SECONDS = 2

_TERM = f"interval '{LEASE_SECONDS} s'"
EXPIRY = f"clock_timestamp() + {_TERM}"
# Nobody could renew while the database was down, so a restart gives everyone a new term.
_IS_LIVE = f"greatest(dex_leases.expires, pg_postmaster_start_time() + {_TERM}) > clock_timestamp()"

_TAKE = f"""
    INSERT INTO dex_leases VALUES (%(name)s, %(epoch)s, {EXPIRY}, %(note)s)
    ON CONFLICT (name) DO UPDATE
    SET epoch = excluded.epoch, expires = excluded.expires, note = excluded.note
    WHERE dex_leases.epoch = excluded.epoch OR (%(may_take_over)s AND NOT {_IS_LIVE})
    RETURNING 1"""
_RENEW = f"""
    UPDATE dex_leases SET expires = {EXPIRY}
    WHERE name = ANY(%(names)s) AND epoch = ANY(%(epochs)s::bigint[]) RETURNING epoch"""


class Lease:
    def __init__(self, leases: "Leases", name: str) -> None:
        self.name = storable(name)
        self.epoch = secrets.randbits(63)
        self.taken_over = asyncio.Event()
        self._leases = leases

    async def lost(self) -> None:
        await self.taken_over.wait()

    async def release(self) -> None:
        await self._leases.release(self)


class Leases:
    def __init__(self, database: Database, on_release: Callable[[str], None]) -> None:
        self._database, self._on_release = database, on_release
        self._held: set[Lease] = set()
        self._renewing: asyncio.Task[None] | None = None

    async def take(self, name: str, note: str | None = None) -> Lease | None:
        lease = Lease(self, name)
        # An outage that this process saw may have kept the holder from renewing, too.
        may_take_over = time.monotonic() - self._database.last_outage > LEASE_SECONDS
        if not await self._database.run(
            _TAKE, name=name, epoch=lease.epoch, note=note, may_take_over=may_take_over
        ):
            return None
        self._held.add(lease)
        self._renewing = self._renewing or asyncio.create_task(self._keep_renewing())
        return lease

    async def release(self, lease: Lease) -> None:
        """If the database is away, the lease is left to lapse."""
        self._held.discard(lease)
        with suppress(JournalError, TimeoutError):
            async with asyncio.timeout(RELEASE_SECONDS):
                statement = "DELETE FROM dex_leases WHERE name = %(name)s AND epoch = %(epoch)s"
                await self._database.run(statement, name=lease.name, epoch=lease.epoch)
            self._on_release(lease.name)

    async def renew(self, leases: Sequence[Lease]) -> None:
        names, epochs = [lease.name for lease in leases], [lease.epoch for lease in leases]
        kept = {epoch for (epoch,) in await self._database.run(_RENEW, names=names, epochs=epochs)}
        for lease in leases:
            if lease.epoch not in kept:
                self._held.discard(lease)
                lease.taken_over.set()

    async def live(self, names: Sequence[str]) -> set[str]:
        statement = f"SELECT name FROM dex_leases WHERE name = ANY(%(names)s) AND {_IS_LIVE}"
        rows = await self._database.run(statement, names=list(map(storable, names)))
        return {name for (name,) in rows}

    async def notes(self) -> list[str]:
        statement = f"SELECT note FROM dex_leases WHERE note IS NOT NULL AND {_IS_LIVE}"
        return [note for (note,) in await self._database.run(statement)]

    async def forget_old_notes(self) -> None:
        await self._database.run(
            "DELETE FROM dex_leases WHERE note IS NOT NULL AND expires < now() - interval '1 day'"
        )

    async def aclose(self) -> None:
        await cancel([self._renewing] if self._renewing else [])
        await asyncio.gather(*map(self.release, list(self._held)))

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if self._held:
                with suppress(JournalError):
                    await self.renew(list(self._held))
