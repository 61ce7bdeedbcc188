"""Owns a session when it can, and runs its turns for as long as it does."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.link import ModelLink
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.history import History
from dex_agents_cli_core.session.journal.base import AlreadyRecorded, Ownership, OwnershipLost
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.toolbox import Toolbox
from dex_agents_cli_core.session.turn import finish_turn
from dex_agents_cli_core.session.undo.checkpoints import Checkpoints
from dex_agents_cli_core.tasks import cancel, first_of
from dex_agents_cli_core.tools import hooks

TAKEOVER_SECONDS = 0.2

log = logging.getLogger(__name__)


class Runner:
    """Leaving it at any moment is as safe as a crash: the open turn stays open."""

    def __init__(self, agent: Agent, session: Session) -> None:
        self.agent, self.session = agent, session
        self.is_busy = False
        """True from a turn's start until its last hook has run."""
        self._task: asyncio.Task[None] | None = None

    @property
    def is_owner(self) -> bool:
        return self.session.ownership is not None

    @property
    def is_parked(self) -> bool:
        """The turn waits for a person, even under this run's own permissions."""
        state = self.session.state
        return state.is_parked and (
            not self.is_owner or all(c.ref in self.session.held for c in state.waiting)
        )

    @property
    def is_settled(self) -> bool:
        """There is nothing to do until a person acts."""
        return self.is_parked or (self.session.state.is_idle and not self.is_busy)

    async def until(self, condition: Callable[[], object]) -> None:
        """Like `Session.until`, but raises whatever ends the runner, such as a full disk."""
        task = self._task
        assert task is not None
        await self.session.until(lambda: task.done() or condition())
        if task.done():
            task.result()

    async def _serve(self) -> None:
        while True:
            while not (ownership := await self._try_to_own()):
                await asyncio.sleep(TAKEOVER_SECONDS)
            # A duplicate event means a second owner, which is the same as having lost.
            with suppress(OwnershipLost, AlreadyRecorded):
                await first_of(self._run_turns(), ownership.lost())
            await self._release()
            await asyncio.sleep(TAKEOVER_SECONDS)

    async def _run_turns(self) -> None:
        agent, session, history = self.agent, self.session, History()
        await session.refresh()
        await self._recover()
        async with aclosing(ModelLink(agent.spec)) as link, aclosing(Toolbox(session)) as toolbox:
            preload = asyncio.create_task(_preload(link))
            try:
                while True:
                    await session.until(lambda: not session.state.is_idle)
                    agent.check_environment(session)
                    self.is_busy = True
                    if not session.state.open_turn:
                        await self._recover()
                        async with session.acting:
                            await session.start_turn()
                    if session.state.open_turn:
                        ended = await finish_turn(agent, session, toolbox, link, history)
                        await self._after(ended, link)
                    self.is_busy = False
                    session.wake()
            finally:
                self.is_busy = False
                await cancel([preload])

    async def _recover(self) -> None:
        """Settle what a crash, or a cancelled undo, left half done."""
        agent, session = self.agent, self.session
        if session.state.restore or session.state.open_checkpoints:
            from dex_agents_cli_core.session.undo.restoring import finish_restore

            agent.check_environment(session)
            async with session.acting:
                await Checkpoints(session, agent.config, enabled=True).close(after_crash=True)
                await finish_restore(session, agent.config.workspace)

    async def _after(self, ended: e.TurnEnded, link: ModelLink) -> None:
        session, config = self.session, self.agent.config
        if ended.status != "completed" and self.agent.spec.keeps_process:
            # Its process may be in the middle of a call that will now never finish.
            await link.aclose()
        text = session.state.turn.text if session.state.turn else ""
        if config.hooks and (
            failure := await hooks.turn_end(config, session.id, ended.status, text)
        ):
            session.publish(e.Live("warning", failure))

    async def _try_to_own(self) -> Ownership | None:
        if not self.session.ownership:
            self.session.ownership = await self.session.journal.own(self.session.id)
            self.session.wake()
        return self.session.ownership

    async def _release(self) -> None:
        ownership, self.session.ownership = self.session.ownership, None
        if ownership:
            await ownership.release()
            self.session.wake()


@asynccontextmanager
async def attached(agent: Agent, session: Session) -> AsyncIterator[Runner]:
    """Run the session's turns in the background, or follow it until its owner goes."""
    runner = Runner(agent, session)
    async with session.following():
        await runner._try_to_own()
        runner._task = asyncio.create_task(runner._serve())
        runner._task.add_done_callback(lambda _: session.wake())
        listeners = [agent.yield_to_settings, *([agent.tracer] if agent.tracer else [])]
        stops = [session.listen(listener(session)) for listener in listeners]
        agent.attached.append(session)
        asyncio.get_running_loop().call_soon(agent.warn)
        try:
            yield runner
        finally:
            agent.attached.remove(session)
            for stop_listening in stops:
                stop_listening()
            await cancel([runner._task])
            await runner._release()


async def _preload(link: ModelLink) -> None:
    """Load the framework while the user types. The first turn reports any failure."""
    with suppress(CommandError, ModelError):
        await link.native_tools()
