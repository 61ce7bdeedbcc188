"""How a message, a command, its output and a diff look."""

import re
from collections.abc import Iterator

from dex_agents_cli_core.chat.lines import (
    ACCENT,
    BAD,
    BOLD,
    DIM,
    GOOD,
    Line,
    cut,
    first_lines,
    fold,
    indent,
    marked,
)
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.describe import call_subject
from dex_agents_cli_core.text import clip, one_line

LONGEST_ECHO = 2000
TAIL_LINES = 5
LONGEST_TAIL_LINE = 1000
OUTPUT_MARK = "\n\n<user-ran>\n$ "
"""Starts each command and its output, after the text of a message."""

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[mK]")
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_UNUSUAL = re.compile(r"[^\t -~]")


class OutputTail:
    """The last lines of a command's output, with a progress bar at its latest state."""

    def __init__(self) -> None:
        self._texts = [""]
        self._count = 1

    def add(self, output: str) -> None:
        texts = (self._texts.pop() + output).split("\n")
        self._count += len(texts) - 1
        kept = (self._texts + texts)[-TAIL_LINES - 1 :]
        self._texts = [text[-LONGEST_TAIL_LINE:] for text in kept]

    def lines(self, width: int) -> list[Line]:
        texts = self._texts if self._texts[-1] else self._texts[:-1]
        shown = [COLOUR_CODE.sub("", t).rstrip("\r").rpartition("\r")[2] for t in texts]
        if earlier := self._count - len(self._texts):
            shown[0] = f"… {earlier + 1:,} earlier lines"
        return [cut([(DIM, f"    {text}")], width) for text in shown]


def message_card(message: e.UserMessage, width: int, most_lines: int = 30) -> list[Line]:
    text, *outputs = message.text.split(OUTPUT_MARK)
    text = f"/compact {text}" if message.compact else text
    line: Line = [(BOLD, clip(text.strip(), LONGEST_ECHO))] if text.strip() else []
    line += [(DIM, f" [{image.name or 'image'}]") for image in message.images]
    line += [(DIM, f" [!{one_line(output.splitlines()[0], 30)}]") for output in outputs if output]
    lines = marked((f"{ACCENT} {BOLD}", "› "), line or [(DIM, "(try again)")], width)
    return first_lines(lines, most_lines)


def call_heading(call: Call, workspace: str) -> Line:
    return [(BOLD, one_line(call.request.name, 80)), ("", f" {_subject(call, workspace)}")]


def short_title(call: Call, workspace: str) -> str:
    """Names a call whose heading is further up."""
    return f"{one_line(call.request.name, 80)} {one_line(_subject(call, workspace), 50)}".rstrip()


def _subject(call: Call, workspace: str) -> str:
    """Some frameworks' tools take only absolute paths. A command is left as it is."""
    subject = call_subject(call.request, 200)
    is_command = call.proposed is not None and call.proposed.command is not None
    return subject if is_command else subject.removeprefix(f"{workspace}/")


def proposal_card(call: Call, workspace: str, width: int) -> list[Line]:
    """All of what the call would do."""
    proposal = call.proposed.proposal if call.proposed else None
    if proposal and proposal.format == "diff":
        return diff_card(proposal.detail, width, _subject(call, workspace))
    lines = []
    detail = (proposal and proposal.detail) or call.request.arguments
    for text in detail.removesuffix("\n").split("\n"):
        # The gutter keeps a command from posing as the chat, and tells a wrap from a new line.
        lines += indent(fold([("", _exact(text))], width - 4), (DIM, "  │ "), (DIM, "  ┆ "))
    return lines


def diff_card(diff: str, width: int, known_name: str = "") -> list[Line]:
    rows = list(_diff_rows(diff, known_name))
    digits = max((len(number) for number, _, _ in rows), default=0)
    lines = []
    for number, style, text in rows:
        gutter = (DIM, f"  {number:>{digits}} ")
        lines += indent(fold([(style, _exact(text))], width - len(gutter[1])), gutter)
    return lines


def _diff_rows(diff: str, known_name: str) -> Iterator[tuple[str, str, str]]:
    """A line number, a style and a text. Only counting tells a removed `-- x` from a header."""
    old = new = old_left = new_left = hunks = 0
    old_name = ""
    for text in diff.removesuffix("\n").split("\n"):
        if text.startswith("-") and old_left:
            yield str(old), BAD, f"- {text[1:]}"
            old, old_left = old + 1, old_left - 1
        elif text.startswith("+") and new_left:
            yield str(new), GOOD, f"+ {text[1:]}"
            new, new_left = new + 1, new_left - 1
        elif text.startswith(" ") and old_left and new_left:
            yield str(new), "", f" {text}"
            old, new, old_left, new_left = old + 1, new + 1, old_left - 1, new_left - 1
        elif hunk := _HUNK.match(text):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            if hunks:
                yield "⋮", DIM, ""
            hunks += 1
        elif text.startswith("--- "):
            old_name, hunks = text[4:], 0
        elif text.startswith("+++ "):
            is_deleted = text[4:] == "/dev/null"
            name = re.sub("^[ab]/", "", old_name if is_deleted else text[4:])
            change = " (deleted)" if is_deleted else " (new)" if old_name == "/dev/null" else ""
            if name != known_name or change:
                yield "", BOLD, name + change
        else:
            yield "", DIM, text


def _exact(text: str) -> str:
    """Spell out even the characters that only look like a space, or like nothing."""

    def spelled(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() else found[0].encode("unicode_escape").decode()

    return _UNUSUAL.sub(spelled, text).expandtabs(4)
