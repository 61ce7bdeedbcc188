"""One session, open in the editor: its prompts go in, and what happens comes out."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from dex_agents_cli_core.acp import controls
from dex_agents_cli_core.acp.asking import Asking
from dex_agents_cli_core.acp.channel import Json
from dex_agents_cli_core.acp.content import read_prompt
from dex_agents_cli_core.acp.editor import Editor
from dex_agents_cli_core.acp.transcript import Transcript
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.media.store import has_image
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.runner import Runner, attached
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.state import Turn
from dex_agents_cli_core.tasks import cancel, first_of


@dataclass(eq=False)
class _Prompt:
    message: int = 0
    """The entry whose turn answers it."""
    is_cancelled: bool = False


class Thread:
    def __init__(self, agent: Agent, session: Session, editor: Editor) -> None:
        self.agent, self.session, self._editor = agent, session, editor
        self._transcript = Transcript(agent.config.workspace, editor.update)
        self._asking = Asking(session, editor, self._transcript, agent.origin.user)
        self.failure: Exception | None = None
        """What ended it, such as a full disk. It must be loaded again."""
        self._runner: Runner | None = None
        self._prompts: dict[_Prompt, asyncio.Task[str]] = {}
        self._outcomes: dict[int, str | CommandError] = {}
        self._shown = self.settings

    @property
    def settings(self) -> Json:
        agent = self.agent
        return {
            "modes": controls.modes(agent),
            "configOptions": controls.options(agent, self.session),
        }

    async def catch_up(self, *, replay: bool) -> None:
        session = self.session
        entries: list[e.Entry] = []
        while len(entries) < session.state.seq:
            if not (more := await session.journal.read(session.id, len(entries))):
                raise UsageError(f"Session {session.id} was deleted.")
            entries += more
        # With the store out of reach, the replay only names them.
        with suppress(CommandError):
            for image in e.images_in(entries) if replay else ():
                await has_image(image, self.agent.config)
        updates = self._transcript.replay(entries[: session.state.seq])
        for update in updates:
            # Without a replay, the editor must still know the calls that it will hear more of.
            if replay or update.get("toolCallId") in self._transcript.calls:
                self._editor.update(update)

    async def run(self) -> None:
        """Until it is cancelled, or the journal fails. An open turn carries on."""
        agent, session = self.agent, self.session
        self._shown = self.settings
        controls.Controls(agent, session).offer_commands(self._editor)
        controls.report_usage(agent, session, self._editor)
        stop_listening = session.listen(self._show)
        try:
            async with attached(agent, session) as runner:
                self._runner = runner
                session.wake()
                if not runner.is_owner:
                    self._editor.warn("Another command runs this session; the editor follows it.")
                await first_of(self._asking.run(), runner.until(lambda: False))
        except Exception as error:
            self.failure = error
            if not self._prompts:
                self._editor.warn(f"{error} Reopen the session to carry on.")
            raise
        finally:
            stop_listening()
            await cancel(self._prompts.values())

    async def prompt(self, blocks: Sequence[object]) -> str:
        """Returns the stop reason."""
        if self.failure:
            raise self.failure
        prompt = _Prompt()
        task = self._prompts[prompt] = asyncio.create_task(self._answer(prompt, blocks))
        task.add_done_callback(lambda _: self._prompts.pop(prompt))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if self.failure:
                raise self.failure from None
            prompt.is_cancelled = True
            self.session.wake()
            raise

    async def cancel(self) -> None:
        """Returns once the turn has ended."""
        session = self.session
        for prompt in self._prompts:
            prompt.is_cancelled = True
        session.wake()
        if self._prompts:
            await asyncio.wait(self._prompts.values())
        elif session.is_stored and await session.stop(by=self.agent.origin.user):
            await session.until(lambda: not session.state.stop_requested)

    async def set_option(self, name: str, value: object) -> None:
        await controls.Controls(self.agent, self.session).set_option(name, value)
        if self._runner:
            self._report_settings()

    async def _answer(self, prompt: _Prompt, blocks: Sequence[object]) -> str:
        session = self.session
        text, images = await read_prompt(blocks, self.agent.config)
        await session.until(lambda: self._runner)
        commands = controls.Controls(self.agent, session)
        commands.images += images
        await commands.take(text)
        for update in commands.said:
            self._editor.update(update)
        if prompt.is_cancelled:
            return "cancelled"
        if commands.to_send is None:
            return "end_turn"
        await self._send(prompt, commands.to_send)
        return await self._wait(prompt)

    async def _send(self, prompt: _Prompt, message: e.UserMessage) -> None:
        session = self.session
        if (question := self._asking.question_in_chat) and (turn := session.state.open_turn):
            if message.images or message.compact:
                raise UsageError("The agent waits for an answer, which holds only text.")
            prompt.message = turn.message_seq
            await session.answer(question, message.text, by=self.agent.origin.user)
            return
        is_first = session.state.turn is None
        prompt.message = await session.send(message)
        if is_first and (summary := await session.journal.summary(session.id)) and summary.title:
            self._editor.update({"sessionUpdate": "session_info_update", "title": summary.title})

    async def _wait(self, prompt: _Prompt) -> str:
        session, runner = self.session, self._runner
        assert runner is not None

        def is_over() -> bool:
            turn = session.state.turn
            runs_hooks = runner.is_busy and turn and turn.message_seq == prompt.message
            return prompt.message in self._outcomes and not runs_hooks

        def must_stop() -> bool:
            is_open = prompt.message not in self._outcomes
            return prompt.is_cancelled and is_open and not session.state.stop_requested

        def needs_reply() -> bool:
            state = session.state
            only_questions = state.is_parked and not any(c.awaits_decision for c in state.waiting)
            return only_questions and self._asking.question_in_chat is not None

        while True:
            await runner.until(lambda: is_over() or must_stop() or needs_reply())
            if is_over():
                break
            if not must_stop():
                return "end_turn"
            # Once for each turn, since one that a crash left open may come before ours.
            await session.stop(by=self.agent.origin.user)
        outcome = self._outcomes.pop(prompt.message)
        if prompt.is_cancelled:
            return "cancelled"
        if isinstance(outcome, CommandError):
            raise outcome
        return outcome

    def _show(self, update: e.Entry | e.Live) -> None:
        if isinstance(update, e.Live):
            if not (update.kind in ("text", "reasoning") and self._missed_start_of_reply()):
                self._transcript.show_live(update)
            if update.kind in ("warning", "retry"):
                self._editor.warn(update.text)
            return
        event, turn = update.event, self.session.state.turn
        if isinstance(event, e.TurnEnded) and turn and self._is_awaited(turn.message_seq):
            self._outcomes[turn.message_seq] = self._outcome(turn, event)
            # The response to the prompt tells of the failure.
            update = replace(update, event=replace(event, error=None))
        elif isinstance(event, e.Withdrawn) and self._is_awaited(event.message):
            self._outcomes[event.message] = "cancelled"
        if update.seq not in self.session.own_messages:
            self._transcript.show(update)
        if isinstance(event, e.Reply | e.Compacted):
            controls.report_usage(self.agent, self.session, self._editor)
        elif isinstance(event, e.SettingsChanged):
            # After the other listeners, one of which drops a flag that the change overrides.
            asyncio.get_running_loop().call_soon(self._report_settings)
        elif isinstance(event, e.Rewound):
            self._editor.warn(
                "The conversation was rewound elsewhere. Reopen it to see the change."
            )

    def _missed_start_of_reply(self) -> bool:
        """Another command was already streaming it, so it is shown once it is whole."""
        session, state = self.session, self.session.state
        began = max(state.main.reply_seq, state.turn.seq if state.turn else 0)
        return not session.ownership and began <= session.opened_seq

    def _is_awaited(self, message: int) -> bool:
        return any(prompt.message == message for prompt in self._prompts)

    def _outcome(self, turn: Turn, ended: e.TurnEnded) -> str | CommandError:
        if ended.status != "failed":
            return "end_turn" if ended.status == "completed" else "cancelled"
        main, limits = self.session.state.main, self.agent.config.limits
        if main.reply and main.is_answered and main.reply_seq > turn.seq:
            reasons = {"length": "max_tokens", "refused": "refusal"}
            if reason := reasons.get(main.reply.finish):
                return reason
        most_calls = turn.message.options.max_model_calls or limits.model_calls_per_turn
        if turn.spending.model_calls >= most_calls:
            return "max_turn_requests"
        return CommandError(f"{ended.error}{' /retry tries again.' * ended.retryable}")

    def _report_settings(self) -> None:
        before, self._shown = self._shown, self.settings
        if before["modes"] != self._shown["modes"]:
            mode = self.agent.mode
            self._editor.update({"sessionUpdate": "current_mode_update", "currentModeId": mode})
        if before != self._shown:
            options = self._shown["configOptions"]
            self._editor.update({"sessionUpdate": "config_option_update", "configOptions": options})
