"""File changes in two steps: `propose` shows one, and `commit` makes it if the file held still."""

import asyncio
import hashlib
import os
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass

from dex_agents_cli_core.masking import count_masks
from dex_agents_cli_core.messages import ToolResult
from dex_agents_cli_core.paths import private_folder
from dex_agents_cli_core.tools.arguments import counted
from dex_agents_cli_core.tools.atomic import replace_file
from dex_agents_cli_core.tools.base import CallContext, Proposal, ToolError
from dex_agents_cli_core.tools.diffs import unified_diff
from dex_agents_cli_core.tools.editing import LARGEST_FILE, replaced, require_size, rewritten
from dex_agents_cli_core.tools.workspace import (
    Location,
    Workspace,
    inside,
    open_folder,
    open_plain_file,
    reporting,
)

# Subagents share this process. Without it, two could pass the guard on one file together.
_committing = threading.Lock()


@dataclass(frozen=True)
class Change(ABC):
    path: str

    @abstractmethod
    def apply(self, before: bytes | None) -> tuple[bytes | None, str]:
        """The new content and a summary. None stands for no file."""

    async def propose(self, context: CallContext) -> Proposal:
        return await asyncio.to_thread(self._propose, context)

    async def commit(self, context: CallContext) -> ToolResult:
        """Needs the proposal's guard in `context.guard`. Safe to repeat."""
        work = asyncio.ensure_future(asyncio.to_thread(self._commit, context))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            # A thread cannot be stopped, and must not write after the call has ended.
            await asyncio.gather(work, return_exceptions=True)
            raise

    def _propose(self, context: CallContext) -> Proposal:
        workspace = Workspace(context)
        location = workspace.locate(self.path)
        if self.path.endswith("/"):
            raise ToolError(f"{self.path} names a folder, not a file.")
        with reporting(location.shown):
            before = _content(location)
            after, _ = self.apply(before)
            caution = workspace.caution(self.path, location)
        if _masks_in(after) > _masks_in(before):
            raise ToolError(
                "The new content holds a [masked:...] placeholder, and would store it in place "
                "of the secret. Change only the lines around it."
            )
        guard = f"{_state(location, before)}:{_state(location, after)}"
        return Proposal(unified_diff(location.shown, before, after), "diff", guard, caution)

    def _commit(self, context: CallContext) -> ToolResult:
        workspace = Workspace(context)
        location = workspace.locate(self.path)
        proposed, _, intended = (context.guard or "").partition(":")

        def require_unchanged(content: bytes | None) -> None:
            if _state(location, content) != proposed:
                raise ToolError(
                    f"Conflict: {location.shown} changed after this call was proposed, so it was "
                    "left alone. Read it again."
                )

        with _committing, reporting(location.shown):
            before = _content(location)
            if _state(location, before) == intended:
                return ToolResult(f"{location.shown} is already as intended.", summary="up to date")
            require_unchanged(before)
            after, summary = self.apply(before)
            if inside(location.real, workspace.session_folder):
                private_folder("sessions", context.session_id)
            if after is None:
                with open_folder(os.path.dirname(location.real)) as folder:
                    os.unlink(os.path.basename(location.real), dir_fd=folder)
            else:
                replace_file(location.real, after, lambda: require_unchanged(_content(location)))
        return ToolResult(f"{location.shown}: {summary}.", summary=summary)


@dataclass(frozen=True)
class Write(Change):
    content: str

    def apply(self, before: bytes | None) -> tuple[bytes, str]:
        after = rewritten(before, self.content)
        verb = "created with" if before is None else "rewritten with"
        return after, f"{verb} {counted(len(after.splitlines()), 'line')}"


@dataclass(frozen=True)
class Edit(Change):
    old_text: str
    new_text: str
    replace_all: bool = False

    def apply(self, before: bytes | None) -> tuple[bytes, str]:
        if before is None:
            raise ToolError(f"{self.path} does not exist.")
        after, times = replaced(before, self.old_text, self.new_text, self.replace_all)
        return after, counted(times, "replacement")


@dataclass(frozen=True)
class Delete(Change):
    def apply(self, before: bytes | None) -> tuple[None, str]:
        if before is None:
            raise ToolError(f"{self.path} does not exist.")
        return None, "deleted"

    def _propose(self, context: CallContext) -> Proposal:
        if os.path.islink(os.path.join(context.config.workspace, self.path)):
            raise ToolError(f"{self.path} is a symbolic link. Remove it with a command.")
        return super()._propose(context)


def _content(location: Location) -> bytes | None:
    try:
        descriptor, _ = open_plain_file(location)
    except FileNotFoundError:
        return None
    with open(descriptor, "rb") as file:
        content = file.read(LARGEST_FILE + 1)
    require_size(len(content))
    return content


def _state(location: Location, content: bytes | None) -> str:
    """Covers the place too, so that a link turned elsewhere since the approval is a conflict."""
    marked = b"\0absent" if content is None else b"\0file" + content
    return hashlib.sha256(os.fsencode(location.shown) + marked).hexdigest()[:32]


def _masks_in(content: bytes | None) -> int:
    return count_masks((content or b"").decode(errors="replace"))
