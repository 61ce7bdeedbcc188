"""`sessions copy`: from this machine's journal to the shared one."""

from contextlib import aclosing

from msgspec.structs import replace

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import print_json, print_text, tell
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.media.store import check_store, share_image
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.environment import environment_of, full_session_id
from dex_agents_cli_core.session.journal.base import Journal, UnknownSession
from dex_agents_cli_core.session.journal.opening import open_journal
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
from dex_agents_cli_core.session.session import draft
from dex_agents_cli_core.session.state import State, fold
from dex_agents_cli_core.session.stopping import abandoned


async def copy(invocation: Invocation, journal: Journal, *ids: str) -> None:
    if isinstance(journal, SqliteJournal):
        raise UsageError("There is no shared journal to copy to. Set dex.server to one first.")
    check_store(invocation.config)
    agent = Agent(invocation.spec, invocation.config, journal, invocation.command)
    async with aclosing(await open_journal("auto")) as local:
        ids = tuple([await full_session_id(local, typed) for typed in ids])
        for session in ids:
            if not await local.summary(session):
                raise UnknownSession(session)
        ours = (agent.origin.environment, _unnamed_environment(agent))
        chosen = ids or [
            summary.id
            for summary in await local.summaries()
            if invocation.arguments.all or summary.environment in ours
        ]
        outcomes = {}
        for session in chosen:
            outcomes[session] = await _copy_one(agent, local, session)
            if invocation.arguments.output == "text":
                print_text(f"{session}: {outcomes[session]}")
    if invocation.arguments.output != "text":
        print_json(outcomes)
    elif not chosen:
        tell("No sessions here to copy. --all looks in every environment.")
    if left := sum(outcome.startswith("not copied") for outcome in outcomes.values()):
        raise CommandError(f"{left} of {len(outcomes)} sessions could not be copied.")


async def _copy_one(agent: Agent, local: Journal, session: str) -> str:
    if not (ownership := await local.own(session)):
        return "not copied, because a command is using it"
    try:
        entries, there = await local.read(session), await agent.journal.read(session)
        if there and there[: len(copied := _before_handing_over(session, entries))] != copied:
            if there[0] != entries[0]:
                return "not copied, because another session there has this id"
            return "copied before, and changed here since"
        state = fold(entries)
        if not there:
            for image in e.images_in(entries):
                await share_image(image, agent.config)
            await agent.journal.append(session, [*entries, *_joining_pool(agent, state)], 0)
        if not state.is_idle:
            await local.append(session, _handing_over(session, state), state.seq, ownership)
        return "copied before" if there else "copied"
    finally:
        await ownership.release()


def _unnamed_environment(agent: Agent) -> str:
    return environment_of(agent.spec.name, replace(agent.config, environment=None))


def _joining_pool(agent: Agent, state: State) -> list[e.Entry]:
    """This configuration's sessions follow it when it gets a `dex.environment`."""
    was = state.origin and state.origin.environment
    if was == _unnamed_environment(agent) != agent.origin.environment:
        return [draft(e.Adopted(agent.origin))]
    return []


def _handing_over(session: str, state: State) -> list[e.Entry]:
    """Unfinished work goes with the copy, so that it cannot be done in both places."""
    why = "The session was copied to a shared journal, and this call was left to the copy."
    events: list[e.Event] = [e.Forked(session)]
    if state.open_turn:
        events += [*(abandoned(call, why) for call in state.open_calls), e.TurnEnded("stopped")]
    return list(map(draft, events))


def _before_handing_over(session: str, entries: list[e.Entry]) -> list[e.Entry]:
    end = len(entries)
    while isinstance(entries[end - 1].event, e.ToolFinished | e.TurnEnded):
        end -= 1
    return entries[: end - 1] if entries[end - 1].event == e.Forked(session) else entries
