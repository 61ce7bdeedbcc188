"""Records the files before and after a turn changes them.

A file tool changes one known file, so only that file is recorded. A command can change any, so
the whole workspace is, from the first command until the turn ends or waits for a person.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.messages import ToolSpec
from dex_agents_cli_core.paths import dex_home
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.undo.store import CheckpointError, Store
from dex_agents_cli_core.tools.base import Arguments

WORKSPACE = ""
SLOW_SECONDS = 2


def private_paths(config: Config) -> list[Path]:
    return [dex_home().resolve(), config.path]


class Checkpoints:
    """A checkpoint that fails costs the undo, with a warning, and never the work."""

    def __init__(self, session: Session, config: Config, *, enabled: bool) -> None:
        self._session, self._config, self._enabled = session, config, enabled
        self._turns = asyncio.Lock()
        self._running = 0
        self._failed: set[str] = set()

    @asynccontextmanager
    async def around(self, tool: ToolSpec, arguments: Arguments) -> AsyncIterator[None]:
        scope = self._scope(tool, arguments)
        if scope is None:
            yield
            return
        self._running += 1
        try:
            await self._record("before", scope)
            yield
        finally:
            self._running -= 1

    async def close(self, *, files_only: bool = False) -> None:
        """What changes from now on is the user's doing."""
        turn = self._session.state.open_turn
        if turn and not self._running:
            for scope in turn.open_checkpoints - ({WORKSPACE} if files_only else set()):
                await self._record("after", scope)

    def _scope(self, tool: ToolSpec, arguments: Arguments) -> str | None:
        if tool.effect == "read" or tool.group not in ("files", "shell") or not self._enabled:
            return None
        subject, workspace = arguments.get(tool.subject or ""), self._config.workspace
        if tool.group == "shell" or not isinstance(subject, str):
            return WORKSPACE
        path = Path(os.path.realpath(workspace / os.path.expanduser(subject)))
        if not path.is_relative_to(workspace) or ".git" in path.relative_to(workspace).parts:
            return None
        if any(map(path.is_relative_to, private_paths(self._config))):
            return None
        return WORKSPACE if path.is_dir() else quote(os.fsencode(path.relative_to(workspace)))

    async def _record(self, moment: e.Moment, scope: str) -> None:
        async with self._turns:
            turn = self._session.state.open_turn
            is_open = turn is not None and scope in turn.open_checkpoints
            if is_open == (moment == "before") or scope in self._failed:
                return
            try:
                checkpoint = await self._take(moment, scope)
            except (CheckpointError, OSError) as error:
                self._failed.add(scope)
                self._warn(f"This change cannot be undone. {error}")
            else:
                await self._session.record(checkpoint)

    async def _take(self, moment: e.Moment, scope: str) -> e.Checkpoint:
        store = Store(self._config.workspace)
        if scope != WORKSPACE:
            found = store.read(unquote_to_bytes(scope))
            if found:
                await store.save(found[1])
            return e.Checkpoint(moment, scope, version=found[0] if found else None)
        from dex_agents_cli_core.session.undo.snapshots import take_snapshot

        note = "Recording the workspace for undo. Only its first time is this slow."
        slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._warn, note)
        try:
            return e.Checkpoint(
                moment, snapshot=await take_snapshot(store, private_paths(self._config))
            )
        finally:
            slow.cancel()

    def _warn(self, text: str) -> None:
        self._session.publish(e.Live("warning", text))
