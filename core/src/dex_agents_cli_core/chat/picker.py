"""Lets the user choose one of this environment's sessions."""

from dex_agents_cli_core.chat.history import InputHistory
from dex_agents_cli_core.chat.menu import Option
from dex_agents_cli_core.chat.screen import Screen
from dex_agents_cli_core.chat.status import ago
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.journal.summary import shown_statuses
from dex_agents_cli_core.tasks import first_of

MOST_SESSIONS = 1000
TITLE = "Resume a session"


async def pick_session(agent: Agent) -> str | None:
    if not (options := await session_options(agent)):
        raise UsageError(f"There is no session to resume in {agent.config.workspace}.")
    screen = Screen(InputHistory(persists=False))
    return await first_of(screen.choose(TITLE, options), screen.run_until_closed())


async def session_options(agent: Agent) -> list[Option]:
    options = []
    found = await agent.journal.summaries(agent.origin.environment, limit=MOST_SESSIONS)
    for summary, status in zip(found, await shown_statuses(agent.journal, found), strict=True):
        facts = [ago(summary.updated), f"{summary.turns} turn{'s' * (summary.turns != 1)}"]
        facts += [status] * (status != "idle") + [summary.id.rpartition("-")[2]]
        options.append(Option(summary.id, " · ".join(facts), summary.title))
    return options
