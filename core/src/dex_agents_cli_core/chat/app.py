"""Draws the prompt, and only then loads the rest of the chat."""

import importlib
import os
from pathlib import Path

from dex_agents_cli_core.chat.composer import Intent
from dex_agents_cli_core.chat.history import InputHistory
from dex_agents_cli_core.chat.lines import ACCENT, BOLD, DIM, WARN, Line, wrap
from dex_agents_cli_core.chat.screen import Screen, View
from dex_agents_cli_core.chat.status import next_config, status_line
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.tasks import first_of, in_background


async def run_chat(
    agent: Agent, session: Session, first_message: str, *, is_folder_named: bool
) -> int:
    if os.environ.get("TERM") == "dumb":
        from dex_agents_cli_core.chat.piped import run_piped

        return await run_piped(agent, session, "text", first_message)
    screen = Screen(InputHistory(persists=agent.persists))
    screen.view = View(status_line(agent, session, next_config(agent, session), screen.width))
    screen.print(wrap(_banner(agent, is_folder_named), screen.width))
    if first_message:
        screen.composer.intents.put_nowait(Intent("send", first_message))
    chat = None

    async def converse() -> None:
        nonlocal chat
        await screen.has_caught_up.wait()
        # In a thread, so that keys echo meanwhile. What is sent waits in the composer.
        await in_background(lambda: importlib.import_module(f"{__package__}.chat"))
        from dex_agents_cli_core.chat.chat import Chat

        chat = Chat(agent, session, screen)
        await first_of(chat.run(), chat.commands.web.serve(), chat.offer_skills())

    try:
        await first_of(screen.run_until_closed(), converse())
    finally:
        if chat:
            chat.say_goodbye()
    return chat.exit_code if chat else 0


def _banner(agent: Agent, is_folder_named: bool) -> Line:
    folder = agent.config.workspace
    with_tilde = folder.is_relative_to(Path.home())
    shown = "~" / folder.relative_to(Path.home()) if with_tilde else folder
    name = (f"{BOLD} {ACCENT}", f"dex-agents-{agent.spec.name}")
    keys = "/ for commands · @ for files · ! for your shell · Alt-Enter for a new line"
    banner = [name, (DIM, f" in {shown}\n{keys}")]
    if os.path.exists(".git") and not os.path.samefile(".", folder) and not is_folder_named:
        banner.append((WARN, "\nTo work on the project in this folder instead, start with -w ."))
    return banner
