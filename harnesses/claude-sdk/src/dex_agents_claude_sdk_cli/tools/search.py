"""Grep and Glob."""

import os
import re
from itertools import takewhile

from dex_agents_cli_core.harness import CallContext, Proposal, ToolError, ToolResult, ToolSpec
from dex_agents_cli_core.native import (
    MOST_MATCHES,
    Arguments,
    Match,
    Tool,
    counted,
    find_files,
    parameter,
    parameters,
    search,
)

_MODES = ("files_with_matches", "content", "count")
_SKIPS = "Skips node_modules and what .gitignore lists, unless `path` names them."
_FLAGS = {"-i": ["--ignore-case"], "multiline": ["--multiline", "--multiline-dotall"]}
# The core reads each line as NUMBER:TEXT, so a second mark tells a match from its neighbours.
_MARKS = ["--field-match-separator=::", "--field-context-separator=:-", "--no-context-separator"]


class _Search(Tool):
    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        return Proposal(f"{arguments['pattern']} in {arguments.get('path') or '.'}")


class Grep(_Search):
    spec = ToolSpec(
        "Grep",
        f"Search inside files with ripgrep, for up to {MOST_MATCHES} lines of results. {_SKIPS}",
        parameters(
            "pattern",
            pattern=parameter("string", "A regular expression, with no look-around."),
            path=parameter("string", "A file or folder. Default: the workspace."),
            glob=parameter("string", "Search only these files, such as *.{ts,tsx}."),
            type=parameter("string", "Search only this ripgrep file type, such as py."),
            output_mode=parameter("string", "Default files_with_matches.") | {"enum": [*_MODES]},
            context=parameter("integer", "With content: lines around each match.", minimum=0),
            multiline=parameter("boolean", "Let a match, and the dot, cross lines."),
            head_limit=parameter("integer", "Return only this many results.", minimum=0),
            offset=parameter("integer", "Skip this many results first.", minimum=0),
            **{
                "-A": parameter("integer", "With content: lines after each match.", minimum=0),
                "-B": parameter("integer", "With content: lines before each match.", minimum=0),
                "-C": parameter("integer", "The same as context.", minimum=0),
                "-i": parameter("boolean", "Ignore case."),
                "-n": parameter("boolean", "With content: show line numbers. Default true."),
                "-o": parameter("boolean", "With content: show only the part that matches."),
            },
        ),
        group="files",
        effect="read",
        native=True,
        subject="path",
    )

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        mode = arguments.get("output_mode", _MODES[0])
        if mode not in _MODES:
            raise ToolError(f"The argument 'output_mode' must be one of: {', '.join(_MODES)}.")
        glob = arguments.get("glob")
        if arguments.get("type") and glob and "/" not in glob and not glob.startswith("!"):
            # The core makes a type of a bare glob, and ripgrep takes a file of either type.
            glob = f"./**/{glob}"
        found = await search(
            context,
            arguments["pattern"],
            arguments.get("path") or ".",
            glob=glob,
            more_options=_ripgrep_options(arguments, mode),
        )
        start = arguments.get("offset", 0)
        end = start + (arguments.get("head_limit") or MOST_MATCHES)
        lines = [_shown(match, mode, arguments.get("-n", True)) for match in found.items[start:end]]
        left = len(found.items) - end
        note = found.note or (f"[{left:,} more: go on with offset={end}.]" if left > 0 else "")
        return _listing(lines, note, "line" if mode == "content" else "file")


def _ripgrep_options(arguments: Arguments, mode: str) -> list[str]:
    options = [option for name, each in _FLAGS.items() if arguments.get(name) for option in each]
    if kind := arguments.get("type"):
        options.append(f"--type={kind}")
    if mode != "content":
        return [*options, "--count", *["--max-count=1"] * (mode != "count")]
    around = arguments.get("context", arguments.get("-C", 0))
    options += [f"-{side}{arguments.get(f'-{side}', around)}" for side in "AB"]
    return [*options, *_MARKS, *["--only-matching"] * arguments.get("-o", False)]


def _shown(match: Match, mode: str, numbered: bool) -> str:
    if mode == "content":
        mark, text = match.text[:1], match.text[1:]
        return mark.join([match.path, *[str(match.line)] * numbered, text])
    # With --count, the number is that of the matching lines.
    return f"{match.path}:{match.line}" if mode == "count" else match.path


class Glob(_Search):
    spec = ToolSpec(
        "Glob",
        f"List the files whose paths match a pattern, in order of name. {_SKIPS}",
        parameters(
            "pattern",
            pattern=parameter("string", "Such as **/*.py or src/**/*.{ts,tsx}."),
            path=parameter("string", "A folder. Default: the workspace."),
        ),
        group="files",
        effect="read",
        native=True,
        subject="path",
    )

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        pattern, path = arguments["pattern"], arguments.get("path") or "."
        if os.path.isabs(pattern):
            parts = pattern.split("/")
            fixed = list(takewhile(lambda part: not re.search(r"[*?[{]", part), parts[:-1]))
            path, pattern = "/".join(fixed) + "/", "/".join(["", *parts[len(fixed) :]])
        found = await find_files(context, path, pattern)
        return _listing(found.items, found.note, "file")


def _listing(lines: list[str], note: str, noun: str) -> ToolResult:
    text = "\n".join(filter(None, [*lines, note])) or "No matches."
    return ToolResult(text, summary=counted(len(lines), noun))
