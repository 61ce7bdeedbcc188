"""The turn runner: read the state, do the one next thing, append what happened."""

import logging
from contextlib import aclosing, closing
from typing import cast

from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.messages import Assistant
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.link import ModelLink
from dex_agents_cli_core.models.seam import StepSettings
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.budget import Budget
from dex_agents_cli_core.session.calls import CallRunner
from dex_agents_cli_core.session.conversation import Conversation
from dex_agents_cli_core.session.failure import SHORTFALLS, TurnFailure
from dex_agents_cli_core.session.history import History
from dex_agents_cli_core.session.instructions import system_prompt
from dex_agents_cli_core.session.journal.base import AlreadyRecorded
from dex_agents_cli_core.session.requests import Requester, explain
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.skills import skill_tools
from dex_agents_cli_core.session.speaker import Speaker
from dex_agents_cli_core.session.state import Turn
from dex_agents_cli_core.session.stopping import end_turn
from dex_agents_cli_core.session.structured import correction, structured_answer
from dex_agents_cli_core.session.toolbox import Toolbox
from dex_agents_cli_core.session.undo.checkpoints import Checkpoints
from dex_agents_cli_core.tasks import first_of

log = logging.getLogger(__name__)


class TurnRunner:
    """Finishes the session's open turn, whether it has just begun or was cut off by a crash."""

    def __init__(
        self, agent: Agent, session: Session, toolbox: Toolbox, turn: Turn, checkpoints: Checkpoints
    ) -> None:
        self.agent, self.session, self.toolbox, self.turn = agent, session, toolbox, turn
        self.options = agent.options_for(session, turn)
        self.config = agent.config_for(session, turn)
        self.route = agent.spec.route(self.config.model)
        self.budget = Budget(turn.spending, self.options, self.config)
        self.calls = CallRunner(
            session, self.config, lambda: agent.policy_for(session, turn, self.config), checkpoints
        )
        self.skills = skill_tools(
            self.config, lambda text: session.publish(e.Live("warning", text))
        )

    async def converse(self, speaker: Speaker) -> None:
        conversation = speaker.conversation
        while True:
            tools = await self.toolbox.offer(self, speaker)
            if conversation.open_calls:
                await self.calls.run_next(conversation, tools)
            elif steer := self._next_steer(conversation):
                await self.session.take(e.Steered(steer))
            elif not conversation.is_answered:
                with self.budget.one_call(conversation):
                    await speaker.take_step([tool.spec for tool in tools.values()])
            elif reminder := self._correction(conversation):
                await self.session.record(reminder)
            else:
                return

    async def run(self, link: ModelLink, history: History) -> e.TurnEnded:
        main, message = self.session.state.main, self.turn.message
        speaker = self._speaker(main, link, history)
        try:
            if message.compact:
                if not self.turn.compacted:
                    await speaker.compact(focus=message.text)
                return e.TurnEnded("completed")
            await self.converse(speaker)
        except ModelError as error:
            raise explain(error, self.route) from error
        if main.reply and (problem := SHORTFALLS.get(main.reply.finish)):
            raise TurnFailure(problem)
        return e.TurnEnded("completed", structured=structured_answer(self.turn))

    async def run_subagent(self, thread: str, prompt: str) -> Assistant:
        """The child's events are in the journal, so after a crash the same child goes on."""
        if thread not in self.session.state.subagents:
            await self.session.record(e.SubagentStarted(prompt), thread=thread)
        child = self.session.state.subagents[thread]
        async with aclosing(ModelLink(self.agent.spec)) as link:
            try:
                await self.converse(self._speaker(child, link, History()))
            except ModelError as error:
                raise explain(error, self.route) from error
        return cast(Assistant, child.reply)

    def _speaker(self, conversation: Conversation, link: ModelLink, history: History) -> Speaker:
        session, config = self.session, self.config
        settings = StepSettings(
            config.model,
            system_prompt(config, self.options, session.state.started_at, conversation.thread),
            session.id,
            str(config.workspace),
            config.reasoning_effort,
        )
        requester = Requester(session, conversation.thread, link, self.route, config.limits)
        return Speaker(self.agent.spec, session, conversation, config, requester, history, settings)

    def _next_steer(self, conversation: Conversation) -> int | None:
        queue = {} if conversation.thread else self.session.state.queue
        return next((seq for seq, message in queue.items() if message.steer), None)

    def _correction(self, conversation: Conversation) -> e.Reminder | None:
        return None if conversation.thread else correction(self.turn)


async def finish_turn(
    agent: Agent, session: Session, toolbox: Toolbox, link: ModelLink, history: History
) -> e.TurnEnded:
    """Run the open turn to its end, and commit that end with a result for every open call."""
    checkpoints = Checkpoints(session, agent.config, enabled=agent.persists)

    async def work() -> e.TurnEnded:
        try:
            turn = cast(Turn, session.state.turn)
            return await TurnRunner(agent, session, toolbox, turn, checkpoints).run(link, history)
        except TurnFailure as failure:
            return e.TurnEnded("failed", mask(str(failure)), retryable=failure.retryable)
        except UsageError as error:
            return e.TurnEnded("failed", mask(str(error)), retryable=True)
        except (CommandError, AlreadyRecorded):
            raise
        except Exception as error:
            # Left open, the turn would end every command that resumes it in the same way.
            log.exception("The turn failed")
            cause = mask(f"The turn failed ({type(error).__name__}: {error}).")
            return e.TurnEnded("failed", cause, retryable=True)

    async def stopped() -> e.TurnEnded:
        await session.until(lambda: session.state.stop_requested)
        return e.TurnEnded("stopped")

    with closing(checkpoints.heartbeat):
        ended = await (stopped() if session.state.stop_requested else first_of(work(), stopped()))
        await checkpoints.close()
    await end_turn(session, ended)
    return ended
