"""A live view of one session: its state, kept current, and the requests anyone may make."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from msgspec.structs import replace

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.journal.base import (
    AlreadyRecorded,
    Journal,
    JournalError,
    Ownership,
    UnknownSession,
)
from dex_agents_cli_core.session.state import State, fold

LONGEST_MESSAGE = 4_000_000
MOST_IMAGES = 20
POLL_SECONDS = 2
"""How soon a viewer catches up when the side channel drops a notice."""

Listener = Callable[[e.Entry | e.Live], None]


def draft(event: e.Event, thread: str = "") -> e.Entry:
    return e.Entry(e.FORMAT_VERSION, 0, round(time.time(), 3), event, thread)


class Session:
    def __init__(
        self, journal: Journal, session_id: str, state: State, unsaved: list[e.Entry] | None = None
    ) -> None:
        self.journal = journal
        self.id = session_id
        self.state = state
        self.ownership: Ownership | None = None
        self.opened_seq = state.seq
        self.own_messages: set[int] = set()
        self.held: set[str] = set()
        """The calls that this process, as the owner, is holding for a person."""
        self.acting = asyncio.Lock()
        """Held during an undo, so that no turn begins in the middle of it."""
        self._unsaved = unsaved or []
        self._listeners: list[Listener] = []
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}
        self._folding = asyncio.Lock()

    @classmethod
    def new(cls, journal: Journal, session_id: str, origin: e.Origin) -> "Session":
        """It is stored with its first request, so an untouched chat leaves nothing behind."""
        return cls(journal, session_id, State(origin=origin), [draft(e.SessionStarted(origin))])

    @classmethod
    async def open(cls, journal: Journal, session_id: str) -> "Session":
        entries = await journal.read(session_id)
        if not entries:
            raise UnknownSession(session_id)
        return cls(journal, session_id, fold(entries))

    @property
    def is_stored(self) -> bool:
        return not self._unsaved

    async def send(self, message: e.UserMessage) -> int:
        """Queue a message, and return the number of its entry."""
        if len(message.text) > LONGEST_MESSAGE:
            raise UsageError(f"A message holds at most {LONGEST_MESSAGE:,} characters.")
        if len(message.images) > MOST_IMAGES:
            raise UsageError(f"A message carries at most {MOST_IMAGES} images.")
        prompts = {
            name: mask(text)
            for name in ("system_prompt", "append_system_prompt")
            if (text := getattr(message.options, name))
        }
        options = replace(message.options, **prompts)
        return await self.request(replace(message, text=mask(message.text), options=options))

    async def withdraw(self, message: int, *, by: str = "") -> bool:
        """False if the message no longer waits, so that the model may have read it."""
        is_queued = message in self.state.queue
        is_first = is_queued and await self._request_once(e.Withdrawn(message, by), "")
        return is_first and message in self.state.withdrawn

    async def decide(
        self,
        call: Call,
        approved: bool,
        *,
        reason: str = "",
        always: Literal["command", "tool"] | None = None,
        by: str = "",
    ) -> bool:
        """False if someone else decided first, or the call no longer waits."""
        decision = e.Decision(call.ref, call.proposed_seq, approved, mask(reason), always, by)
        is_first = call.awaits_decision and await self._request_once(decision, call.thread)
        return is_first and call.decision is not None

    async def answer(self, call: Call, text: str | None, *, by: str = "") -> bool:
        """`text` may be a choice's number; None declines. False if it is already answered."""
        if not call.question or not call.awaits_answer:
            return False
        if text is not None:
            text = _chosen(call.question, mask(text))
        is_first = await self._request_once(e.Answer(call.ref, text, by), call.thread)
        return is_first and call.answer is not None

    async def stop(self, *, by: str = "") -> bool:
        """End the open turn, or the next one if it has not begun. False if there is neither."""
        await self.refresh()
        if self.state.is_idle:
            return False
        await self.request(e.Stop(by))
        return True

    async def change_settings(self, settings: dict[str, Any], *, by: str = "") -> None:
        """Replace the settings, from the next turn on."""
        await self.request(e.SettingsChanged(settings, by))

    async def request(self, event: e.Event, thread: str = "") -> int:
        return await self._append([draft(event, thread)], None)

    async def record(self, *events: e.Event, thread: str = "") -> int:
        """Append facts as the owner, all or none."""
        return await self._append([draft(event, thread) for event in events], self.ownership)

    async def take(self, event: e.TurnStarted | e.Steered) -> None:
        """Record that a message leaves the queue, unless it was withdrawn first."""
        try:
            await self.record(event)
        except AlreadyRecorded:
            await self.refresh()
            if event.message not in self.state.withdrawn:
                raise

    async def start_turn(self) -> bool:
        """Open a turn for the oldest message, unless one is open. False if no turn is open."""
        while not self.state.open_turn and self.state.queue:
            await self.take(e.TurnStarted(next(iter(self.state.queue))))
        return self.state.open_turn is not None

    def publish(self, live: e.Live) -> None:
        self._tell(live)
        self.journal.publish(self.id, replace(live, after=self.state.seq))

    def listen(self, listener: Listener) -> Callable[[], None]:
        """Each new entry is passed on right after `state` has taken it in."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            changed = asyncio.get_running_loop().create_future()
            self._waiters[changed] = condition
            try:
                await changed
            finally:
                del self._waiters[changed]

    async def hold(self, call: Call, until: Callable[[], object]) -> None:
        self.held.add(call.ref)
        try:
            self.wake()
            await self.until(until)
        finally:
            self.held.discard(call.ref)

    def wake(self) -> None:
        """Have `until` look again, after a change that is not in the journal."""
        for changed, condition in self._waiters.items():
            if not changed.done() and condition():
                changed.set_result(None)

    async def refresh(self) -> None:
        async with self._folding:
            await self._take_in(await self.journal.read(self.id, self.state.seq))

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """Keep up with what other processes append and publish."""
        stale = asyncio.Event()
        early: list[e.Live] = []

        def notice(_: str, live: e.Live | None) -> None:
            if live and live.after <= self.state.seq and not early:
                self._tell_if_current(live)
            else:
                early.extend([live] if live else [])
                stale.set()

        async def keep_up() -> None:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await stale.wait()
                stale.clear()
                # Whoever needs the journal next reports its failure.
                with suppress(JournalError):
                    await self.refresh()
                for live in early:
                    self._tell_if_current(live)
                early.clear()

        stop_watching = await self.journal.watch(self.id, notice)
        await self.refresh()
        task = asyncio.create_task(keep_up())
        try:
            yield
        finally:
            task.cancel()
            stop_watching()

    async def _request_once(self, event: e.Event, thread: str) -> bool:
        try:
            await self.request(event, thread)
        except AlreadyRecorded:
            await self.refresh()
            return False
        return True

    async def _append(self, drafts: list[e.Entry], owner: Ownership | None) -> int:
        async with self._folding:
            drafts = self._unsaved + drafts
            entries = await self.journal.append(self.id, drafts, self.state.seq, owner)
            self._unsaved = []
            if isinstance(entries[-1].event, e.UserMessage):
                self.own_messages.add(entries[-1].seq)
            await self._take_in(entries)
        return entries[-1].seq

    async def _take_in(self, entries: list[e.Entry]) -> None:
        for entry in entries:
            if isinstance(entry.event, e.Rewound):
                self.state = fold((await self.journal.read(self.id))[: entry.seq])
            else:
                self.state.apply(entry)
            self._tell(entry)
        self.wake()

    def _tell_if_current(self, live: e.Live) -> None:
        """Drop streamed text that its own finished reply has overtaken."""
        conversation = self.state.subagents.get(live.thread) if live.thread else self.state.main
        if conversation and conversation.reply_seq <= live.after:
            self._tell(live)

    def _tell(self, update: e.Entry | e.Live) -> None:
        for listener in tuple(self._listeners):
            listener(update)


def _chosen(question: e.QuestionAsked, text: str) -> str:
    typed = text.strip().casefold()
    by_text = {choice.casefold(): choice for choice in question.choices}
    by_number = {str(n): choice for n, choice in enumerate(question.choices, 1)}
    if choice := by_text.get(typed) or by_number.get(typed):
        return choice
    if question.choices and not question.allows_free_text:
        raise UsageError(f"Answer with a choice from 1 to {len(question.choices)}.")
    return text
