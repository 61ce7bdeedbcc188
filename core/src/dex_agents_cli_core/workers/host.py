"""Runs many sessions in one process, each only for as long as it has something to do."""

import asyncio
import logging
from collections.abc import Callable

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.runner import Runner, attached
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.tasks import cancel

log = logging.getLogger(__name__)


class HostedSession(Session):
    """Knows whether an effect is under way, and can be kept from starting another."""

    is_leaving = False
    effects: frozenset[str] = frozenset()

    async def record(self, *events: e.Event, thread: str = "") -> int:
        if self.is_leaving and any(isinstance(v, e.ToolStarted | e.TurnStarted) for v in events):
            await asyncio.Event().wait()
        # A read that is cut short is simply run again by the next owner.
        self.effects |= {
            v.call for v in events if isinstance(v, e.ToolStarted) and v.effect != "read"
        }
        seq = await super().record(*events, thread=thread)
        if finished := self.effects & {v.call for v in events if isinstance(v, e.ToolFinished)}:
            self.effects -= finished
            self.wake()
        return seq


class Host:
    def __init__(self, agent: Agent, concurrency: int, report: Callable[[str], None]) -> None:
        self.agent, self.concurrency = agent, concurrency
        self.running: dict[str, asyncio.Task[None]] = {}
        self.draining = asyncio.Event()
        self._report = report
        self._slots = asyncio.Semaphore(concurrency)
        self._sessions: set[HostedSession] = set()

    def start(self, session_id: str) -> asyncio.Task[None]:
        """The task ends when the session is idle, waits for a person, or is someone else's."""
        if session_id not in self.running:
            task = self.running[session_id] = asyncio.create_task(self._serve(session_id))
            task.add_done_callback(lambda _: self.running.pop(session_id))
        return self.running[session_id]

    def drain(self) -> None:
        """Let running tools finish, and start nothing more."""
        self.draining.set()
        for session in self._sessions:
            session.is_leaving = True
            session.wake()

    async def drained(self) -> None:
        await self.draining.wait()
        while self.running:
            await asyncio.wait(self.running.values())

    async def aclose(self) -> None:
        await cancel(self.running.values())

    async def _serve(self, session_id: str) -> None:
        async with self._slots:
            try:
                await self._run(session_id)
            except Exception as error:
                # The turn stays open, for another worker or a later offer.
                log.exception("Session %s could not be run", session_id)
                cause = mask(str(error) if isinstance(error, CommandError) else repr(error))
                self._report(f"{session_id}: {cause}")

    async def _run(self, session_id: str) -> None:
        if not await self._is_wanted(session_id):
            return
        session = await HostedSession.open(self.agent.journal, session_id)
        assert isinstance(session, HostedSession)
        session.listen(lambda update: self._tell_of(session, update))
        session.is_leaving = self.draining.is_set()
        self._sessions.add(session)
        try:
            async with attached(self.agent, session) as runner:
                await runner.until(lambda: _may_leave(runner, session))
                # An approval that arrives this instant is left to the next owner.
                session.is_leaving = True
                if runner.is_owner and runner.is_parked:
                    self._report(f"{session_id}: waiting")
        finally:
            self._sessions.discard(session)

    async def _is_wanted(self, session_id: str) -> bool:
        summary = None if self.draining.is_set() else await self.agent.journal.summary(session_id)
        ours = self.agent.origin.environment
        return summary is not None and summary.has_work and summary.environment == ours

    def _tell_of(self, session: Session, update: e.Entry | e.Live) -> None:
        event = update.event if isinstance(update, e.Entry) else None
        if session.ownership and isinstance(event, e.TurnEnded):
            self._report(": ".join(filter(None, (session.id, event.status, event.error))))


def _may_leave(runner: Runner, session: HostedSession) -> bool:
    if not runner.is_owner or runner.is_settled:
        return True
    is_in_last_hook = runner.is_busy and session.state.is_idle
    return session.is_leaving and not session.effects and not is_in_last_hook
