"""Which paths the file tools may use."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache

from dex_agents_cli_core.paths import dex_home, session_folder
from dex_agents_cli_core.tools.base import CallContext, ToolError

LONGEST_PATH = 4096


@dataclass(frozen=True)
class Location:
    """A path that passed the workspace rules."""

    real: str
    """Absolute, with no symbolic link in it."""
    shown: str
    """Relative to the workspace, if inside it."""
    top: str
    """The workspace, added folder or session folder that holds it."""


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def maybe_inside(path: str, folder: str) -> bool:
    """For refusals: some file systems take `.DEX` to mean `.dex`."""
    return inside(path.casefold(), folder.casefold())


class Workspace:
    def __init__(self, context: CallContext) -> None:
        self._config = context.config
        self.root = os.path.realpath(context.config.workspace)
        self.folders = (self.root, *map(str, context.config.extra_folders))
        self.dex_home, self.session_folder = _own_folders(
            context.session_id, os.environ.get("HOME")
        )

    def locate(self, path: str) -> Location:
        """Resolve a path that the model gave, or raise ToolError if it is out of bounds."""
        if not path or "\0" in path or len(path) > LONGEST_PATH:
            raise ToolError(f"A path has 1 to {LONGEST_PATH} characters, none of them NUL.")
        given = os.path.expanduser(path) if path.partition("/")[0] == "~" else path
        with reporting(path):
            real = _resolve(os.path.join(self.root, given))
        top = next((f for f in (*self.folders, self.session_folder) if inside(real, f)), None)
        if top is None:
            raise ToolError(f"{path} leads outside the workspace: {', '.join(self.folders)}")
        if self.is_private(real):
            raise ToolError(
                f"{path} is the agent's own configuration or data, which is off limits."
            )
        return Location(real, self.show(real), top)

    def is_private(self, real: str) -> bool:
        if real.casefold() == str(self._config.path).casefold():
            return True
        return maybe_inside(real, self.dex_home) and not inside(real, self.session_folder)

    def show(self, real: str) -> str:
        return (real[len(self.root) :].lstrip("/") or ".") if inside(real, self.root) else real

    def caution(self, path: str, location: Location) -> str | None:
        """Why a write there needs a person even when edits run unasked."""
        named = self.show(os.path.normpath(os.path.join(self.root, path)))
        parts = f"{named}/{location.shown}".casefold().split("/")
        stores = (store for folder in self.folders for store in git_folders(folder))
        if ".git" in parts or any(maybe_inside(location.real, store) for store in stores):
            return "It writes under .git, where a change can make git run a program."
        prompt = self._config.system_prompt_file
        if prompt and location.real.casefold() == os.path.realpath(prompt).casefold():
            return "It changes the agent's own system prompt."
        return None


def _resolve(path: str) -> str:
    try:
        return os.path.realpath(path, strict=True)
    except FileNotFoundError:
        real = os.path.realpath(path)
    # The lenient form gives up at a loop, and leaves the links after it in place.
    if os.path.realpath(real) != real:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    return real


def git_folders(checkout: str) -> list[str]:
    """Where a checkout's git data really is. `.git` may be a link, or a file that points on."""
    folder = os.path.realpath(os.path.join(checkout, ".git"))
    if pointer := _first_line(folder):
        folder = os.path.realpath(os.path.join(checkout, pointer.removeprefix("gitdir:").strip()))
    if not os.path.isdir(folder):
        return []
    common = _first_line(os.path.join(folder, "commondir"))
    return [folder, os.path.realpath(os.path.join(folder, common))] if common else [folder]


def _first_line(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.readline(LONGEST_PATH)).replace("\0", "").strip()


@lru_cache(maxsize=256)
def _own_folders(session_id: str, _home: str | None) -> tuple[str, str]:
    return os.path.realpath(dex_home()), os.path.realpath(session_folder(session_id))


@contextmanager
def reporting(shown: str) -> Iterator[None]:
    """Turn the system's complaint about a path into one that the model can read."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"{shown}: {error.strerror}.") from error
    except UnicodeEncodeError as error:
        raise ToolError("The text holds a lone surrogate, which UTF-8 cannot store.") from error


def require_plain_file(location: Location, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{location.shown} is a folder, not a file.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{location.shown} is a pipe, socket or device, not a regular file.")
    if status.st_nlink > 1:
        raise ToolError(
            f"{location.shown} has more than one hard link, and another may lie outside the "
            "workspace."
        )


@contextmanager
def open_folder(real: str, create: bool = False) -> Iterator[int]:
    """Open a resolved folder step by step, so that a link swapped in since is not followed."""
    # O_PATH passes through folders that may be entered but not listed.
    passing = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open("/", passing)
    try:
        for part in [*filter(None, real.split("/")), "."]:
            flags = os.O_RDONLY if part == "." else passing
            try:
                inner = os.open(part, flags, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
                inner = os.open(part, flags, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


def open_plain_file(location: Location) -> tuple[int, os.stat_result]:
    """Open for reading. Checked before, since opening a device can act, and again after."""
    parent, name = os.path.split(location.real)
    with open_folder(parent) as folder:
        before = os.lstat(name, dir_fd=folder)
        require_plain_file(location, before)
        descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
    status = os.fstat(descriptor)
    if not os.path.samestat(before, status):
        os.close(descriptor)
        raise ToolError(f"{location.shown} was replaced while it was being opened. Try again.")
    return descriptor, status
