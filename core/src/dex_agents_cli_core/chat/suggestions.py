"""Completes slash commands, their arguments, and `@` paths in the workspace."""

import asyncio
import heapq
import os
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dex_agents_cli_core.chat.commands import ALIASES, Commands
from dex_agents_cli_core.chat.menu import Menu, Option
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.session.policy import MODES
from dex_agents_cli_core.tasks import in_background
from dex_agents_cli_core.tools.search import find_ripgrep

MOST_OPTIONS = 50
MOST_FILES = 100_000

_MENTION = re.compile(r"(?:^|\s)@(\S{0,200})$")


class Suggestions:
    def __init__(self, commands: Commands, on_files_listed: Callable[[], None]) -> None:
        self._commands, self._on_files_listed = commands, on_files_listed
        self._files: list[str] = []
        self._listing: asyncio.Task[None] | None = None
        self._is_in_mention = False

    def __call__(self, before_cursor: str) -> Menu:
        mention = _MENTION.search(before_cursor[-250:])
        # Each mention lists the files anew, since the agent may just have made one.
        if mention and not self._is_in_mention and (not self._listing or self._listing.done()):
            self._listing = asyncio.create_task(self._list_files())
        self._is_in_mention = mention is not None
        if mention:
            return Menu(self._workspace_paths(mention[1]), len(mention[1]))
        if not before_cursor.startswith("/") or "\n" in before_cursor:
            return Menu()
        name, space, typed = before_cursor.partition(" ")
        if not space:
            table = self._commands.table
            names = (known for known in table if known.startswith(name.lower()))
            options = [Option(known, table[known].purpose) for known in names]
            if not options:
                meant = (to for alias, to in ALIASES.items() if alias.startswith(name.lower()))
                options = [Option(known, table[known].purpose) for known in dict.fromkeys(meant)]
            return Menu(options, len(name), is_picked=bool(options) and name.lower() not in table)
        if name == "/image":
            return Menu(_entries(Path.cwd(), typed), len(typed))
        spec = self._commands.agent.spec
        known = {"/model": spec.suggested_models, "/effort": spec.efforts, "/permissions": MODES}
        return Menu([Option(v) for v in known.get(name, ()) if typed in v], len(typed))

    def _workspace_paths(self, typed: str) -> list[Option]:
        """What the folder holds, then the files anywhere whose path holds the text."""
        options = _entries(self._commands.agent.config.workspace, typed)
        if typed and not typed.endswith("/"):
            wanted = typed.lower()
            found = (path for path in self._files if wanted in path.lower())
            options += map(Option, heapq.nsmallest(MOST_OPTIONS, found, key=len))
        return list(dict.fromkeys(options))

    async def _list_files(self) -> None:
        with suppress(OSError, CommandError):
            self._files = await in_background(lambda: _files(self._commands.agent.config.workspace))
        self._on_files_listed()


def _entries(root: Path, typed: str) -> list[Option]:
    start = typed.rpartition("/")[2]
    folder = typed.removesuffix(start)
    try:
        with os.scandir(root / os.path.expanduser(folder)) as entries:
            names = [
                entry.name + "/" * entry.is_dir()
                for entry in islice(entries, MOST_FILES)
                if entry.name.lower().startswith(start.lower())
                and (start or not entry.name.startswith("."))
            ]
    except (OSError, ValueError):
        return []
    return [Option(folder + name) for name in heapq.nsmallest(MOST_OPTIONS, names)]


def _files(workspace: Path) -> list[str]:
    argv = [find_ripgrep(), "--no-config", "--no-messages", "--files", "--hidden", "--glob=!.git"]
    with subprocess.Popen(
        argv, cwd=workspace, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace"
    ) as ripgrep:
        files = [line.removesuffix("\n") for line in islice(ripgrep.stdout or (), MOST_FILES)]
        ripgrep.kill()
    return files
