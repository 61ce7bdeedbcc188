"""The sandbox on Linux."""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from dex_agents_cli_core.tools.atomic import create_whole
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.sandbox_rules import Rules
from dex_agents_cli_core.tools.seccomp import seccomp_filter
from dex_agents_cli_core.tools.workspace import inside

# bwrap reads its filter from a descriptor, which a plain argv cannot carry.
PASS_FILTER = '{ printf "$0" | "$@" 9<&0 <&8 8<&-; } 8<&0'


@cache
def find_bubblewrap() -> str | None:
    """The system's copy first: PATH may run through a folder that commands can write to."""
    return shutil.which("bwrap", path=os.defpath) or shutil.which("bwrap")


@cache
def isolation() -> tuple[str, ...]:
    """The start of the argv: everything read-only, with no network and no other processes."""
    escaped = "".join(f"\\{byte:o}" for byte in seccomp_filter(os.uname().machine))
    return (
        *("/bin/sh", "-c", PASS_FILTER, escaped, find_bubblewrap() or "bwrap"),
        *("--unshare-all", "--cap-drop", "ALL", "--seccomp", "9"),
        *("--die-with-parent", "--new-session"),
        *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    )


@contextmanager
def bubblewrap(rules: Rules) -> Iterator[list[str]]:
    program = os.path.realpath(find_bubblewrap() or "/")
    if any(inside(program, folder) for folder in rules.writable):
        raise ToolError("The workspace holds bwrap itself, so a command could replace it.")
    with ExitStack() as stand_ins:
        for path, content in rules.read_only.items():
            stand_ins.enter_context(_existing(path, content))
        yield [*isolation(), *_mounts(rules), "--"]


def _mounts(rules: Rules) -> list[str]:
    mounts = {"/tmp": ["--bind", rules.temporary]}
    # The private /tmp must not cover a workspace or a home that lives there.
    for path in (*rules.writable, os.path.realpath(Path.home())):
        if path.startswith("/tmp/"):
            top = "/".join(path.split("/")[:3])
            mounts[top] = ["--ro-bind", top]
    hidden = [
        path
        for path in rules.hidden
        if not inside(path, "/tmp")
        or any(inside(path, top) for top in {*mounts.keys() - {"/tmp"}, *rules.writable})
    ]
    # A mount point cannot be renamed or removed.
    mounts |= {path: ["--bind", path] for path in (*rules.writable, *rules.pinned())}
    mounts |= {path: ["--ro-bind", path] for path in rules.read_only}
    folders = [path for path in hidden if os.path.isdir(path)]
    mounts |= {
        path: ["--tmpfs"] if path in folders else ["--ro-bind", os.devnull] for path in hidden
    }
    options = [word for path in sorted(mounts) for word in (*mounts[path], path)]
    return options + [word for path in folders for word in ("--remount-ro", path)]


@contextmanager
def _existing(path: str, content: bytes | None) -> Iterator[None]:
    """Only what exists can be mounted read-only, so a stand-in takes a free name for a while.

    Removing it would unmount it in other sandboxes too, so each holds a shared lock on it.
    """
    while True:
        if not os.path.lexists(path):
            _create(path, content)
        with suppress(FileNotFoundError):
            lock = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            fcntl.flock(lock, fcntl.LOCK_SH)
            if os.fstat(lock).st_nlink:
                break
            os.close(lock)
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if content is None:
                if os.fstat(lock).st_mode & stat.S_ISVTX:
                    os.rmdir(path)
            elif os.read(lock, len(content) + 1) == content:
                os.unlink(path)
        os.close(lock)


def _create(path: str, content: bytes | None) -> None:
    with suppress(FileExistsError):
        if content is None:
            # The sticky bit tells it from an empty folder of the user's.
            os.mkdir(path, 0o777 | stat.S_ISVTX)
        else:
            # Whole or not at all: an empty `commondir` would break the repository.
            create_whole(path, content)
