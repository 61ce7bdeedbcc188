"""The backend under Deep Agents' tools: the core's file and shell primitives, with their rules."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from deepagents.backends import protocol as p
from deepagents.backends.utils import compile_grep_include_glob

from dex_agents_cli_core.harness import CallContext, ToolError, ToolResult
from dex_agents_cli_core.native import (
    Arguments,
    Edit,
    Page,
    Workspace,
    Write,
    counted,
    find_files,
    list_folder,
    read_file,
    search,
)
from dex_agents_deepagents_cli.deleting import commit_deletion
from dex_agents_deepagents_cli.executing import execute


@dataclass
class Running:
    context: CallContext
    arguments: Arguments
    result: ToolResult = field(default=ToolResult(""))
    """What Deep Agents' result has no place for: a status, a summary, images, a closing note."""


_running: ContextVar[Running] = ContextVar("running")


@contextmanager
def running(call: Running) -> Iterator[Running]:
    token = _running.set(call)
    try:
        yield call
    finally:
        _running.reset(token)


class WorkspaceBackend(p.SandboxBackendProtocol):
    async def als(self, path: str) -> p.LsResult:
        call = _running.get()
        workspace = Workspace(call.context)
        entries, total = await list_folder(call.context, path)
        listed: list[p.FileInfo] = []
        for entry in entries:
            full = os.path.join(path, entry.name)
            if not entry.is_link:
                listed.append({"path": full + "/" * entry.is_folder})
            elif _is_within_reach(workspace, full):
                listed.append({"path": full + "/" * os.path.isdir(full)})
        note = f"[{total - len(entries):,} more are not shown.]" if total > len(entries) else ""
        call.result = ToolResult(note, summary=counted(total, "entry", "entries"))
        return p.LsResult(entries=listed)

    async def aread(self, file_path: str, offset: int = 0, limit: int = 2000) -> p.ReadResult:
        call = _running.get()
        if limit <= 0:
            return p.ReadResult(file_data=_text(""), no_lines_requested=True)
        page = await read_file(call.context, file_path, max(offset, 0), limit)
        if not isinstance(page, Page):
            call.result = page
            return p.ReadResult(file_data=_text(""))
        call.result = ToolResult(page.note * page.cut, summary=counted(page.lines, "line"))
        if not page.lines:
            return p.ReadResult(file_data=_text(""))
        end = page.offset + page.lines
        return p.ReadResult(
            file_data=_text(page.text.replace("\r\n", "\n")),
            start_line=page.offset + 1,
            end_line=end,
            # Counting the lines of a huge file would take too long.
            total_lines=None if page.more else end,
            next_offset=end if page.more else None,
        )

    async def aglob(self, pattern: str, path: str | None = None) -> p.GlobResult:
        call = _running.get()
        select = _selector(call.context, path or ".", pattern)
        found = await find_files(call.context, path or ".", pattern)
        matches: list[p.FileInfo] = [{"path": full} for full in map(select, found.items) if full]
        call.result = ToolResult("", summary=counted(len(matches), "file"))
        return p.GlobResult(matches=matches, truncated=bool(found.note))

    async def agrep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> p.GrepResult:
        call = _running.get()
        select = _selector(call.context, path or ".", glob)
        most = 1 if call.arguments["output_mode"] == "files_with_matches" else None
        found = await search(
            call.context,
            pattern,
            path or ".",
            glob=glob,
            ignore_case=ignore_case,
            literal=True,
            most_per_file=most,
        )
        matches: list[p.GrepMatch] = [
            {"path": full, "line": match.line, "text": match.text}
            for match in found.items
            if (full := select(match.path))
        ]
        summary = counted(len(matches[:max_count]), "match", "matches")
        call.result = ToolResult(found.note, summary=summary)
        return p.GrepResult(matches=matches, truncated=bool(found.note))

    async def awrite(self, file_path: str, content: str) -> p.WriteResult:
        call = _running.get()
        done = await Write(file_path, content).commit(call.context)
        call.result = ToolResult("", summary=done.summary)
        return p.WriteResult(path=file_path)

    async def aedit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> p.EditResult:
        call = _running.get()
        done = await Edit(file_path, old_string, new_string, replace_all).commit(call.context)
        # The summary is a count, unless the file already was as intended.
        count = int(re.sub(r"\D", "", done.summary) or 0)
        call.result = ToolResult("" if count else done.text, summary=done.summary)
        return p.EditResult(path=file_path, occurrences=count)

    async def adelete(self, file_path: str) -> p.DeleteResult:
        call = _running.get()
        call.result = ToolResult("", summary=await commit_deletion(file_path, call.context))
        return p.DeleteResult(path=file_path)

    def execute(self, command: str, *, timeout: int | None = None) -> p.ExecuteResponse:
        """Deep Agents reads this signature to learn that `aexecute` takes a timeout."""
        raise NotImplementedError

    async def aexecute(self, command: str, *, timeout: int | None = None) -> p.ExecuteResponse:
        call = _running.get()
        response, call.result = await execute(call.context, command, timeout)
        return response


def _text(content: str) -> p.FileData:
    return {"content": content, "encoding": "utf-8"}


def _is_within_reach(workspace: Workspace, path: str) -> bool:
    try:
        workspace.locate(path)
    except ToolError:
        return False
    return True


def _selector(context: CallContext, path: str, glob: str | None) -> Callable[[str], str | None]:
    """A found file's absolute path, if it also matches by Deep Agents' narrower glob rules."""
    workspace = Workspace(context)
    top = workspace.locate(path).real
    try:
        matches = compile_grep_include_glob(glob.removeprefix("./")) if glob else bool
    except ValueError as error:
        raise ToolError(str(error)) from error

    def select(shown: str) -> str | None:
        full = os.path.join(workspace.root, shown)
        relative = os.path.basename(full) if full == top else os.path.relpath(full, top)
        return full if matches(relative) else None

    return select
