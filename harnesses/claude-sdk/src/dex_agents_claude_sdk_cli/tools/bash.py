"""Bash."""

import math
import shutil

from dex_agents_cli_core.harness import CallContext, Proposal, ToolError, ToolResult, ToolSpec
from dex_agents_cli_core.native import (
    DEFAULT_SECONDS,
    MOST_SECONDS,
    Arguments,
    Tool,
    parameter,
    parameters,
    propose_command,
    run_command,
)

_LEAVE_SANDBOX = "dangerouslyDisableSandbox"


class Bash(Tool):
    spec = ToolSpec(
        "Bash",
        "Run a bash command. Every call starts anew in the workspace, so `cd` and variables do "
        "not carry over, and it has no input or terminal. What it leaves running is ended: for a "
        "server, use start_background_command. Of long output you get the start, the end and the "
        "path of a file that holds it.",
        parameters(
            "command",
            command=parameter("string", "The command."),
            timeout=parameter(
                "integer",
                f"In milliseconds. Default {DEFAULT_SECONDS * 1000}.",
                minimum=1,
                maximum=MOST_SECONDS * 1000,
            ),
            description=parameter("string", "What it does, in a few words."),
            run_in_background=parameter("boolean", "Refused: use start_background_command."),
            dangerouslyDisableSandbox=parameter(
                "boolean", "Ask the user to run it outside the sandbox, if that is in the way."
            ),
        ),
        group="shell",
        native=True,
        subject="command",
    )

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        if arguments.get("run_in_background"):
            raise ToolError("It was not run. For the background, call start_background_command.")
        return propose_command(context, arguments["command"], arguments.get(_LEAVE_SANDBOX, False))

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        return await run_command(
            context,
            arguments["command"],
            math.ceil(arguments.get("timeout", DEFAULT_SECONDS * 1000) / 1000),
            # A folder on PATH may be one that the agent can write to.
            shell=shutil.which("bash", path="/bin:/usr/bin:/usr/local/bin") or "/bin/sh",
            leave_argument=_LEAVE_SANDBOX,
        )
