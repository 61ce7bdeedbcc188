"""Turns with nobody at a terminal: `-p`, and each line of piped input."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from dex_agents_cli_core.cli.printing import how_to_unblock, print_json, print_text, tell
from dex_agents_cli_core.cli.result import INTERRUPTED, WAITING, turn_result
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.describe import call_title, result_words
from dex_agents_cli_core.session.runner import Runner, attached
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.state import Turn


async def run_prompt(agent: Agent, session: Session, message: e.UserMessage, output: str) -> int:
    async with headless(agent, session, output) as run:
        return await run.answer(message)


@asynccontextmanager
async def headless(agent: Agent, session: Session, output: str) -> AsyncIterator["HeadlessRun"]:
    async with attached(agent, session) as runner:
        run = HeadlessRun(runner, output)
        stop_listening = session.listen(run.show)
        if not runner.is_owner:
            tell(f"Another command runs session {session.id}; following it.")
        try:
            yield run
        finally:
            stop_listening()


class HeadlessRun:
    """Each method prints one turn's outcome and returns its exit code."""

    def __init__(self, runner: Runner, output: str) -> None:
        self.runner, self.session, self.agent = runner, runner.session, runner.agent
        self._output = output
        self._turns: dict[int, Turn] = {}
        self._closed_output: BrokenPipeError | None = None

    async def answer(self, message: e.UserMessage) -> int:
        return await self._report(await self.session.send(message))

    async def catch_up(self) -> int:
        """Finish what was left: the open turn, queued messages, or a message with no answer."""
        state, code = self.session.state, 0
        if state.is_idle and state.turn and state.turn.ended and state.turn.ended.retryable:
            return await self.answer(self.agent.retry_of(state.turn))
        left = [seq for seq, message in state.queue.items() if not message.steer]
        if turn := state.open_turn:
            self._turns[turn.message_seq] = turn
            left.insert(0, turn.message_seq)
        for seq in left or list(state.queue)[:1]:
            if seq in self.session.state.withdrawn:
                continue
            if (code := max(code, await self._report(seq))) >= WAITING:
                break
        return code

    def show(self, update: e.Entry | e.Live) -> None:
        if isinstance(update, e.Live):
            if update.kind in ("retry", "warning"):
                tell(update.text)
            return
        event, state = update.event, self.session.state
        if isinstance(event, e.TurnStarted | e.Steered) and state.turn:
            self._turns[event.message] = state.turn
        if self._output == "events":
            try:
                print_json(update)
            except BrokenPipeError as error:
                self._closed_output = error
        elif self._output == "text" and (line := self._progress(update)):
            tell(f"  {line}" if update.thread else line)

    def _progress(self, entry: e.Entry) -> str | None:
        calls = self.session.state.calls
        match event := entry.event:
            case e.Reply() if event.message.calls:
                return event.message.text.strip()
            case e.ToolStarted() if event.call in calls:
                return f"> {call_title(calls[event.call].request)}"
            case e.ToolFinished() if event.call in calls:
                name = calls[event.call].request.name[:80]
                return f"< {name}: {event.result.status}, {result_words(event.result)}"
            case e.Compacted():
                return "Summarized the earlier conversation."
        return None

    async def _report(self, message: int) -> int:
        began = time.monotonic()

        def is_over() -> object:
            turn = self._turns.get(message)
            has_ended = (
                turn
                and turn.ended
                and (turn is not self.session.state.turn or not self.runner.is_busy)
            )
            is_withdrawn = message in self.session.state.withdrawn
            return has_ended or is_withdrawn or self.runner.is_parked or self._closed_output

        interrupted = await self._wait(is_over)
        if self._closed_output:
            raise self._closed_output
        turn = self._turns.pop(message, None)
        model = self.agent.options.model or self.agent.config.model
        result = turn_result(self.session, turn, model, time.monotonic() - began)
        if is_withdrawn := message in self.session.state.withdrawn:
            result |= {"error": "The message was withdrawn before its turn.", "waiting": None}
        if self._output != "text":
            print_json(result if self._output == "json" else {"result": result})
        elif result["structured"] is not None:
            print_json(result["structured"])
        elif result["text"] and turn and turn.ended and self.session.state.main.is_answered:
            print_text(result["text"].rstrip("\n"))
        if result["ok"]:
            return 0
        if is_withdrawn:
            tell(result["error"])
            return 1
        resume = self.agent.origin.resume_line(self.session.id)
        if turn and turn.ended:
            tell(result["error"] + (f" Try again with: {resume}" if turn.ended.retryable else ""))
            return INTERRUPTED if interrupted else 1
        for call in self.session.state.waiting:
            tell(how_to_unblock(self.agent.command, self.session.id, call))
        tell(f"Then:    {resume}")
        return WAITING

    async def _wait(self, is_over: Callable[[], object]) -> bool:
        """The first Ctrl-C stops the turn; the second leaves at once. True if there was one."""
        stops: list[asyncio.Task[bool]] = []
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        def interrupt() -> None:
            if stops and task:
                task.cancel()
            else:
                stops.append(asyncio.create_task(self.session.stop(by=self.agent.origin.user)))

        previous = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(interrupt))
        try:
            await self.runner.until(is_over)
        finally:
            signal.signal(signal.SIGINT, previous)
        return bool(stops)
