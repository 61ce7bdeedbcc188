"""Records the files before and after a turn changes them.

A file tool changes one known file, so only that file is recorded. A command can change any, so
the whole workspace is, from the first command until the turn ends or waits for a person.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from msgspec.structs import replace

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.messages import ToolSpec
from dex_agents_cli_core.paths import dex_home
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.undo.heartbeat import Heartbeat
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
        self.heartbeat = Heartbeat(session.id)
        """Beats while a checkpoint is open."""
        self._recording = asyncio.Lock()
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
            await self._open(scope)
            yield
        finally:
            self._running -= 1

    async def close(self, *, files_only: bool = False, after_crash: bool = False) -> None:
        """What changes from now on is the user's doing."""
        async with self._recording:
            for scope, before in list(self._session.state.open_checkpoints.items()):
                if self._running or (files_only and scope == WORKSPACE):
                    continue
                try:
                    after = await self._take("after", scope)
                    if after_crash:
                        after = replace(after, foreign=await self._foreign(before, after))
                except (CheckpointError, OSError) as error:
                    self._give_up(scope, error)
                    after = replace(before, moment="after")
                await self._session.record(after)
            if not self._session.state.open_checkpoints:
                self.heartbeat.close()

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

    async def _open(self, scope: str) -> None:
        async with self._recording:
            if scope in self._session.state.open_checkpoints or scope in self._failed:
                return
            try:
                before = await self._take("before", scope)
            except (CheckpointError, OSError) as error:
                self._give_up(scope, error)
            else:
                self.heartbeat.beat()
                await self._session.record(before)

    async def _foreign(self, before: e.Checkpoint, after: e.Checkpoint) -> tuple[str, ...]:
        """Deleted files have no time, but bringing one back destroys nothing."""
        from dex_agents_cli_core.session.undo.snapshots import differences, load_snapshots

        store, ended_at, foreign = Store(self._config.workspace), self.heartbeat.ended_at(), []
        paths = [unquote_to_bytes(after.path)]
        if after.path == WORKSPACE:
            found = await load_snapshots(store, [before.snapshot, after.snapshot])
            paths = list(await differences(store, found[before.snapshot], found[after.snapshot]))
        for path in paths:
            with suppress(OSError):
                if os.lstat(os.path.join(store.workspace, path)).st_ctime > ended_at:
                    foreign.append(quote(path))
        return tuple(foreign)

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

    def _give_up(self, scope: str, error: Exception) -> None:
        self._failed.add(scope)
        self._warn(f"This change cannot be undone. {error}")

    def _warn(self, text: str) -> None:
        self._session.publish(e.Live("warning", text))
