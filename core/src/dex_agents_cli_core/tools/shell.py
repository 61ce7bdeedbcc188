"""Shell commands that run to their end."""

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from dex_agents_cli_core.masking import count_masks, tool_environment
from dex_agents_cli_core.messages import ToolResult, ToolSpec
from dex_agents_cli_core.paths import private_folder
from dex_agents_cli_core.processes import Exit, run_process
from dex_agents_cli_core.tools.arguments import checked, counted, parameter, parameters
from dex_agents_cli_core.tools.base import Arguments, CallContext, Proposal, Tool, ToolError
from dex_agents_cli_core.tools.output import Capture, LiveOutput
from dex_agents_cli_core.tools.workspace import reporting

DEFAULT_SECONDS = 120
MOST_SECONDS = 600
# Linux takes at most 128 KiB in one argument.
LONGEST_COMMAND = 120_000
COMMAND = parameter("string", "Run by /bin/sh -c in the workspace.")
OUTSIDE_SANDBOX = parameter(
    "boolean",
    "Ask the user to run it outside the sandbox. Only for when the sandbox is in the way.",
)
SANDBOX_NOTE = (
    "This ran in the sandbox: no network or Unix sockets, no credentials, and writes only to the "
    "workspace and $TMPDIR, apart from git's hooks and configuration. If that is why it failed, "
    "call again with {argument}: true, which asks the user."
)


def propose_command(context: CallContext, command: str, outside_sandbox: bool = False) -> Proposal:
    with reporting("The command"):
        size = len(command.encode())
    if not command.strip() or "\0" in command:
        raise ToolError("The command is empty or holds a NUL character.")
    if size > LONGEST_COMMAND:
        raise ToolError(f"The command is over {LONGEST_COMMAND:,} bytes. Write a script to a file.")
    if count_masks(command):
        raise ToolError("The command holds a [masked:...] placeholder, which is not the secret.")
    leaving = outside_sandbox and context.sandboxed
    return Proposal(
        command, "command", caution="It would run outside the sandbox." if leaving else None
    )


def command_line(
    context: CallContext, command: str, shell: str = "/bin/sh"
) -> AbstractContextManager[list[str]]:
    """The argv for a command, inside the sandbox if the context says so."""
    argv = [shell, "-c", "--", command]
    if not context.sandboxed:
        return nullcontext(argv)
    from dex_agents_cli_core.tools.sandbox import sandboxed

    return sandboxed(argv, context.config, context.session_id)


async def capture_command(
    context: CallContext,
    command: str,
    timeout_seconds: float,
    spill_path: Callable[[str], Path],
    shell: str = "/bin/sh",
) -> tuple[Exit, dict[str, str]]:
    """How it ended, and its bounded stdout and stderr. `spill_path` gets the stream's name."""
    live = LiveOutput(context.report)
    captures = {name: Capture(partial(spill_path, name), live.add) for name in ("stdout", "stderr")}
    try:
        with (
            reporting("The command could not start"),
            command_line(context, command, shell) as argv,
        ):
            outcome = await run_process(
                argv,
                cwd=context.config.workspace,
                env=tool_environment(),
                on_stdout=captures["stdout"].feed,
                on_stderr=captures["stderr"].feed,
                timeout=timeout_seconds,
            )
    finally:
        streams = {name: capture.finish() for name, capture in captures.items()}
        live.flush()
    return outcome, streams


async def run_command(
    context: CallContext,
    command: str,
    timeout_seconds: float = DEFAULT_SECONDS,
    *,
    shell: str = "/bin/sh",
    leave_argument: str = "outside_sandbox",
) -> ToolResult:
    """`leave_argument` is what the calling tool names its way out of the sandbox."""
    spill_path = partial(_spill_path, context)
    outcome, streams = await capture_command(context, command, timeout_seconds, spill_path, shell)
    if outcome.timed_out:
        summary = "timed out"
        lines = [f"Timed out after {counted(round(timeout_seconds), 'second')}, and was ended."]
    else:
        summary = describe_exit(outcome.code)
        lines = [f"Exit code: {outcome.code}" if outcome.code >= 0 else f"It was {summary}."]
    lines += [f"{name}:\n{text.removesuffix(chr(10))}" for name, text in streams.items() if text]
    failed = outcome.timed_out or outcome.code != 0
    if failed and context.sandboxed:
        lines.append(SANDBOX_NOTE.format(argument=leave_argument))
    return ToolResult("\n".join(lines), "failed" if failed else "succeeded", summary=summary)


def describe_exit(code: int) -> str:
    return f"exit {code}" if code >= 0 else f"ended by signal {-code} ({signal.strsignal(-code)})"


def _spill_path(context: CallContext, stream: str) -> Path:
    folder = private_folder("sessions", context.session_id, "output")
    return folder / f"{context.idempotency_key[:12]}-{stream}.txt"


class RunShellCommand(Tool):
    spec = ToolSpec(
        "run_shell_command",
        "Run a command and return its exit code, stdout and stderr. Each call is a new shell with "
        "no input and no terminal. Whatever it leaves running is ended when it exits, so start "
        "servers with start_background_command. Long output is cut to its start and end, and "
        "saved to a file.",
        parameters(
            "command",
            command=COMMAND,
            timeout_seconds=parameter(
                "integer", f"Default {DEFAULT_SECONDS}.", minimum=1, maximum=MOST_SECONDS
            ),
            outside_sandbox=OUTSIDE_SANDBOX,
        ),
        group="shell",
        subject="command",
    )

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        given = checked(arguments, self.spec.parameters)
        return propose_command(context, given["command"], given.get("outside_sandbox", False))

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        given = checked(arguments, self.spec.parameters)
        seconds = given.get("timeout_seconds", DEFAULT_SECONDS)
        return await run_command(context, given["command"], seconds)
