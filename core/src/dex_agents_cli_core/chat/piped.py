"""The chat without a terminal: each line of standard input is a message or a command."""

import asyncio
import io
import sys

from dex_agents_cli_core.chat.commands import Commands
from dex_agents_cli_core.cli.headless import HeadlessRun, headless
from dex_agents_cli_core.cli.printing import tell
from dex_agents_cli_core.cli.result import WAITING
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.session import LONGEST_MESSAGE, Session
from dex_agents_cli_core.tasks import in_background


class _PipedCommands(Commands):
    """There is no /permissions here: a piped line must never let a call run."""

    def __init__(self, run: HeadlessRun) -> None:
        super().__init__(run.agent, run.session)
        self._run = run
        self.code = 0

    def say(self, text: str) -> None:
        tell(text)

    def list_pairs(self, pairs: dict[str, str]) -> None:
        column = max(map(len, pairs))
        tell("\n".join(f"{name:{column}}  {text}" for name, text in pairs.items()))

    async def send(self, message: e.UserMessage) -> None:
        self.code = max(self.code, await self._run.answer(message))


async def run_piped(agent: Agent, session: Session, output: str, first_message: str = "") -> int:
    lines = io.TextIOWrapper(
        io.FileIO(0, closefd=False) if sys.stdin else io.BytesIO(), "utf-8-sig", "surrogateescape"
    )
    async with headless(agent, session, output) as run:
        commands = _PipedCommands(run)
        commands.code = await run.catch_up()
        if first_message and commands.code < WAITING:
            await commands.take(first_message)
        number = 0
        while commands.code < WAITING and not commands.wants_exit:
            if not (line := await in_background(lambda: lines.readline(LONGEST_MESSAGE + 2))):
                break
            number += 1
            try:
                if text := _checked(line):
                    await commands.take(text)
            except UsageError as error:
                # Later lines were written on the assumption that this one worked.
                tell(f"Line {number}: {error}")
                commands.code = error.exit_code
                break
        if commands.code > 1 and await _has_more(lines):
            tell(f"The input from line {number + 1} on was not sent.")
    if commands.resume_line and commands.code != WAITING:
        tell(commands.resume_line)
    return commands.code


def _checked(line: str) -> str:
    text = line.removesuffix("\n")
    if len(text) > LONGEST_MESSAGE:
        raise UsageError(f"A message holds at most {LONGEST_MESSAGE:,} characters.")
    try:
        is_text = b"\0" not in text.encode()
    except UnicodeEncodeError:
        is_text = False
    if not is_text:
        raise UsageError("This is not UTF-8 text.")
    return text if text.strip() else ""


async def _has_more(lines: io.TextIOWrapper) -> bool:
    """A writer that keeps the pipe open must not keep the command from ending."""
    try:
        async with asyncio.timeout(0.5):
            return await in_background(lambda: any(map(str.strip, iter(lambda: lines.read(1), ""))))
    except TimeoutError:
        return False
