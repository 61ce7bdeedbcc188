"""A command's outcome in the form that Deep Agents' local shell gives it."""

from functools import partial
from pathlib import Path
from textwrap import indent

from deepagents.backends.protocol import ExecuteResponse

from dex_agents_cli_core.harness import CallContext, ToolResult
from dex_agents_cli_core.native import (
    DEFAULT_SECONDS,
    SANDBOX_NOTE,
    capture_command,
    counted,
    describe_exit,
)
from dex_agents_deepagents_cli.artifacts import LARGE_RESULTS, artifact_folder

_TIMED_OUT = 124


async def execute(
    context: CallContext, command: str, timeout: int | None
) -> tuple[ExecuteResponse, ToolResult]:
    seconds = timeout or DEFAULT_SECONDS
    outcome, streams = await capture_command(
        context, command, seconds, partial(_spill_path, context)
    )
    parts = [streams["stdout"], indent(streams["stderr"], "[stderr] ")]
    code, summary = outcome.code, describe_exit(outcome.code)
    if outcome.timed_out:
        code, summary = _TIMED_OUT, "timed out"
        parts.append(f"Timed out after {counted(seconds, 'second')}, and was ended.")
    output = "\n".join(part.removesuffix("\n") for part in parts if part) or "<no output>"
    note = SANDBOX_NOTE.format(argument="outside_sandbox") if code and context.sandboxed else ""
    result = ToolResult(note, "failed" if code else "succeeded", summary=summary)
    return ExecuteResponse(output, code), result


def _spill_path(context: CallContext, stream: str) -> Path:
    folder = artifact_folder(context.session_id, LARGE_RESULTS)
    return folder / f"{context.idempotency_key[:12]}-{stream}.txt"
