"""The chat without a terminal: each line of standard input is a message."""

import sys

from dex_agents_cli_core.cli.headless import headless
from dex_agents_cli_core.cli.result import WAITING
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.tasks import in_background


async def run_piped(agent: Agent, session: Session, output: str) -> int:
    async with headless(agent, session, output) as run:
        code = await run.catch_up()
        while code < WAITING and (line := await in_background(sys.stdin.readline)):
            if line.strip() == "/exit":
                break
            if line.strip():
                code = max(code, await run.answer(agent.message(line.rstrip("\r\n"))))
    return code
