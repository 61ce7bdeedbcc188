"""Writes for programs on standard output, and for people on standard error."""

import re
import shlex
import sys
from contextlib import suppress

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.describe import call_title
from dex_agents_cli_core.text import printable

# JSON leaves these bare, and a terminal would act on them.
_C1_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")


def print_json(value: object) -> None:
    line = _C1_CONTROL.sub(lambda found: b"\\u%04x" % found[1][0], encode_json(value))
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def print_text(text: str) -> None:
    print(printable(text.replace("\r\n", "\n")), flush=True)


def tell(text: str) -> None:
    """Nobody reading the progress is no reason to end the work."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def how_to_unblock(command: str, session_id: str, call: Call) -> str:
    """What a waiting call asks, in full, and the commands that answer it."""
    target = f"{shlex.quote(session_id)} --call {call.ref}"
    if call.question and call.awaits_answer:
        lines = [
            f"The agent asks: {call.question.question}",
            *(f"  {n}. {choice}" for n, choice in enumerate(call.question.choices, 1)),
            f"Answer:  {command} sessions answer {target} TEXT",
        ]
        return "\n".join(lines)
    assert call.proposed is not None
    detail = call.proposed.proposal.detail or call.request.arguments
    lines = [
        f"Waiting for approval: {call_title(call.request)}",
        *([call.proposed.reason] if call.proposed.reason else []),
        *(f"  | {line}" for line in detail.removesuffix("\n").split("\n")),
        f"Approve: {command} sessions approve {target}",
        f"Reject:  {command} sessions reject {target} --reason TEXT",
    ]
    return "\n".join(lines)
