"""Joins the screen to a session: what the user types goes in, and what happens comes out."""

import asyncio
from contextlib import suppress

from dex_agents_cli_core.chat.asking import Asking, is_early_answer
from dex_agents_cli_core.chat.composer import Ask, Intent
from dex_agents_cli_core.chat.lines import DIM, WARN, Line, cut
from dex_agents_cli_core.chat.own_shell import shell_command_in
from dex_agents_cli_core.chat.recap import recap
from dex_agents_cli_core.chat.screen import Screen, View
from dex_agents_cli_core.chat.status import next_config, status_line
from dex_agents_cli_core.chat.suggestions import Suggestions
from dex_agents_cli_core.chat.terminal_commands import TerminalCommands
from dex_agents_cli_core.chat.transcript import Transcript
from dex_agents_cli_core.cli.printing import print_text
from dex_agents_cli_core.cli.result import INTERRUPTED
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.runner import attached
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.tasks import first_of
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.arguments import counted

STOP_PATIENCE_SECONDS = 2
_ECHOED_LATER = ("/compact", "/retry", "/init")


class Chat(View):
    def __init__(self, agent: Agent, session: Session, screen: Screen) -> None:
        self.agent, self.screen, self.composer = agent, screen, screen.composer
        self.commands = TerminalCommands(agent, session, screen)
        self._code = 0
        self._enter(session)
        self.composer.suggest = Suggestions(self.commands, self._refresh_menu)
        self._refresh_menu()

    @property
    def exit_code(self) -> int:
        return INTERRUPTED if self.composer.has_quit else self._code

    async def run(self) -> None:
        while True:
            await self._converse()
            if not (following := self.commands.next_session):
                return
            if self.commands.resume_line:
                self.screen.say(f"To go back: /sessions {self.session.id}")
            self.screen.view = View(self.status())
            self._enter(following)
            if not following.is_stored:
                self.screen.say("New session.")

    def say_goodbye(self) -> None:
        if line := self.commands.resume_line:
            is_open = not self.session.state.is_idle
            with suppress(OSError):
                for job in self.commands.running_jobs.values():
                    command = one_line(job.command, 60)
                    print_text(f"\nStill running: {command} (/jobs stops it, after a resume)")
                print_text("\n" + "The turn is not over. " * is_open + line)

    def advance(self) -> bool:
        state = self.session.state
        self.composer.is_turn_open = not state.is_idle
        self.composer.may_take_back = self._own_queued() is not None
        self._transcript.advance()
        self._asking.advance()
        return not state.is_idle and not (state.is_parked and self.composer.ask)

    def activity(self) -> list[Line]:
        return self.commands.shell.activity() + self._transcript.activity()

    def status(self) -> Line:
        waiting, images = len(self.session.state.waiting), len(self.commands.images)
        notes = {
            "following": self._is_following,
            f"{waiting} waiting": waiting > 1,
            counted(images, "image"): images,
            self._what_keys_do(): not self.composer.picker,
        }
        shown = tuple(note for note, applies in notes.items() if note and applies)
        return status_line(self.agent, self.session, self._config, self.screen.width, shown)

    def _what_keys_do(self) -> str:
        composer = self.composer
        if not (text := composer.buffer.text):
            return "↑ takes your message back" * composer.may_take_back
        if composer.is_drafting and shell_command_in(text):
            if self.commands.is_mid_turn:
                return "! needs the turn to be over"
            return "Enter runs this in your shell"
        return "Enter steers, Tab queues" * (composer.is_turn_open and not composer.ask)

    def _enter(self, session: Session) -> None:
        self.session = self.commands.session = session
        self.commands.next_session = None
        self._transcript = Transcript(session, self.screen, str(self.agent.config.workspace))
        self._asking = Asking(self._transcript, self.agent.origin.user)
        self._config = next_config(self.agent, session)
        self._is_following = False
        self.composer.offer(None)

    async def _converse(self) -> None:
        """Until the user leaves this session."""
        if self.session.is_stored:
            await self._recap()
        stop_listening = self.session.listen(self._show)
        try:
            async with attached(self.agent, self.session) as runner:
                self.screen.view = self
                await first_of(
                    self._take_intents(), self._watch_ownership(), runner.until(lambda: False)
                )
                await self._let_stop_finish()
        finally:
            stop_listening()

    async def _recap(self) -> None:
        state = self.session.state
        self.screen.say(f"Session {self.session.id}")
        self.screen.print(await recap(self.session, self.screen.width))
        if not state.is_idle:
            self.screen.say("The last turn is not over, and goes on.")
        elif state.turn and (ended := state.turn.ended) and ended.retryable:
            self.screen.say(f"The last turn failed: {ended.error}\n/retry tries again.", WARN)

    def _show(self, update: e.Entry | e.Live) -> None:
        self._transcript.show(update)
        event = update.event if isinstance(update, e.Entry) else None
        if isinstance(event, e.TurnEnded) and event.status == "failed":
            self._code = 1
        elif isinstance(event, e.SettingsChanged):
            # After the other listeners, one of which drops a flag that the change overrides.
            asyncio.get_running_loop().call_soon(self._reload_config)

    def _reload_config(self) -> None:
        self._config = next_config(self.agent, self.session)
        self.screen.invalidate()

    async def _watch_ownership(self) -> None:
        session = self.session
        while True:
            self.screen.invalidate()
            await session.until(lambda: not session.ownership)
            self._is_following = True
            self.screen.say("Another command runs this session. You follow it, and can join in.")
            await session.until(lambda: session.ownership)
            self._is_following = False
            self.screen.say("The other command has gone. This one now runs the session.")

    async def offer_skills(self) -> None:
        """Beside the chat, so that no message waits for the skills to be read."""
        with suppress(OSError):
            await self.commands.add_skills()
        self._refresh_menu()
        await asyncio.Future()

    async def _take_intents(self) -> None:
        while not (self.commands.wants_exit or self.commands.next_session):
            intent = await self.composer.intents.get()
            try:
                await self._act(intent)
            except CommandError as error:
                self.screen.complain(str(error))
                if intent.text and not self.commands.command_in(intent.text):
                    self.composer.give_back(intent.text)
            self._reload_config()

    async def _act(self, intent: Intent) -> None:
        kind, text, ask = intent
        if kind == "exit":
            self.commands.wants_exit = True
        elif kind == "next mode":
            self.commands.next_mode()
        elif kind == "take back":
            await self._take_back()
        elif kind in ("interrupt", "stop"):
            self.composer.wants_stop.clear()
            if kind == "interrupt":
                detached = self.session.state.is_idle and self.commands.detach_all()
                self.composer.hint = "Nothing is attached now. " * detached + "Ctrl-C again exits."
            await self.session.stop(by=self.agent.origin.user)
        elif ask and (self.commands.command_in(text) or ("",))[0] not in self.commands.table:
            await self._answer(ask, text)
        elif is_early_answer(text, self.session.state):
            self.composer.hint = "Nothing was asked yet, so that was not sent."
        else:
            command = self.commands.command_in(text)
            if shell_command_in(text) or (command and command[0] not in _ECHOED_LATER):
                self.screen.print([cut([(DIM, f"› {mask(text)}")], self.screen.width)], apart=True)
            is_steer = kind == "send" and self.session.state.open_turn is not None
            await self.commands.take(text, steer=is_steer)

    def _own_queued(self) -> int | None:
        queue, user = self.session.state.queue, self.agent.origin.user
        return next((seq for seq in reversed(queue) if queue[seq].by == user), None)

    async def _take_back(self) -> None:
        """Return the user's latest waiting message to the prompt."""
        seq = self._own_queued() or 0
        message = self.session.state.queue.get(seq)
        if message and await self.session.withdraw(seq, by=self.agent.origin.user):
            self.commands.give_back(message)
        else:
            self.composer.hint = "Too late: the agent has taken that message."

    async def _answer(self, ask: Ask, text: str) -> None:
        try:
            await self._asking.answer(ask, text)
        except UsageError as error:
            self.composer.hint = str(error)
            if len(text.split()) > 1:
                self.composer.give_back(text)
            elif self.composer.ask is ask and not self.composer.is_answering:
                self.composer.switch()

    async def _let_stop_finish(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_PATIENCE_SECONDS):
                await self.session.until(lambda: not self.session.state.stop_requested)

    def _refresh_menu(self) -> None:
        if not self.composer.menu.is_picked:
            self.composer.refresh_menu()
            self.screen.invalidate()
