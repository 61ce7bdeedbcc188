"""The `acp` subcommand: serve an editor on standard input and output."""

import os
from typing import BinaryIO

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import tell
from dex_agents_cli_core.errors import UsageError

_LEFT_TO_THE_EDITOR = {
    "workspace": "--workspace",
    "prompt": "-p",
    "resume": "--resume",
    "latest": "--continue",
    "session_id": "--session-id",
    "no_persist": "--no-persist",
    "detach": "--detach",
    "fork": "--fork",
    "adopt": "--adopt",
}


async def run(invocation: Invocation) -> int:
    for name, flag in _LEFT_TO_THE_EDITOR.items():
        if getattr(invocation.arguments, name) not in (None, False):
            raise UsageError(f"acp takes no {flag}: the editor chooses the folder and the session.")
    if os.isatty(0):
        tell("This command waits for an editor to speak the Agent Client Protocol. Ctrl-D ends it.")
    source, sink = _take_standard_streams()
    from dex_agents_cli_core.acp.server import serve

    await serve(invocation, source, sink)
    return 0


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """From here on, no library or child can read the editor's messages or print among ours."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return source, sink
