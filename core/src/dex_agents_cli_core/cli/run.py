"""The `run` subcommand: pick the session, then the front end."""

import argparse
import fcntl
import os
import shutil
import termios
from contextlib import suppress

from dex_agents_cli_core.cli import flags
from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import print_json, tell
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.media.store import attach_image
from dex_agents_cli_core.messages import Image
from dex_agents_cli_core.models.routes import missing_key
from dex_agents_cli_core.paths import session_folder
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.environment import full_session_id
from dex_agents_cli_core.session.session import Session


async def run(invocation: Invocation) -> int:
    arguments = invocation.arguments
    _check_combinations(arguments)
    if arguments.first_message and not invocation.is_interactive:
        raise UsageError("The chat needs a terminal. To send a message, use -p TEXT.")
    async with invocation.agent() as agent:
        text, images = await _first_message(agent, arguments)
        if (session := await _session(invocation, agent)) is None:
            return 0
        try:
            return await _front_end(invocation, agent, session, text, images)
        finally:
            if arguments.no_persist:
                shutil.rmtree(session_folder(session.id), ignore_errors=True)


async def _front_end(
    invocation: Invocation, agent: Agent, session: Session, text: str, images: tuple[Image, ...]
) -> int:
    arguments = invocation.arguments
    if arguments.detach:
        if images and agent.config.environment and agent.config.media_store == "auto":
            raise UsageError("A worker elsewhere could not read the image. Set media.store.")
        await session.send(agent.message(text, images))
        if arguments.output == "text":
            print(session.id, flush=True)
        else:
            print_json({"sessionId": session.id})
        await _warn_if_unattended(agent, session)
        return 0
    if arguments.prompt is not None:
        from dex_agents_cli_core.cli.headless import run_prompt

        code = await run_prompt(agent, session, agent.message(text, images), arguments.output)
        if arguments.output == "text" and "-" not in (arguments.prompt, *arguments.file):
            _warn_of_unread_input()
        return code
    if not invocation.is_interactive:
        from dex_agents_cli_core.chat.piped import run_piped

        return await run_piped(agent, session, arguments.output)
    if not session.is_stored and (
        problem := missing_key(agent.spec.route(agent.config_for(session).model))
    ):
        raise UsageError(problem + _model_with_a_key(agent))
    from dex_agents_cli_core.chat.app import run_chat

    is_folder_named = arguments.workspace is not None
    return await run_chat(agent, session, arguments.first_message, is_folder_named=is_folder_named)


def _model_with_a_key(agent: Agent) -> str:
    for model in agent.spec.suggested_models:
        route = agent.spec.route(model)
        if route.key_variables and not missing_key(route):
            return f" Or add -m {model}, whose key is set."
    return ""


def _warn_of_unread_input() -> None:
    """Reading it could hang, or eat a loop's lines. By the turn's end, a writer has begun."""
    with suppress(OSError):
        if not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4))):
            tell("Standard input was not sent to the model. To send it, add --file -")


async def _warn_if_unattended(agent: Agent, session: Session) -> None:
    from dex_agents_cli_core.workers.presence import has_worker

    is_served = await has_worker(agent.journal, agent.origin.environment)
    if not is_served and not await agent.journal.is_owned(session.id):
        tell(f"No worker is running, so the turn waits. Start one with: {agent.command} worker")


def _check_combinations(arguments: argparse.Namespace) -> None:
    resumes = arguments.resume is not None or arguments.latest
    for flag in ("adopt", "fork"):
        if getattr(arguments, flag) and not resumes:
            raise UsageError(f"--{flag} needs --resume ID or --continue.")
    for flag in ("image", "file", "detach"):
        if getattr(arguments, flag) and arguments.prompt is None:
            raise UsageError(f"--{flag} needs -p.")
    for flag in ("add_dir", "plugin_dir", "mcp_config", "allow_tool", "allow_command"):
        if getattr(arguments, flag) and arguments.detach:
            name = flag.replace("_", "-")
            raise UsageError(f"With --detach, a worker runs the turn. Give --{name} to the worker.")
    if [arguments.prompt, *arguments.file].count("-") > 1:
        raise UsageError("Standard input can be read only once: give - to -p or to one --file.")
    if arguments.no_persist and (resumes or arguments.detach):
        raise UsageError("--no-persist works only for a new session that this command runs.")
    if arguments.session_id and resumes and not arguments.fork:
        raise UsageError("--session-id names a new session or a fork. To continue, use --resume.")


async def _first_message(
    agent: Agent, arguments: argparse.Namespace
) -> tuple[str, tuple[Image, ...]]:
    text = arguments.prompt or ""
    if text == "-":
        text = flags.as_text("-p -", flags.read_file("-p -", 0))
    image_paths = list(arguments.image)
    for path in arguments.file:
        if path.lower().endswith((".png", ".jpg", ".jpeg", ".gif", ".webp")):
            image_paths.append(path)
        else:
            source = 0 if path == "-" else path
            content = flags.as_text(f"--file {path}", flags.read_file("--file", source))
            text += f'\n\n<file path="{path}">\n{content}\n</file>'
    images = tuple([await attach_image(path, agent.config) for path in image_paths])
    if arguments.prompt is not None and not text.strip() and not images:
        raise UsageError("The prompt is empty.")
    return text, images


async def _session(invocation: Invocation, agent: Agent) -> Session | None:
    """None if the user left the picker without choosing."""
    arguments = invocation.arguments
    new_id, chosen = arguments.session_id, arguments.resume
    if new_id and await agent.journal.summary(new_id):
        raise UsageError(f"Session {new_id} exists. Continue it with --resume {new_id}.")
    if arguments.latest:
        latest = await agent.journal.summaries(agent.origin.environment, limit=1)
        if not latest:
            raise UsageError(f"There is no session to continue in {agent.config.workspace}.")
        chosen = latest[0].id
    if chosen is None:
        return agent.new_session(new_id)
    if not chosen:
        if not invocation.is_interactive:
            raise UsageError(f"--resume needs an ID here. List them with: {agent.command} sessions")
        from dex_agents_cli_core.chat.picker import pick_session

        if (chosen := await pick_session(agent)) is None:
            return None
    from dex_agents_cli_core.session.moving import adopt, fork

    chosen = await full_session_id(agent.journal, chosen)
    if arguments.fork:
        if not arguments.adopt:
            await agent.resume(chosen)
        return await fork(agent, chosen, new_id)
    return await (adopt(agent, chosen) if arguments.adopt else agent.resume(chosen))
