"""The state of a whole workspace: a git tree, and the modes that git does not keep."""

import asyncio
import os
import stat
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from dex_agents_cli_core.session.events import FileVersion
from dex_agents_cli_core.session.undo.store import CheckpointError, Store, can_keep

MOST_NEW_FILES = 500_000
MOST_NEW_BYTES = 2_000_000_000
PACKED_FROM = 200
# git compares times to the second, so it can miss a second change this soon after the first.
RECENT_SECONDS = 1.1

_GIT_MODES = (stat.S_IFREG | 0o644, stat.S_IFREG | 0o755, stat.S_IFDIR | 0o755)
_EMPTY_BLOB = b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class Snapshot(Struct):
    tree: str = ""
    modes: dict[bytes, int] = {}
    """Of the files and folders whose mode is not one of git's own."""
    skipped: set[bytes] = set()
    """Too large, or unreadable."""


class _Scan(Struct):
    snapshot: Snapshot
    name: str = ""
    recent: dict[bytes, int] = {}
    """The change times of files that git's next look might pass over."""


async def take_snapshot(store: Store, private: Iterable[Path]) -> str:
    """Returns the name of a stored Snapshot. Files that .gitignore names are left out."""
    async with store.locked():
        record, began = store.folder / "scan", time.time()
        scan = _Scan(Snapshot())
        if record.exists():
            scan = msgspec.msgpack.decode(record.read_bytes(), type=_Scan)
        else:
            (store.folder / "index").unlink(missing_ok=True)
        paths = await _changed_paths(store, private)
        overlooked = await asyncio.to_thread(_changed_again, store, scan.recent) - paths
        paths |= overlooked
        if scan.name and not paths:
            return scan.name
        kept = await asyncio.to_thread(_examine, store, scan, paths, began)
        # A crash from here on leaves the index ahead of the record, so the next scan starts over.
        record.unlink(missing_ok=True)
        # Without an entry, git has to read an overlooked file again.
        removals = b"".join(b"0 %b\t%b\0" % (b"0" * 40, p) for p in paths - kept | overlooked)
        scan.snapshot.tree = await _write_tree(store, removals, kept)
        scan.name = await store.save(msgspec.msgpack.encode(scan.snapshot))
        store.write("scan", msgspec.msgpack.encode(scan))
        return scan.name


async def load_snapshots(store: Store, names: Iterable[str]) -> dict[str, Snapshot]:
    stored = await store.load(names)
    return {name: msgspec.msgpack.decode(data, type=Snapshot) for name, data in stored.items()}


async def differences(
    store: Store, before: Snapshot, after: Snapshot
) -> dict[bytes, tuple[FileVersion | None, FileVersion | None]]:
    """Each changed path with both versions, less those that either snapshot could not see."""
    fields = (await store.git("diff-tree", "-r", "-z", before.tree, after.tree)).split(b"\0")
    changes = {}
    for header, path in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, old_blob, new_blob, _ = header[1:].split()
        changes[path] = (
            _version(before, path, old_mode, old_blob),
            _version(after, path, new_mode, new_blob),
        )
    remoded = {path for path, _ in before.modes.items() ^ after.modes.items()} - changes.keys()
    if remoded:
        old, new = await listing(store, before), await listing(store, after)
        changes |= {p: (old[p], new[p]) for p in remoded if p in old and old[p] != new[p]}
    added = [path for path, (old_version, _) in changes.items() if old_version is None]
    unseen = before.skipped | after.skipped
    if added and any(os.path.basename(path) == b".gitignore" for path in changes):
        unseen |= await _ignored(store, before, added)
    return {path: change for path, change in changes.items() if path not in unseen}


async def listing(store: Store, snapshot: Snapshot) -> dict[bytes, FileVersion | None]:
    files = {}
    for line in _split(await store.git("ls-tree", "-r", "-z", snapshot.tree)):
        header, _, path = line.partition(b"\t")
        mode, _, blob = header.split()
        files[path] = _version(snapshot, path, mode, blob)
    return files


async def _changed_paths(store: Store, private: Iterable[Path]) -> set[bytes]:
    workspace = Path(os.fsdecode(store.workspace))
    inside = [p.relative_to(workspace) for p in private if p.is_relative_to(workspace)]
    excluded = [
        "--exclude=/" + "".join(f"\\{c}" if c != "/" else c for c in str(p)) for p in inside
    ]
    list_new = ("ls-files", "-z", "--others", "--exclude-standard", *excluded)
    touched, new = map(
        _split,
        await asyncio.gather(store.git("diff-files", "-z", "--name-only"), store.git(*list_new)),
    )
    # git looks inside a nested repository only once the index has an entry there.
    while repositories := [path for path in new if path.endswith(b"/")]:
        openers = [path + b".dex-checkpoint" for path in repositories]
        entries = b"".join(b"100644 %b\t%b\0" % (_EMPTY_BLOB, path) for path in openers)
        await store.git("update-index", "-z", "--index-info", stdin=entries)
        touched += openers
        if (found := _split(await store.git(*list_new))) == new:
            break
        new = found
    if len(new) > MOST_NEW_FILES:
        raise CheckpointError(f"The workspace has more than {MOST_NEW_FILES:,} files.")
    return {*touched, *new}


def _changed_again(store: Store, recent: dict[bytes, int]) -> set[bytes]:
    changed = set()
    for path, moment in recent.items():
        with suppress(OSError):
            if os.lstat(store.workspace + b"/" + path).st_ctime_ns != moment:
                changed.add(path)
    return changed


def _examine(store: Store, scan: _Scan, paths: set[bytes], began: float) -> set[bytes]:
    """Update the modes, and return the paths that can be stored."""
    snapshot, kept, size = scan.snapshot, set(), 0
    settled = int((began - RECENT_SECONDS) * 1e9)
    scan.recent = {path: moment for path, moment in scan.recent.items() if moment > settled}
    snapshot.skipped = set()
    folders = {folder for path in map(os.path.dirname, paths) for folder in ancestors(path)}
    real_folders = {b""}
    for path in [*sorted(folders, key=len), *paths - folders]:
        full = store.workspace + b"/" + path
        snapshot.modes.pop(path, None)
        if os.path.dirname(path) not in real_folders or not os.path.lexists(full):
            continue
        status = os.lstat(full)
        is_link = stat.S_ISLNK(status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            real_folders.add(path)
        elif path not in paths:
            continue
        elif can_keep(status) and (is_link or os.access(full, os.R_OK)):
            kept.add(path)
            size += status.st_size
            if status.st_ctime_ns > settled:
                scan.recent[path] = status.st_ctime_ns
        else:
            snapshot.skipped.add(path)
        if status.st_mode not in _GIT_MODES and not is_link:
            snapshot.modes[path] = status.st_mode
    if size > MOST_NEW_BYTES:
        raise CheckpointError(f"The workspace has more than {MOST_NEW_BYTES:,} bytes of new files.")
    return kept


async def _write_tree(store: Store, removals: bytes, kept: set[bytes]) -> str:
    if removals:
        await store.git("update-index", "-z", "--index-info", stdin=removals)
    if kept:
        # Thousands of files go faster into one pack than into a file each.
        packed = ("-c", "core.bigFileThreshold=1") if len(kept) >= PACKED_FROM else ()
        add = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await store.git(*packed, *add, stdin=b"\0".join(sorted(kept)))
    return (await store.git("write-tree", "--missing-ok")).decode().strip()


async def _ignored(store: Store, snapshot: Snapshot, paths: list[bytes]) -> set[bytes]:
    """A file that a changed .gitignore uncovers looks new, and must not be deleted as such."""
    files = await listing(store, snapshot)
    rules = {p: v.blob for p, v in files.items() if v and os.path.basename(p) == b".gitignore"}
    contents = await store.load(rules.values())
    with tempfile.TemporaryDirectory(dir=store.folder) as folder:
        for path, blob in rules.items():
            file = Path(folder, os.fsdecode(path))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(contents[blob])
        check = ("check-ignore", "--no-index", "-z", "--stdin")
        names = b"\0".join(b"./" + path for path in paths)
        found = await store.git(*check, stdin=names, within=folder, worst=1)
    return {path[2:] for path in _split(found)}


def ancestors(folder: bytes) -> list[bytes]:
    """The folder and those above it, outermost first."""
    return [*ancestors(os.path.dirname(folder)), folder] if folder else []


def _version(snapshot: Snapshot, path: bytes, mode: bytes, blob: bytes) -> FileVersion | None:
    git_mode = int(mode, 8)
    return FileVersion(blob.decode(), snapshot.modes.get(path, git_mode)) if git_mode else None


def _split(output: bytes) -> list[bytes]:
    return output.split(b"\0")[:-1]
