"""The five file tools."""

from abc import abstractmethod

from dex_agents_cli_core.messages import ToolResult, ToolSpec
from dex_agents_cli_core.tools.arguments import checked, counted, parameter, parameters
from dex_agents_cli_core.tools.base import Arguments, CallContext, Proposal, Tool
from dex_agents_cli_core.tools.changes import Change, Edit, Write
from dex_agents_cli_core.tools.reading import (
    MOST_ENTRIES,
    PAGE_CHARACTERS,
    Page,
    list_folder,
    read_file,
)
from dex_agents_cli_core.tools.search import MOST_MATCHES, search

PATH = parameter("string", "Relative to the workspace, or absolute inside it.")
FOLDER = parameter("string", "Relative to the workspace. Default: the workspace itself.")


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))


class _Reader(Tool):
    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        given = checked(arguments, self.spec.parameters)
        path = given.get("path", ".")
        return Proposal(f"{given['pattern']} in {path}" if "pattern" in given else path)


class ReadFile(_Reader):
    spec = ToolSpec(
        "read_file",
        f"Read a text file, up to {PAGE_CHARACTERS:,} characters at a time, or look at a PNG, "
        "JPEG, GIF or WebP image.",
        parameters(
            "path",
            path=PATH,
            offset=parameter("integer", "Lines to skip. Default 0.", minimum=0),
            limit=parameter("integer", "The most lines to return.", minimum=1),
        ),
        group="files",
        effect="read",
        subject="path",
    )

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        page = await read_file(context, **checked(arguments, self.spec.parameters))
        if not isinstance(page, Page):
            return page
        return ToolResult(_joined(page.text, page.note), summary=counted(page.lines, "line"))


class ListDirectory(_Reader):
    spec = ToolSpec(
        "list_directory",
        f"List up to {MOST_ENTRIES:,} entries of one folder. Folders end in /, and symbolic "
        "links in @.",
        parameters(path=FOLDER),
        group="files",
        effect="read",
        subject="path",
    )

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        path = checked(arguments, self.spec.parameters).get("path") or "."
        entries, total = await list_folder(context, path)
        lines = [entry.name + "/" * entry.is_folder + "@" * entry.is_link for entry in entries]
        if total > len(entries):
            lines.append(f"[{total - len(entries):,} more are not shown.]")
        text = "\n".join(lines) or "[The folder is empty.]"
        return ToolResult(text, summary=counted(total, "entry", "entries"))


class SearchFiles(_Reader):
    spec = ToolSpec(
        "search_files",
        f"Search the contents of files. Returns up to {MOST_MATCHES} matches as path:line: text. "
        "Skips binary files, node_modules and what .gitignore lists, unless `path` names them.",
        parameters(
            "pattern",
            pattern=parameter(
                "string",
                "A regular expression in ripgrep's syntax, matched within a line. There is no "
                "look-around or backreference. Start with (?i) to ignore case.",
            ),
            path=parameter("string", "A folder or file. Default: the whole workspace."),
            glob=parameter("string", "Only files that match, such as *.py or src/**/*.{ts,tsx}."),
        ),
        group="files",
        effect="read",
        subject="path",
    )

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        given = checked(arguments, self.spec.parameters)
        path = given.get("path") or "."
        found = await search(context, given["pattern"], path, glob=given.get("glob"))
        lines = [f"{match.path}:{match.line}: {match.text}" for match in found.items]
        summary = counted(len(lines), "match", "matches")
        return ToolResult(_joined(*lines, found.note) or "No matches.", summary=summary)


class _Writer(Tool):
    @abstractmethod
    def change(self, given: Arguments) -> Change: ...

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        return await self.change(checked(arguments, self.spec.parameters)).propose(context)

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        return await self.change(checked(arguments, self.spec.parameters)).commit(context)


class WriteFile(_Writer):
    spec = ToolSpec(
        "write_file",
        "Create a file, with any missing folders, or replace all of its content. To change part "
        "of a file, use edit_file.",
        parameters("path", "content", path=PATH, content=parameter("string", "The whole file.")),
        group="files",
        effect="idempotent_write",
        subject="path",
    )

    def change(self, given: Arguments) -> Change:
        return Write(**given)


class EditFile(_Writer):
    spec = ToolSpec(
        "edit_file",
        "Replace one exact piece of text in a file. The file keeps its line ends.",
        parameters(
            "path",
            "old_text",
            "new_text",
            path=PATH,
            old_text=parameter("string", "Copied from the file, where it must occur exactly once."),
            new_text=parameter("string", "What takes its place."),
            replace_all=parameter("boolean", "Replace every occurrence instead."),
        ),
        group="files",
        effect="non_idempotent_write",
        subject="path",
    )

    def change(self, given: Arguments) -> Change:
        return Edit(**given)
