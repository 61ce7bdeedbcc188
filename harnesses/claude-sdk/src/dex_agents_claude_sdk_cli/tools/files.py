"""Read, Write and Edit."""

from dex_agents_cli_core.harness import CallContext, Proposal, ToolError, ToolResult, ToolSpec
from dex_agents_cli_core.native import (
    PAGE_CHARACTERS,
    Arguments,
    Edit,
    Page,
    Tool,
    Write,
    counted,
    parameter,
    parameters,
    read_file,
)

# With their numbers, this many lines of a full page still fit in one result.
_MOST_LINES = 2000
_FILE = parameter("string", "Absolute, or relative to the workspace.")


class ReadFile(Tool):
    spec = ToolSpec(
        "Read",
        f"Read up to {_MOST_LINES:,} lines or {PAGE_CHARACTERS:,} characters of a text file, each "
        "line after its number and a tab, or look at a PNG, JPEG, GIF or WebP image.",
        parameters(
            "file_path",
            file_path=_FILE,
            offset=parameter("integer", "The number of the first line. Default 1.", minimum=0),
            limit=parameter("integer", "The most lines to return.", minimum=1),
        ),
        group="files",
        effect="read",
        native=True,
        subject="file_path",
    )

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        return Proposal(arguments["file_path"])

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        first = arguments.get("offset") or 1
        limit = min(arguments.get("limit", _MOST_LINES), _MOST_LINES)
        try:
            page = await read_file(context, arguments["file_path"], first - 1, limit)
        except ToolError as error:
            # The core counts the lines skipped.
            said = str(error).replace(f"offset={first - 1} ", f"offset={first} ", 1)
            raise ToolError(said) from error
        if not isinstance(page, Page):
            return page
        lines = page.text.replace("\r\n", "\n").split("\n")[: page.lines]
        shown = [f"{number}\t{line}" for number, line in enumerate(lines, first)]
        if page.cut:
            shown.append("[This line is cut, and only a command can show its rest.]")
        if page.more:
            shown.append(f"[More may follow: read on with offset={first + page.lines}.]")
        text = "\n".join(shown) or "[The file is empty.]"
        return ToolResult(text, summary=counted(page.lines, "line"))


class WriteFile(Tool):
    spec = ToolSpec(
        "Write",
        "Create a file and any missing folders, or overwrite one. For part of a file, use Edit.",
        parameters(
            "file_path",
            "content",
            file_path=_FILE,
            content=parameter("string", "All that the file will hold."),
        ),
        group="files",
        effect="idempotent_write",
        native=True,
        subject="file_path",
    )

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        return await Write(arguments["file_path"], arguments["content"]).propose(context)

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        return await Write(arguments["file_path"], arguments["content"]).commit(context)


class EditFile(Tool):
    spec = ToolSpec(
        "Edit",
        "Replace exact text in a file. Leave out the line numbers and tabs that Read adds.",
        parameters(
            "file_path",
            "old_string",
            "new_string",
            file_path=_FILE,
            old_string=parameter("string", "The text to replace. It must occur exactly once."),
            new_string=parameter("string", "The text to put there."),
            replace_all=parameter("boolean", "Allow many occurrences, and replace them all."),
        ),
        group="files",
        effect="non_idempotent_write",
        native=True,
        subject="file_path",
    )

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        return await _edit(**arguments).propose(context)

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        return await _edit(**arguments).commit(context)


def _edit(file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> Edit:
    return Edit(file_path, old_string, new_string, replace_all)
