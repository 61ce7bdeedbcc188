"""The list of sessions. A change rereads one row, not all of them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing

from dex_agents_cli_core.server.page.rendering import Json, shown
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.base import Journal
from dex_agents_cli_core.session.journal.opening import open_journal
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
from dex_agents_cli_core.session.journal.summary import Summary, shown_statuses
from dex_agents_cli_core.session.session import POLL_SECONDS
from dex_agents_cli_core.session.state import fold
from dex_agents_cli_core.workers.presence import serving

RELOAD_SECONDS = 30
"""Notices can be lost, so the whole list is read again when it is older than this."""
MOST_SINGLE_READS = 200
RECENT_ENVIRONMENTS = 10


class Listing:
    def __init__(self, journal: Journal) -> None:
        self.listeners: set[Callable[[], None]] = set()
        self._journal = journal
        self._summaries: dict[str, Summary] = {}
        self._changed: set[str] = set()
        self._served: dict[str, e.Origin] = {}
        self._loaded_at = self._served_at = -float("inf")
        self._loading = asyncio.Lock()

    def notice(self, session_id: str, _: e.Live | None) -> None:
        if len(self._changed) <= MOST_SINGLE_READS:
            self._changed.add(session_id)
        for listener in self.listeners:
            listener()

    async def page(self, query: str, offset: int, limit: int) -> Json:
        """Those that wait for a person come first, then the most recent."""
        found = await self._current()
        if query := query.strip().casefold():
            said = {summary.id for summary in await self._search(query)}
            found = [
                s
                for s in found
                if s.id in said or query in f"{s.id}\n{s.title}\n{s.workspace}".casefold()
            ]
        waiting = {s.id for s in found if s.waiting and s.status == "waiting"}
        found.sort(key=lambda summary: (summary.id not in waiting, -summary.updated))
        part = found[offset : offset + limit]
        rows = list(map(_row, part, await shown_statuses(self._journal, part)))
        for summary, row in zip(part, rows, strict=True):
            # A worker is about to take it, which makes no event that would redraw the row.
            if row["status"] == "interrupted" and summary.environment in await self.served():
                row["status"] = "running"
        return {"sessions": rows, "total": len(found), "waiting": len(waiting)}

    async def served(self) -> dict[str, e.Origin]:
        """The environments that have a live worker."""
        if time.monotonic() - self._served_at >= POLL_SECONDS:
            self._served = {origin.environment: origin for origin in await serving(self._journal)}
            self._served_at = time.monotonic()
        return self._served

    async def environments(self) -> list[Json]:
        """Where a session can start: those with a worker, then those that were used lately."""
        served = await self.served()
        latest: dict[str, Summary] = {}
        for summary in sorted(await self._current(), key=lambda summary: -summary.updated):
            if len(latest) < RECENT_ENVIRONMENTS and summary.environment not in served:
                latest.setdefault(summary.environment, summary)
        places = [(o.environment, o.harness, o.workspace, o.host) for o in served.values()]
        places += [(s.environment, s.harness, s.workspace, "") for s in latest.values()]
        return [
            {
                "environment": environment,
                "label": shown(f"{harness} in {workspace}" + (f" on {host}" if host else "")),
                "hasWorker": environment in served,
            }
            for environment, harness, workspace, host in places
        ]

    async def origin_of(self, environment: str) -> e.Origin | None:
        if origin := (await self.served()).get(environment):
            return origin
        for summary in await self._journal.summaries(environment, limit=1):
            return fold(await self._journal.read(summary.id)).origin
        return None

    async def _current(self) -> list[Summary]:
        async with self._loading:
            changed, self._changed = self._changed, set()
            loaded_at, self._loaded_at = self._loaded_at, -float("inf")
            if time.monotonic() - loaded_at > RELOAD_SECONDS or len(changed) > MOST_SINGLE_READS:
                loaded_at = time.monotonic()
                self._summaries = {s.id: s for s in await self._journal.summaries()}
            else:
                for session_id in changed:
                    self._summaries.pop(session_id, None)
                    if summary := await self._journal.summary(session_id):
                        self._summaries[session_id] = summary
            # Only now, so that a read that failed is made good by a whole one.
            self._loaded_at = loaded_at
            return list(self._summaries.values())

    async def _search(self, text: str) -> list[Summary]:
        if not isinstance(self._journal, SqliteJournal):
            return await self._journal.summaries(containing=text)

        async def search() -> list[Summary]:
            async with aclosing(await open_journal("auto")) as journal:
                return await journal.summaries(containing=text)

        # SQLite would hold up the event loop, and with it every approval, while it scans.
        return await asyncio.to_thread(lambda: asyncio.run(search()))


def _row(summary: Summary, status: str) -> Json:
    return {
        "id": summary.id,
        "title": shown(summary.title),
        "harness": shown(summary.harness),
        "workspace": shown(summary.workspace),
        "updated": summary.updated,
        "status": status,
    }
