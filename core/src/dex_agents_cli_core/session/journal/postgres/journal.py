"""Appends and reads. An append is one statement, and as a rule one round trip."""

import secrets
import time
from collections.abc import Callable, Sequence
from typing import Self, cast

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.messages import Assistant
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.base import (
    Ownership,
    OwnershipLost,
    Row,
    Watcher,
    decode_entries,
    prepare_append,
)
from dex_agents_cli_core.session.journal.postgres.database import Database, storable
from dex_agents_cli_core.session.journal.postgres.leases import (
    EXPIRY,
    LEASE_SECONDS,
    Lease,
    Leases,
)
from dex_agents_cli_core.session.journal.postgres.notices import Notices
from dex_agents_cli_core.session.journal.postgres.tables import prepare_tables
from dex_agents_cli_core.session.journal.summary import Summary, decode_summary

MOST_REMEMBERED = 4096

# Writes only if the lease is still this owner's and the summary is still the one that the rows
# were numbered from. So a repeat of a statement that was committed writes nothing.
_APPEND = f"""
    WITH lease AS (
        UPDATE dex_leases SET expires = {EXPIRY}
        WHERE name = %(id)s AND epoch = %(epoch)s::bigint RETURNING 1
    ), writer AS (
        SELECT %(epoch)s::bigint IS NULL OR EXISTS (SELECT FROM lease) AS allowed
    ), created AS (
        INSERT INTO dex_sessions
        SELECT %(id)s, %(environment)s, %(updated)s, %(has_work)s, %(summary)s
        FROM writer WHERE allowed AND %(before)s::text IS NULL
        ON CONFLICT DO NOTHING RETURNING id
    ), changed AS (
        UPDATE dex_sessions SET environment = %(environment)s, updated = %(updated)s,
            has_work = %(has_work)s, summary = %(summary)s
        WHERE id = %(id)s AND summary = %(before)s::text AND (SELECT allowed FROM writer)
        RETURNING id
    ), added AS (
        INSERT INTO dex_events
        SELECT id, seq, type, key, body, words, %(batch)s::bigint
        FROM (TABLE created UNION ALL TABLE changed) AS saved, json_to_recordset(%(rows)s::json)
            AS r (seq integer, type text, key text, body text, words text)
        RETURNING 1
    )
    SELECT allowed, EXISTS (SELECT FROM added) FROM writer"""
_WAS_WRITTEN = """
    SELECT 1 FROM dex_events WHERE session = %(id)s AND seq = %(seq)s AND batch = %(batch)s"""
_MENTIONS = "EXISTS (SELECT FROM dex_events WHERE session = id AND strpos(words, %(text)s) > 0)"


class PostgresJournal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._notices = Notices(database)
        self.leases = Leases(database, lambda name: self._notices.announce(name, to_all=True))
        self._last_written: dict[str, str] = {}
        """Each session's summary as this process left it: a good guess at what it is now."""

    @classmethod
    async def open(cls, address: str) -> Self:
        database = Database(address)
        try:
            await prepare_tables(database)
        except BaseException:
            await database.aclose()
            raise
        return cls(database)

    async def append(
        self, session: str, drafts: Sequence[e.Entry], after: int, owner: Ownership | None = None
    ) -> list[e.Entry]:
        stored = self._last_written.pop(session, None) or await self._stored_summary(session)
        while True:
            before = decode_summary(stored) if stored else None
            rows, entries, summary = prepare_append(session, before, drafts)
            missed = await self.read(session, after) if before and before.last_seq > after else []
            if await self._write(stored, summary, rows, entries, cast(Lease | None, owner)):
                break
            stored = await self._stored_summary(session)
        self._last_written[session] = encode_json(summary).decode()
        if len(self._last_written) > MOST_REMEMBERED:
            del self._last_written[next(iter(self._last_written))]
        changed_status = before is None or before.status != summary.status
        self._notices.announce(session, to_all=changed_status, by_owner=owner is not None)
        return missed + entries

    async def read(self, session: str, after: int = 0) -> list[e.Entry]:
        rows = await self._database.run(
            "SELECT body FROM dex_events WHERE session = %(id)s AND seq > %(after)s ORDER BY seq",
            id=session,
            after=after,
        )
        return decode_entries(session, (body for (body,) in rows))

    async def summary(self, session: str) -> Summary | None:
        stored = await self._stored_summary(session)
        return decode_summary(stored) if stored else None

    async def summaries(
        self,
        environment: str | None = None,
        *,
        containing: str | None = None,
        with_work: bool = False,
        limit: int | None = None,
    ) -> list[Summary]:
        conditions = {
            "true": True,
            "environment = %(environment)s": environment is not None,
            "has_work": with_work,
            _MENTIONS: containing is not None,
        }
        where = " AND ".join(condition for condition, applies in conditions.items() if applies)
        rows = await self._database.run(
            f"SELECT summary FROM dex_sessions WHERE {where} ORDER BY updated DESC LIMIT %(limit)s",
            environment=environment,
            text=containing and containing.casefold(),
            limit=limit or None,
        )
        return [decode_summary(body) for (body,) in rows]

    async def own(self, session: str) -> Ownership | None:
        return await self.leases.take(session)

    async def is_owned(self, session: str) -> bool:
        return bool(await self.owned([session]))

    async def owned(self, sessions: Sequence[str]) -> set[str]:
        return await self.leases.live(sessions) if sessions else set()

    async def delete(self, session: str) -> None:
        await self._database.run("DELETE FROM dex_sessions WHERE id = %(id)s", id=session)
        self._notices.announce(session, to_all=True)

    def publish(self, session: str, live: e.Live) -> None:
        self._notices.publish(session, live)

    async def watch(self, session: str | None, watcher: Watcher) -> Callable[[], None]:
        return await self._notices.watch(session, watcher)

    async def aclose(self) -> None:
        await self.leases.aclose()
        await self._notices.aclose()
        await self._database.aclose()

    async def _stored_summary(self, session: str) -> str | None:
        statement = "SELECT summary FROM dex_sessions WHERE id = %(id)s"
        rows = await self._database.run(statement, id=session)
        return rows[0][0] if rows else None

    async def _write(
        self,
        before: str | None,
        summary: Summary,
        rows: list[Row],
        entries: list[e.Entry],
        lease: Lease | None,
    ) -> bool:
        """False if another append came first."""
        batch, began = secrets.randbits(63), time.monotonic()
        records = [
            {**row._asdict(), "words": _words(entry.event)}
            for row, entry in zip(rows, entries, strict=True)
        ]
        [(allowed, written)] = await self._database.run(
            _APPEND,
            id=summary.id,
            epoch=lease and lease.epoch,
            before=before,
            environment=summary.environment,
            updated=float(summary.updated),
            has_work=summary.has_work,
            summary=encode_json(summary).decode(),
            batch=batch,
            rows=encode_json(records).decode(),
        )
        # The answer to an earlier try may have been lost with its connection.
        written = written or bool(
            await self._database.run(_WAS_WRITTEN, id=summary.id, seq=rows[0].seq, batch=batch)
        )
        # A process that froze while it waited must not act on an old answer.
        if lease and time.monotonic() - began > LEASE_SECONDS / 2:
            await self.leases.renew([lease])
        if not allowed or (lease and lease.taken_over.is_set()):
            raise OwnershipLost(summary.id)
        return bool(written)


def _words(event: e.Event) -> str | None:
    """What a search looks in. The database's own case folding depends on its locale."""
    said = event.message if isinstance(event, e.Reply) else event
    if isinstance(said, e.UserMessage | Assistant):
        return storable(said.text.casefold())
    return None
