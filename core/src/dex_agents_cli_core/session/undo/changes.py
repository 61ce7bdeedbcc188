"""What a session changed in its workspace, and the files as they would be without that."""

import os
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_to_bytes

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.undo.checkpoints import WORKSPACE, private_paths
from dex_agents_cli_core.session.undo.snapshots import (
    differences,
    listing,
    load_snapshots,
    take_snapshot,
)
from dex_agents_cli_core.session.undo.store import CheckpointError, Store

Version = e.FileVersion | None
Step = dict[bytes, tuple[Version, Version]]


@dataclass
class Reversal:
    """Takes the session's steps back, newest first, around whatever else changed the files."""

    store: Store
    current: dict[bytes, Version] = field(default_factory=dict)
    wanted: dict[bytes, Version] = field(default_factory=dict)
    kept: set[bytes] = field(default_factory=set)
    """Changed since by someone else, in a way that cannot be told apart from the session's."""
    folder_modes: dict[bytes, int] = field(default_factory=dict)

    @property
    def changes(self) -> Step:
        pairs = ((path, self.current[path], self.wanted[path]) for path in sorted(self.wanted))
        return {path: (now, wanted) for path, now, wanted in pairs if now != wanted}

    async def take_back(self, step: Step) -> None:
        for path, (old, new) in step.items():
            if path in self.kept or old == new:
                continue
            try:
                if path not in self.current:
                    await self._look_at(path, known=new)
                self.wanted[path] = await self._without(self.wanted[path], old, new)
            except (_Conflict, CheckpointError, OSError):
                self.kept.add(path)
                self.wanted.pop(path, None)

    async def _look_at(self, path: bytes, known: Version) -> None:
        version, content = self.store.read(path) or (None, b"")
        if version and version != known:
            await self.store.save(content)
        self.current[path] = self.wanted[path] = version

    async def _without(self, now: Version, old: Version, new: Version) -> Version:
        if now in (old, new):
            return old
        if not (now and old and new) or not all(stat.S_ISREG(v.mode) for v in (now, old, new)):
            raise _Conflict
        mode = old.mode if now.mode == new.mode else now.mode
        if now.blob == new.blob or old.blob == new.blob:
            return e.FileVersion(old.blob if now.blob == new.blob else now.blob, mode)
        blobs = (now.blob, new.blob, old.blob)
        contents = await self.store.load(blobs)
        with tempfile.TemporaryDirectory(dir=self.store.folder) as folder:
            for blob, content in contents.items():
                Path(folder, blob).write_bytes(content)
            merged = await self.store.git("merge-file", "--stdout", *blobs, within=folder)
        return e.FileVersion(await self.store.save(merged), mode)


class _Conflict(Exception):
    pass


async def reverse_since(config: Config, entries: Sequence[e.Entry], point: int) -> Reversal:
    reversal = Reversal(Store(config.workspace))
    for step in reversed(await _steps(reversal, config, _here_since(config, entries, point))):
        await reversal.take_back(step)
    return reversal


def _here_since(config: Config, entries: Sequence[e.Entry], point: int) -> list[e.Event]:
    """An adopted session may have made its earlier changes in another workspace."""
    events: list[e.Event] = []
    is_here = False
    for entry in entries:
        if isinstance(entry.event, e.SessionStarted | e.Adopted):
            is_here = os.fsencode(entry.event.origin.workspace) == os.fsencode(config.workspace)
        elif is_here and entry.seq >= point:
            events.append(entry.event)
    return events


async def _steps(reversal: Reversal, config: Config, events: list[e.Event]) -> list[Step]:
    store = reversal.store
    steps: list[Step] = []
    opened: dict[str, e.Checkpoint] = {}
    within: list[Step] = []

    async def close(after: e.Checkpoint) -> None:
        if (before := opened.pop(after.path, None)) is None:
            return
        reversal.kept.update(map(unquote_to_bytes, after.foreign))
        if after.path != WORKSPACE:
            step = {unquote_to_bytes(after.path): (before.version, after.version)}
            (within if WORKSPACE in opened else steps).append(step)
            return
        snapshots = await load_snapshots(store, [before.snapshot, after.snapshot])
        old, new = snapshots[before.snapshot], snapshots[after.snapshot]
        whole = await differences(store, old, new)
        folders = {path: mode for path, mode in old.modes.items() if stat.S_ISDIR(mode)}
        reversal.folder_modes = folders | reversal.folder_modes
        if any(step.keys() - whole.keys() for step in within):
            # These are ignored files, which only their own checkpoints hold.
            seen = whole.keys() | (await listing(store, old)).keys()
            steps.extend(step for step in within if not step.keys() <= seen)
        within.clear()
        steps.append(whole)

    for event in events:
        if isinstance(event, e.RestoreStarted):
            steps.append({unquote_to_bytes(c.path): (c.old, c.new) for c in event.files})
        elif isinstance(event, e.Checkpoint) and event.moment == "before":
            opened.setdefault(event.path, event)
        elif isinstance(event, e.Checkpoint):
            await close(event)
    if WORKSPACE in opened:
        await close(
            e.Checkpoint("after", snapshot=await take_snapshot(store, private_paths(config)))
        )
    return steps
