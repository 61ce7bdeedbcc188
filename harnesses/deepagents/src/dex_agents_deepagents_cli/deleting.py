"""Deletes a file, a link or a whole folder, if it is still what was proposed."""

import asyncio
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from itertools import islice

from dex_agents_cli_core.harness import CallContext, Proposal, ToolError
from dex_agents_cli_core.native import (
    Delete,
    Location,
    Workspace,
    counted,
    name_as_text,
    open_folder,
    reporting,
)

MOST_ENTRIES = 200_000
MOST_SHOWN = 200
LARGEST_DIFFED = 2**20
_BY_LISTING = "listing:"

Listing = list[tuple[str, os.stat_result]]


async def propose_deletion(path: str, context: CallContext) -> Proposal:
    path = os.path.normpath(path)
    workspace = Workspace(context)
    location = _locate(workspace, path)
    with reporting(location.shown):
        status = os.lstat(location.real)
        if (
            stat.S_ISREG(status.st_mode)
            and status.st_nlink == 1
            and status.st_size <= LARGEST_DIFFED
        ):
            return await Delete(path).propose(context)
        return await asyncio.to_thread(_propose, workspace, path, location, context)


async def commit_deletion(path: str, context: CallContext) -> str:
    """Returns a summary. Safe to repeat."""
    if not (context.guard or "").startswith(_BY_LISTING):
        return (await Delete(path).commit(context)).summary
    workspace = Workspace(context)
    work = asyncio.ensure_future(
        asyncio.to_thread(_commit, workspace, _locate(workspace, path), context.guard)
    )
    try:
        return await asyncio.shield(work)
    finally:
        # A thread cannot be stopped, and must not delete after the call has ended.
        await asyncio.wait([work])


def _locate(workspace: Workspace, path: str) -> Location:
    """A link stands for itself, wherever it leads."""
    if os.path.islink(path):
        parent = workspace.locate(os.path.dirname(path))
        real = os.path.join(parent.real, os.path.basename(path))
        return Location(real, workspace.show(real), parent.top)
    return workspace.locate(path)


def _propose(workspace: Workspace, path: str, location: Location, context: CallContext) -> Proposal:
    listing = _listing(workspace, location)
    lines = [
        name_as_text(workspace.show(real)) + "/" * stat.S_ISDIR(status.st_mode)
        for real, status in listing[:MOST_SHOWN]
    ]
    if len(listing) > MOST_SHOWN:
        lines.append(f"and {len(listing) - MOST_SHOWN:,} more")
    # Only an entry with one of these names can be git's data or the system prompt.
    prompt = os.path.basename(os.path.realpath(context.config.system_prompt_file or "/"))
    names = {".git", "head", prompt.casefold()}
    suspects = [real for real, _ in listing if os.path.basename(real).casefold() in names]
    cautions = (
        workspace.caution(path, Location(real, workspace.show(real), location.top))
        for real in (location.real, *suspects)
    )
    caution = next(filter(None, cautions), None)
    # In full-auto, a command could remove the folder unasked anyway.
    if not caution and len(listing) > 1 and not context.sandboxed:
        caution = "It deletes a whole folder, and undo cannot bring back ignored files in it."
    detail = "\n".join([f"Delete {counted(len(listing), 'entry', 'entries')}:", *lines])
    return Proposal(detail, "text", _guard(listing), caution)


def _commit(workspace: Workspace, location: Location, guard: str | None) -> str:
    if not os.path.lexists(location.real):
        return "already gone"
    parent, name = os.path.split(location.real)
    with reporting(location.shown), open_folder(parent) as folder:
        listing = _listing(workspace, location)
        if _guard(listing) != guard:
            raise ToolError(
                f"Conflict: {location.shown} changed after this call was proposed, so what it "
                "holds now was left alone. Look at it again."
            )
        if stat.S_ISDIR(listing[0][1].st_mode):
            shutil.rmtree(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
    return f"deleted {counted(len(listing), 'entry', 'entries')}"


def _listing(workspace: Workspace, location: Location) -> Listing:
    listing = sorted(islice(_walk(location.real), MOST_ENTRIES + 1))
    if len(listing) > MOST_ENTRIES:
        raise ToolError(f"{location.shown} holds over {MOST_ENTRIES:,} entries. Use a command.")
    for real, status in listing:
        if workspace.is_private(real):
            raise ToolError(f"{location.shown} holds the agent's own configuration or data.")
        if real in (*workspace.folders, workspace.session_folder):
            raise ToolError(f"{real} is a folder that the agent works in, so it cannot be deleted.")
        if status.st_dev != listing[0][1].st_dev and os.path.ismount(real):
            raise ToolError(f"{workspace.show(real)} is a mounted file system.")
    return listing


def _walk(top: str) -> Iterator[tuple[str, os.stat_result]]:
    waiting = [top]
    while waiting:
        real = waiting.pop()
        status = os.lstat(real)
        yield real, status
        if stat.S_ISDIR(status.st_mode):
            waiting += (os.path.join(real, name) for name in os.listdir(real))


def _guard(listing: Listing) -> str:
    states = [(real, s.st_ino, s.st_size, s.st_mtime_ns) for real, s in listing]
    return _BY_LISTING + hashlib.sha256(ascii(states).encode()).hexdigest()[:32]
