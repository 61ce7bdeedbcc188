"""Carries out a committed restore. Repeating it is harmless, so a crash only delays it."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes

from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.undo.snapshots import ancestors
from dex_agents_cli_core.session.undo.store import CheckpointError, Store

SPARE_NAME = b".dex-restore.tmp"


async def finish_restore(session: Session, workspace: Path) -> list[str]:
    """Returns the files that were left alone because they changed, or could not be written."""
    if (restore := session.state.restore) is None:
        return []
    try:
        left = await _restore_files(restore, workspace) if restore.files else []
    except (CheckpointError, OSError) as error:
        # Left unfinished, it would fail again on every resume.
        session.publish(e.Live("warning", f"The files were not restored. {error}"))
        left = [change.path for change in restore.files]
    ending: list[e.Event] = [e.RestoreFinished(tuple(left))]
    if restore.to is not None:
        ending.append(e.Rewound(restore.to))
    elif restored := sorted({change.path for change in restore.files} - set(left)):
        names = ", ".join(map(shown_path, restored[:50]))
        ending.append(
            e.Reminder(f"The user took back your changes to these files: {names}", "undo")
        )
    await session.record(*ending)
    return [shown_path(path) for path in left]


def shown_path(quoted: str) -> str:
    return unquote_to_bytes(quoted).decode(errors="replace")


async def _restore_files(restore: e.RestoreStarted, workspace: Path) -> list[str]:
    store, left = Store(workspace), []
    contents = await store.load(change.new.blob for change in restore.files if change.new)
    modes = {unquote_to_bytes(path): mode for path, mode in restore.folder_modes.items()}
    # Deletions come first, since a file may have to give way to a folder.
    for change in sorted(restore.files, key=lambda change: change.new is not None):
        try:
            _apply(store, change, contents, modes)
        except (CheckpointError, OSError):
            left.append(change.path)
    return left


def _apply(
    store: Store, change: e.FileChange, contents: dict[str, bytes], folder_modes: dict[bytes, int]
) -> None:
    path = unquote_to_bytes(change.path)
    full = os.path.join(store.workspace, path)
    folders = ancestors(os.path.dirname(path))
    now, _ = store.read(path) or (None, b"")
    if now not in (change.old, change.new):
        raise CheckpointError("It changed after the preview.")
    if change.new is None:
        if now:
            os.unlink(full)
        with suppress(OSError):
            for folder in reversed(folders):
                if os.path.realpath(parent := os.path.join(store.workspace, folder)) == parent:
                    os.rmdir(parent)
    elif now != change.new:
        for folder in folders:
            parent = os.path.join(store.workspace, folder)
            if not os.path.lexists(parent):
                os.mkdir(parent, stat.S_IMODE(folder_modes.get(folder, 0o755)) | 0o700)
            elif os.path.islink(parent):
                raise CheckpointError("One of its folders is now a link.")
        if os.path.isdir(full) and not os.path.islink(full):
            os.rmdir(full)
        _write(full, change.new.mode, contents[change.new.blob])


def _write(full: bytes, mode: int, content: bytes) -> None:
    spare = os.path.join(os.path.dirname(full), SPARE_NAME)
    with suppress(FileNotFoundError):
        os.unlink(spare)
    if stat.S_ISLNK(mode):
        os.symlink(content, spare)
    else:
        with open(spare, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fchmod(file.fileno(), stat.S_IMODE(mode))
    os.replace(spare, full)
