"""Finds the sessions that have work and no owner.

The journal is the only truth. A notice makes the search sooner, but none is ever needed.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from dex_agents_cli_core.session.journal.base import Journal, JournalError
from dex_agents_cli_core.tasks import first_of
from dex_agents_cli_core.workers.host import Host

SWEEP_SECONDS = 1
LONGEST_PAUSE = 300

log = logging.getLogger(__name__)


class _Offer(NamedTuple):
    seq: int
    pause: float
    due: float


class Finder:
    """Offers a session again if it changes, and otherwise ever more seldom."""

    def __init__(self, journal: Journal, environment: str, first_pause: float) -> None:
        self._journal, self._environment, self._first_pause = journal, environment, first_pause
        self._offers: dict[str, _Offer] = {}
        self._stale = asyncio.Event()

    def look_again(self, *_: object) -> None:
        self._stale.set()

    async def offer_to(self, take: Callable[[list[str]], Awaitable[list[str]]]) -> None:
        """Runs until cancelled. `take` gets ids, longest waiting first, and returns those taken."""
        stop_watching = await self._journal.watch(None, self.look_again)
        try:
            while True:
                self._stale.clear()
                began = time.monotonic()
                due = await self._due()
                # However long the backlog, searching it takes a small share of the time.
                rest = min(SWEEP_SECONDS, max(0.02, 5 * (time.monotonic() - began)))
                for session in await take(list(due)):
                    seq, pause = due[session]
                    self._offers[session] = _Offer(seq, pause, time.monotonic() + pause)
                await asyncio.sleep(rest)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stale.wait(), SWEEP_SECONDS - rest)
        finally:
            stop_watching()

    async def _due(self) -> dict[str, tuple[int, float]]:
        try:
            found = await self._journal.summaries(self._environment, with_work=True)
            owned = await self._journal.owned([summary.id for summary in found])
        except JournalError as error:
            log.warning("Could not look for work: %s", error)
            return {}
        seqs = {summary.id: summary.last_seq for summary in reversed(found)}
        self._offers = {
            id: offer for id, offer in self._offers.items() if seqs.get(id) == offer.seq
        }
        # A long queue takes long to serve, and repeated offers would only add to it.
        first_pause = max(self._first_pause, len(seqs) / 10)
        due: dict[str, tuple[int, float]] = {}
        for session, seq in seqs.items():
            offer = self._offers.get(session)
            if session not in owned and (not offer or offer.due <= time.monotonic()):
                due[session] = seq, min(2 * offer.pause if offer else first_pause, LONGEST_PAUSE)
        return due


async def serve_from_journal(host: Host) -> None:
    """With no Temporal, each worker takes what it has room for. Returns once it is drained."""
    finder = Finder(host.agent.journal, host.agent.origin.environment, first_pause=2)

    async def take(sessions: list[str]) -> list[str]:
        room = 0 if host.draining.is_set() else host.concurrency - len(host.running)
        taken = [session for session in sessions if session not in host.running][:room]
        for session in taken:
            host.start(session).add_done_callback(finder.look_again)
        return taken

    await first_of(host.drained(), finder.offer_to(take))
