"""A tool call as an editor shows it: kind, title, location, diff and output."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dex_agents_cli_core.acp.channel import Json
from dex_agents_cli_core.acp.content import fenced, image_block, text_block
from dex_agents_cli_core.messages import ToolCall, ToolResult
from dex_agents_cli_core.session.conversation import parse_arguments
from dex_agents_cli_core.session.describe import call_subject, call_title
from dex_agents_cli_core.text import clip, printable
from dex_agents_cli_core.tools.base import Proposal

LONGEST_OUTPUT = 16_000

# The journal holds a call's name and not its tool, which may belong to another harness.
_NAMES = {
    "read": "read read_file list_directory ls load_skill browser_snapshot",
    "edit": "write write_file edit edit_file",
    "delete": "delete",
    "search": "search_files grep glob",
    "execute": "run_shell_command start_background_command bash execute",
    "fetch": "fetch_web_page webfetch browser_navigate",
    "think": "task",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_HUNK = re.compile(r"^@@ -\d+,\d+ \+(\d+),\d+ @@\n", re.M)
_NO_NEWLINE = "\\ No newline at end of file"


@dataclass
class ShownCall:
    """Each method gives the fields that change."""

    request: ToolCall
    workspace: Path
    is_subagents: bool
    output: str = ""
    """The end of what it has printed so far."""
    _path: str | None = None
    _diff: list[Json] = field(default_factory=list)

    def introduce(self) -> Json:
        kind = _KINDS.get(self.request.name.lower(), "other")
        title = call_subject(self.request, 200) if kind == "execute" else ""
        fields: Json = {
            "title": "Subagent: " * self.is_subagents + (title or call_title(self.request, 200)),
            "name": self.request.name,
            "kind": kind,
            "status": "pending",
        }
        with suppress(ValueError):
            fields["rawInput"] = arguments = parse_arguments(self.request.arguments)
            path = arguments.get("path", arguments.get("file_path"))
            if isinstance(path, str) and kind != "other":
                path = os.path.expanduser(path) if path.partition("/")[0] == "~" else path
                self._path = os.path.normpath(self.workspace / path)
                fields["locations"] = [{"path": self._path}]
        return fields

    def propose(self, proposal: Proposal) -> Json:
        if proposal.format != "diff" or not self._path or not (found := hunks(proposal.detail)):
            return {}
        # Through a link, the file that changes is not the one that the call names.
        path = os.path.realpath(self._path)
        is_new = proposal.detail.startswith("--- /dev/null\n")
        self._diff = [
            {"type": "diff", "path": path, "oldText": None if is_new else old, "newText": new}
            for _, old, new in found
        ]
        return {"content": self._diff, "locations": [{"path": path, "line": found[0][0]}]}

    def in_full(self, proposal: Proposal) -> Json:
        """All that a person needs in order to approve it, with nothing cut."""
        fields = self.introduce() | self.propose(proposal)
        if proposal.format == "command":
            fields["title"] = "Subagent: " * self.is_subagents + printable(proposal.detail)
        language = {"command": "sh", "diff": "diff"}.get(proposal.format, "")
        detail = fenced(proposal.detail or self.request.arguments, language)
        return {"content": [content(text_block(detail))]} | fields

    def progress(self) -> Json:
        return {"content": [*self._diff, *_shown(self.output)]}

    def finish(self, result: ToolResult) -> Json:
        succeeded = result.status == "succeeded"
        shown = self._diff if succeeded and self._diff else _shown(result.text)
        return {
            "status": "completed" if succeeded else "failed",
            "content": [*shown, *(content(image_block(image)) for image in result.images)],
            "rawOutput": {"status": result.status, "summary": result.summary},
        }


def content(block: Json) -> Json:
    return {"type": "content", "content": block}


def _shown(output: str) -> list[Json]:
    return [content(text_block(fenced(clip(output, LONGEST_OUTPUT))))] if output else []


def hunks(diff: str) -> list[tuple[int, str, str]]:
    """Of each hunk in a unified diff: its first line's number, its old text and its new."""
    found = []
    _, *parts = _HUNK.split(diff)
    for start, body in zip(parts[::2], parts[1::2], strict=True):
        lines: list[str] = []
        for line in body.split("\n")[:-1]:
            if line == _NO_NEWLINE and lines:
                lines[-1] = lines[-1].removesuffix("\n")
            else:
                lines.append(line + "\n")
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        found.append((max(1, int(start)), printable(old), printable(new)))
    return found
