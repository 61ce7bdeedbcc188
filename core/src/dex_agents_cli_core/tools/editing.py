"""Works out a file's new bytes, leaving alone all that the change does not name."""

import re
from codecs import BOM_UTF8

from dex_agents_cli_core.masking import count_masks
from dex_agents_cli_core.tools.base import ToolError

LARGEST_FILE = 4 * 2**20


def require_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise ToolError(f"Only files of up to {LARGEST_FILE >> 20} MiB can be written or changed.")


def rewritten(before: bytes | None, content: str) -> bytes:
    """New content for a file, with the byte order mark and line ends that it had throughout."""
    after = content.encode()
    require_size(len(after))
    if not before:
        return after
    if b"\r" not in after and before.count(b"\r\n") == before.count(b"\n") > 0:
        after = after.replace(b"\n", b"\r\n")
    if before.startswith(BOM_UTF8) and not after.startswith(BOM_UTF8):
        after = BOM_UTF8 + after
    return after


def replaced(before: bytes, old_text: str, new_text: str, replace_all: bool) -> tuple[bytes, int]:
    """The edited bytes and the number of replacements. LF and CRLF match each other."""
    if not old_text:
        raise ToolError("The text to replace is empty.")
    if old_text == new_text:
        raise ToolError("The old and the new text are the same.")
    old, new = old_text.encode(), new_text.encode()
    spans = _occurrences(before, old)
    if not spans:
        raise ToolError(_why_absent(before, old_text))
    if not replace_all and (len(spans) > 1 or _overlaps_itself(before, old)):
        raise ToolError(
            f"The text to replace occurs {max(len(spans), 2)} times. Include more of the lines "
            "around it, so that it occurs once, or replace all."
        )
    require_size(len(before) + len(spans) * (len(new) - len(old)))
    # A model that writes CR itself, in the file's own spelling of the old text, means it.
    literal = b"\r\n" in old + new and all(before[start:end] == old for start, end in spans)
    old_lines, new_lines = _lf(old).split(b"\n"), _lf(new).split(b"\n")
    pieces, position, line_end, ending = [], 0, -1, b"\n"
    for start, end in spans:
        if start > line_end:
            line_end, ending = _line_end_near(before, start)
        fitted = new if literal else _fit(before[start:end], old_lines, new_lines, ending)
        pieces += [before[position:start], fitted]
        position = end
    return b"".join([*pieces, before[position:]]), len(spans)


def _lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _occurrences(data: bytes, old: bytes) -> list[tuple[int, int]]:
    """Found in the LF form of both, which takes linear time, then mapped back."""
    plain, wanted = _lf(data), _lf(old)
    dropped = (found.start() - n for n, found in enumerate(re.finditer(b"\r\n", data)))
    upcoming, shift = next(dropped, None), 0

    def original(position: int) -> int:
        nonlocal upcoming, shift
        while upcoming is not None and upcoming < position:
            upcoming, shift = next(dropped, None), shift + 1
        return position + shift

    spans, start = [], plain.find(wanted)
    while start != -1:
        spans.append((original(start), original(start + len(wanted))))
        start = plain.find(wanted, start + len(wanted))
    return spans


def _overlaps_itself(data: bytes, old: bytes) -> bool:
    plain, wanted = _lf(data), _lf(old)
    return plain.find(wanted, plain.find(wanted) + 1) != -1


def _line_end_near(data: bytes, position: int) -> tuple[int, bytes]:
    following = data.find(b"\n", position)
    newline = following if following != -1 else data.rfind(b"\n")
    ending = b"\r\n" if newline > 0 and data[newline - 1 : newline] == b"\r" else b"\n"
    return following if following != -1 else len(data), ending


def _fit(matched: bytes, old: list[bytes], new: list[bytes], ending: bytes) -> bytes:
    """Join the new lines with the replaced lines' own ends, which a mixed file needs."""
    own = re.findall(rb"\r?\n", matched)
    shared, kept_last = min(len(own), len(new) - 1), 0
    while kept_last < shared and old[-1 - kept_last] == new[-1 - kept_last]:
        kept_last += 1
    added = [ending] * (len(new) - 1 - shared)
    ends = [*own[: shared - kept_last], *added, *own[len(own) - kept_last :], b""]
    return b"".join(line + end for line, end in zip(new, ends, strict=True))


def _why_absent(before: bytes, old_text: str) -> str:
    plain, old = _lf(before), _lf(old_text.encode())
    if old.endswith(b"\n") and old != b"\n" and plain.endswith(old[:-1]):
        return (
            "The text to replace ends with a newline, but the file has no final newline. "
            "Leave that newline out."
        )
    if count_masks(old_text):
        return "The text to replace holds the mask of a secret. Edit around the secret."
    if "\ufffd" in old_text:
        return "The text to replace holds U+FFFD, shown for a byte that is not UTF-8. Avoid it."
    if old.split() and b" ".join(old.split()) in b" ".join(plain.split()):
        return "The text to replace is in the file only with other spaces, tabs or line breaks."
    return "The text to replace is not in the file. Read the file again and copy the text exactly."
