"""The unified diff that a person approves."""

import re

from dex_agents_cli_core.masking import mask

CONTEXT = 3
# difflib's time grows with the square of this, or worse.
MOST_LINES_COMPARED = 500


def unified_diff(shown: str, before: bytes | None, after: bytes | None) -> str:
    old, new = _lines(before), _lines(after)
    out = [
        f"--- {'/dev/null' if before is None else f'a/{shown}'}\n",
        f"+++ {'/dev/null' if after is None else f'b/{shown}'}\n",
    ]
    for hunk in _hunks(_changes(old, new)):
        lead = min(CONTEXT, hunk[0][0])
        trail = min(CONTEXT, len(old) - hunk[-1][1])
        position, old_end = hunk[0][0] - lead, hunk[-1][1] + trail
        new_range = _range(hunk[0][2] - lead, hunk[-1][3] + trail)
        out.append(f"@@ -{_range(position, old_end)} +{new_range} @@\n")
        for old_from, old_to, new_from, new_to in hunk:
            out += [f" {line}" for line in old[position:old_from]]
            out += [f"-{line}" for line in old[old_from:old_to]]
            out += [f"+{line}" for line in new[new_from:new_to]]
            position = old_to
        out += [f" {line}" for line in old[position:old_end]]
    missing = "\n\\ No newline at end of file\n"
    text = "".join(line if line.endswith("\n") else line + missing for line in out)
    # CRs are noise unless they are what changes.
    if (b"\r\n" in (before or b"")) == (b"\r\n" in (after or b"")):
        text = text.replace("\r\n", "\n")
    return mask(text)


def _lines(data: bytes | None) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", (data or b"").decode(errors="backslashreplace"))


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


Change = tuple[int, int, int, int]
"""Old lines from and to, then new lines from and to."""


def _changes(old: list[str], new: list[str]) -> list[Change]:
    from difflib import SequenceMatcher

    shortest, head, tail = min(len(old), len(new)), 0, 0
    while head < shortest and old[head] == new[head]:
        head += 1
    while tail < shortest - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    old_end, new_end = len(old) - tail, len(new) - tail
    if max(old_end, new_end) - head > MOST_LINES_COMPARED:
        return _greedy_changes(old[:old_end], new[:new_end], head)
    codes = SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
    return [(a + head, b + head, c + head, d + head) for tag, a, b, c, d in codes if tag != "equal"]


def _greedy_changes(old: list[str], new: list[str], start: int) -> list[Change]:
    """Linear time: after each difference, pick up again at the nearest line that both have."""
    changes, i, j = [], start, start
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and old[i] == new[j]:
            i, j = i + 1, j + 1
        else:
            old_to, new_to = _next_common(old, new, i, j)
            changes.append((i, old_to, j, new_to))
            i, j = old_to, new_to
    return changes


def _next_common(old: list[str], new: list[str], i: int, j: int) -> tuple[int, int]:
    in_old: dict[str, int] = {}
    in_new: dict[str, int] = {}
    for step in range(max(len(old) - i, len(new) - j)):
        if i + step < len(old):
            in_old.setdefault(old[i + step], i + step)
            if old[i + step] in in_new:
                return i + step, in_new[old[i + step]]
        if j + step < len(new):
            in_new.setdefault(new[j + step], j + step)
            if new[j + step] in in_old:
                return in_old[new[j + step]], j + step
    return len(old), len(new)


def _hunks(changes: list[Change]) -> list[list[Change]]:
    hunks: list[list[Change]] = []
    for change in changes:
        if hunks and change[0] - hunks[-1][-1][1] <= 2 * CONTEXT:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks
