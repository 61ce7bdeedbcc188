"""Moves a session to this environment, or continues it in a copy."""

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.paths import private_folder, session_folder
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.journal.base import UnknownSession
from dex_agents_cli_core.session.session import Session, draft
from dex_agents_cli_core.session.state import State, fold
from dex_agents_cli_core.session.stopping import abandoned


async def adopt(agent: Agent, session_id: str) -> Session:
    session = await Session.open(agent.journal, session_id)
    if session.state.origin and session.state.origin.environment == agent.origin.environment:
        return session
    session.ownership = await agent.journal.own(session_id)
    if session.ownership is None:
        raise CommandError(f"Session {session_id} is in use. Exit that command first, or --fork.")
    await session.refresh()
    await session.record(*_adoption(agent, session.state))
    return session


async def fork(agent: Agent, source: str, session_id: str | None = None) -> Session:
    """The copy belongs to this environment, and never runs a call that the original has open."""
    entries = await agent.journal.read(source)
    if not entries:
        raise UnknownSession(source)
    state = fold(entries)
    events: list[e.Event] = [e.Forked(source)]
    if state.open_turn:
        events += [*map(_left_to_original, state.open_calls), e.TurnEnded("stopped")]
    if state.origin and state.origin.environment != agent.origin.environment:
        events += _adoption(agent, state)
    copy = agent.new_session(session_id).id
    if session_folder(source).is_dir():
        import shutil

        # Running jobs and the sandbox's temporary files stay with the original.
        target, jobs = private_folder("sessions", copy), shutil.ignore_patterns("jobs", "tmp")
        shutil.copytree(session_folder(source), target, True, jobs, dirs_exist_ok=True)
    entries = await agent.journal.append(copy, [*entries, *map(draft, events)], 0)
    return Session(agent.journal, copy, fold(entries))


def _left_to_original(call: Call) -> e.ToolFinished:
    why = "The session was forked, and this call was left to the original, which may yet run it."
    return abandoned(call, why)


def _adoption(agent: Agent, state: State) -> list[e.Event]:
    """Each harness has its own model ids and efforts, so those settings stay behind."""
    portable = {k: v for k, v in state.settings.items() if k not in ("model", "reasoning_effort")}
    if portable == state.settings or (state.origin and state.origin.harness == agent.spec.name):
        return [e.Adopted(agent.origin)]
    return [e.SettingsChanged(portable), e.Adopted(agent.origin)]
