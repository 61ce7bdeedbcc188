"""Puts a call's permission rules in a project's file, and the original bytes back afterwards.

The lock beside the file holds those bytes. Its owner also holds an OS lock on it, so a lock that
nobody holds was left by a dead call, whatever has become of that call's pid.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from agent_call.plan import ProjectFile

LOCK_SUFFIX = ".agent-call.lock"


class _Lock(msgspec.Struct, rename="camel"):
    pid: int
    original: bytes | None
    """Base64 in the file. None if there was no file."""
    created_folder: bool = False


@contextmanager
def applied(rules: ProjectFile, cwd: str) -> Iterator[None]:
    """Raises OSError if the file is in use by another call, or cannot be edited safely."""
    path = Path(cwd, rules.path)
    lock_path = path.with_name(path.name + LOCK_SUFFIX)
    has_rules = rules.allow is not None or bool(rules.deny)
    # A call with no rules of its own must still not run under another call's.
    if not has_rules and not os.path.lexists(lock_path):
        yield
        return
    for each in (path.parent, path, lock_path):
        if each.is_symlink():
            raise OSError(f"{each} is a symbolic link, so tool rules cannot be written there")
    created_folder = not path.parent.exists()
    path.parent.mkdir(0o700, exist_ok=True)
    with _locked(lock_path) as stream:
        created_folder = _recover(path, stream) or created_folder
        lock = _Lock(os.getpid(), path.read_bytes() if path.exists() else None, created_folder)
        _overwrite(stream, msgspec.json.encode(lock))
        try:
            if has_rules:
                _write(path, _with_rules(path, lock.original, rules))
            yield
        finally:
            # If this fails, the lock stays, and the original with it.
            _restore(path, lock.original)
            lock_path.unlink(missing_ok=True)
            if created_folder:
                with suppress(OSError):  # The agent may have put other files there.
                    path.parent.rmdir()


@contextmanager
def _locked(lock_path: Path) -> Iterator[BinaryIO]:
    with open(os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its owner may have removed it between our opening and our locking.
            ours = os.path.samestat(os.fstat(stream.fileno()), lock_path.stat())
        except (BlockingIOError, FileNotFoundError):
            ours = False
        if not ours:
            raise OSError(f"another call is running in this directory, and holds {lock_path}")
        yield stream


def _recover(path: Path, stream: BinaryIO) -> bool:
    """Undo what a dead call left. True if that call had created the folder."""
    if not (left := stream.read()):
        return False
    try:
        lock = msgspec.json.decode(left, type=_Lock)
    except msgspec.DecodeError:
        raise OSError(f"{path}{LOCK_SUFFIX} is damaged. Check {path}, then delete it.") from None
    _restore(path, lock.original)
    return lock.created_folder


def _with_rules(path: Path, original: bytes | None, rules: ProjectFile) -> bytes:
    try:
        settings = json.loads(original) if original and original.strip() else {}
        permissions: dict[str, Any] = settings.setdefault("permissions", {})
        denied = msgspec.convert(permissions.get("deny", []), list[str])
    except (ValueError, AttributeError, RecursionError):
        raise OSError(f"{path} is not a JSON object with permission lists") from None
    permissions["allow"] = permissions.get("allow", []) if rules.allow is None else rules.allow
    permissions["deny"] = list(dict.fromkeys([*denied, *rules.deny]))
    return json.dumps(settings, indent=2).encode() + b"\n"


def _restore(path: Path, original: bytes | None) -> None:
    if original is None:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_bytes() != original:
        path.parent.mkdir(0o700, exist_ok=True)
        _write(path, original)


def _write(path: Path, content: bytes) -> None:
    """In place, which keeps the file's mode and owner. The lock covers a torn write."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb") as stream:
        _overwrite(stream, content)


def _overwrite(stream: BinaryIO, content: bytes) -> None:
    stream.seek(0)
    stream.truncate()
    stream.write(content)
    stream.flush()
    os.fsync(stream.fileno())
