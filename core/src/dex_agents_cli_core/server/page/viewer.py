"""One session, followed for every page that has it open."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice

from dex_agents_cli_core.server.page import rendering
from dex_agents_cli_core.server.page.listing import Listing
from dex_agents_cli_core.server.page.markdown import markdown_tree
from dex_agents_cli_core.server.page.rendering import LONG_OUTPUT, Json, shown
from dex_agents_cli_core.server.page.transcript import Transcript
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.base import Journal, JournalError, UnknownSession
from dex_agents_cli_core.session.journal.summary import shown_statuses
from dex_agents_cli_core.session.session import POLL_SECONDS, Session
from dex_agents_cli_core.session.state import fold
from dex_agents_cli_core.tasks import cancel

PAGE_ITEMS = 80
LONGEST_DRAFT = 50_000
LINGER_SECONDS = 30


@dataclass(eq=False)
class Reader:
    """What one page has not been sent yet."""

    wake: asyncio.Event
    positions: set[int] = field(default_factory=set)
    needs_all: bool = True


@dataclass
class Draft:
    """A reply that is still arriving."""

    text: str = ""
    reasoning: str = ""
    note: str = ""


class Viewer:
    def __init__(
        self, journal: Journal, session_id: str, entries: list[e.Entry], started: float
    ) -> None:
        self.started = started
        self.session = Session(journal, session_id, fold(entries))
        self.transcript = Transcript(entries)
        self.readers: set[Reader] = set()
        self.users = 0
        self._entries = entries
        self._drafts: defaultdict[str, Draft] = defaultdict(Draft)
        self._warning = ""
        self._rewinds = 0
        self.session.listen(self._take)

    def page(self, start: int, end: int, *, whole: bool = False) -> list[Json]:
        items, state = self.transcript.items, self.session.state
        positions = range(max(0, start), min(end, len(items)))
        return [rendering.render(n, items[n], state, whole=whole) for n in positions]

    async def update_for(self, reader: Reader, listing: Listing) -> Json:
        head = await self._head(listing)
        count = len(self.transcript.items)
        reset = reader.needs_all or len(reader.positions) > PAGE_ITEMS
        if reset:
            waiting = (n for n, card in self.transcript.open_cards.values() if card.call.is_waiting)
            items = self.page(min(count - PAGE_ITEMS, next(waiting, count)), count)
        else:
            items = [item for n in sorted(reader.positions) for item in self.page(n, n + 1)]
        reader.needs_all, reader.positions = False, set()
        drafts = [
            {
                "thread": thread,
                "tree": markdown_tree(draft.text),
                "reasoning": shown(draft.reasoning),
                "note": shown(draft.note),
            }
            for thread, draft in self._drafts.items()
        ]
        return {"head": head, "reset": reset, "items": items, "drafts": drafts}

    async def follow(self) -> None:
        """An owner comes and goes without an entry, so readers are also woken now and then."""
        async with self.session.following():
            while True:
                await asyncio.sleep(POLL_SECONDS)
                self._wake()

    async def _head(self, listing: Listing) -> Json:
        session, journal = self.session, self.session.journal
        summary = await journal.summary(session.id)
        origin = session.state.origin
        if summary is None or summary.started != self.started or origin is None:
            raise UnknownSession(session.id)
        is_owned = await journal.is_owned(session.id)
        if not is_owned:
            self._drafts.clear()
        has_worker = origin.environment in await listing.served()
        state = session.state
        return {
            "id": session.id,
            "title": shown(summary.title),
            "status": (await shown_statuses(journal, [summary]))[0],
            "isAttended": is_owned or has_worker,
            "isIdle": state.is_idle,
            "isStopping": state.stop_requested,
            "waiting": len(state.waiting),
            "resume": shown(origin.resume_line(session.id)),
            "origin": origin,
            "started": state.started_at,
            "model": shown(self.transcript.model),
            "spending": rendering.spending(state.spending),
            "queue": [rendering.queued(*queued) for queued in islice(state.queue.items(), 20)],
            "warning": self._warning,
            "rewinds": self._rewinds,
        }

    def _take(self, update: e.Entry | e.Live) -> None:
        changed = self._take_live(update) if isinstance(update, e.Live) else self._add(update)
        for reader in self.readers:
            reader.positions.update(changed)
        self._wake()

    def _add(self, entry: e.Entry) -> list[int]:
        self._entries.append(entry)
        match entry.event:
            case e.Rewound():
                self.transcript = Transcript(self._entries)
                self._rewinds += 1
                for reader in self.readers:
                    reader.needs_all = True
                return []
            case e.Reply() | e.Compacted():
                self._drafts.pop(entry.thread, None)
            case e.ToolFinished(call=call):
                self._drafts.pop(call, None)
            case e.TurnEnded():
                self._drafts.clear()
            case e.TurnStarted():
                self._warning = ""
        return self.transcript.take(entry)

    def _take_live(self, live: e.Live) -> list[int]:
        match live.kind:
            case "output" if live.call in self.transcript.open_cards:
                position, card = self.transcript.open_cards[live.call]
                card.output = (card.output + live.text)[-LONG_OUTPUT:]
                return [position]
            case "warning":
                self._warning = shown(live.text)
            case "text" | "reasoning" if self.session.state.open_turn:
                draft = self._drafts[live.thread]
                so_far = getattr(draft, live.kind) + live.text
                setattr(draft, live.kind, so_far[-LONGEST_DRAFT:])
                draft.note = ""
            case "retry":
                self._drafts[live.thread] = Draft(note=live.text)
            case "compacting":
                self._drafts[live.thread] = Draft(note="Summarizing the conversation…")
        return []

    def _wake(self) -> None:
        for reader in self.readers:
            reader.wake.set()


class Viewers:
    """A viewer outlives its last page briefly, so going back to a long session is quick."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open: dict[str, tuple[Viewer, asyncio.Task[None]]] = {}

    @asynccontextmanager
    async def of(self, session_id: str) -> AsyncIterator[Viewer]:
        viewer = await self._find(session_id)
        viewer.users += 1
        try:
            await viewer.session.refresh()
            yield viewer
        finally:
            viewer.users -= 1
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self._close_unused, session_id)

    async def aclose(self) -> None:
        await cancel(task for _, task in self._open.values())

    async def _find(self, session_id: str) -> Viewer:
        summary = await self._journal.summary(session_id) if session_id.isprintable() else None
        if found := self._open.get(session_id):
            viewer, task = found
            # The session may have been deleted, and its id used again.
            if summary and summary.started == viewer.started and not task.done():
                return viewer
            self._close(session_id)
        if not summary or not (entries := await self._journal.read(session_id)):
            raise UnknownSession(session_id)
        if session_id not in self._open:
            viewer = Viewer(self._journal, session_id, entries, summary.started)
            self._open[session_id] = (viewer, asyncio.create_task(_follow(viewer)))
        return self._open[session_id][0]

    def _close_unused(self, session_id: str) -> None:
        if session_id in self._open and not self._open[session_id][0].users:
            self._close(session_id)

    def _close(self, session_id: str) -> None:
        if found := self._open.pop(session_id, None):
            found[1].cancel()


async def _follow(viewer: Viewer) -> None:
    while True:
        with suppress(JournalError):
            await viewer.follow()
        await asyncio.sleep(POLL_SECONDS)
