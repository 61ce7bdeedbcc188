"""The `sessions` subcommand. Its actions work on any session in the journal."""

import importlib
import time
from contextlib import aclosing
from typing import Any

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import print_json, print_text, tell
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session.environment import environment_of, full_session_id
from dex_agents_cli_core.session.journal.base import Journal
from dex_agents_cli_core.session.journal.summary import Summary, shown_statuses

# Each is `async def NAME(invocation, journal, *words)`, imported only when it is asked for.
ACTIONS = {
    "show": ("session_show", "ID"),
    "export": ("session_export", "ID"),
    "approve": ("session_actions", "ID"),
    "reject": ("session_actions", "ID"),
    "answer": ("session_actions", "ID [TEXT]"),
    "stop": ("session_actions", "ID"),
    "delete": ("session_actions", "ID"),
    "copy": ("session_copy", "[ID...]"),
    "search": ("sessions", "TEXT..."),
}


async def run(invocation: Invocation) -> int:
    action, *words = invocation.words or [""]
    if action := "" if action == "list" and not words else action:
        if action not in ACTIONS:
            raise UsageError(f"sessions has no action {action!r}. It has {', '.join(ACTIONS)}.")
        module, usage = ACTIONS[action]
        too_many = "..." not in usage and len(words) > len(usage.split())
        if too_many or not (words or usage.startswith("[")):
            raise UsageError(f"Usage: sessions {action} {usage}")
    async with aclosing(await invocation.open_journal()) as journal:
        if not action:
            await search(invocation, journal)
        else:
            act = getattr(importlib.import_module(f"dex_agents_cli_core.cli.{module}"), action)
            if usage.startswith("ID"):
                words[0] = await full_session_id(journal, words[0])
            await act(invocation, journal, *words)
    return 0


async def search(invocation: Invocation, journal: Journal, *words: str) -> None:
    everywhere = invocation.arguments.all
    environment = None if everywhere else environment_of(invocation.spec.name, invocation.config)
    text = " ".join(words) or None
    found = await journal.summaries(environment, containing=text)
    statuses = await shown_statuses(journal, found)
    if invocation.arguments.output == "text":
        if found:
            _print_table(found, statuses, everywhere)
        else:
            none = "No session mentions that" if text else "No sessions"
            tell(f"{none}." if everywhere else f"{none} here. --all looks in every environment.")
        return
    objects = list(map(_as_object, found, statuses))
    for value in [objects] if invocation.arguments.output == "json" else objects:
        print_json(value)


def _print_table(found: list[Summary], statuses: list[str], everywhere: bool) -> None:
    width = max(len(summary.id) for summary in found)
    room = max(len("WORKSPACE"), *(len(summary.workspace) for summary in found))

    def place(text: str) -> str:
        return f"{text:{room}}  " if everywhere else ""

    times = f"{'STARTED':16}  {'UPDATED':16}"
    lines = [f"{'ID':{width}}  {'STATUS':11}  {times}  TURNS  {place('WORKSPACE')}FIRST MESSAGE"]
    lines += (
        f"{s.id:{width}}  {status:11}  {_local(s.started)}  {_local(s.updated)}  {s.turns:5}  "
        + place(s.workspace)
        + s.title[:60]
        for s, status in zip(found, statuses, strict=True)
    )
    print_text("\n".join(lines))


def _as_object(summary: Summary, status: str) -> dict[str, Any]:
    return {
        "id": summary.id,
        "status": status,
        "started": _utc(summary.started),
        "updated": _utc(summary.updated),
        "turns": summary.turns,
        "title": summary.title,
        "harness": summary.harness,
        "workspace": summary.workspace,
    }


def _local(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _utc(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
