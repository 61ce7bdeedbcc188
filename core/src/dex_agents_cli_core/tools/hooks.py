"""The user's own commands, run around tool calls and at the end of a turn."""

import json
from collections.abc import AsyncIterator
from typing import Any

from dex_agents_cli_core.config.model import Config, Hook
from dex_agents_cli_core.masking import mask, tool_environment
from dex_agents_cli_core.messages import ToolResult, ToolSpec
from dex_agents_cli_core.processes import run_process
from dex_agents_cli_core.tools.base import Arguments
from dex_agents_cli_core.tools.names import is_restricted
from dex_agents_cli_core.tools.output import Capture
from dex_agents_cli_core.tools.shell import describe_exit


async def before_tool(
    config: Config, session_id: str, tool: ToolSpec, arguments: Arguments
) -> str | None:
    """The reason, if a hook blocks the call. A hook that cannot give a verdict blocks it too."""
    event = {"tool": tool.name, "arguments": arguments}
    async for failed, said in _run_hooks("before_tool", config, session_id, event, tool):
        if failed:
            return said
    return None


async def after_tool(
    config: Config, session_id: str, tool: ToolSpec, arguments: Arguments, result: ToolResult
) -> str | None:
    """What the hooks have to tell the model."""
    event = {
        "tool": tool.name,
        "arguments": arguments,
        "status": result.status,
        "text": result.text,
    }
    notes = [
        said async for _, said in _run_hooks("after_tool", config, session_id, event, tool) if said
    ]
    return "\n".join(notes) or None


async def turn_end(config: Config, session_id: str, status: str, text: str) -> str | None:
    """The hooks' failures, for the user."""
    runs = _run_hooks("turn_end", config, session_id, {"status": status, "text": text})
    return "\n".join([said async for failed, said in runs if failed]) or None


async def _run_hooks(
    moment: str,
    config: Config,
    session_id: str,
    details: dict[str, Any],
    tool: ToolSpec | None = None,
) -> AsyncIterator[tuple[bool, str]]:
    for hook in config.hooks:
        is_for_it = not tool or hook.tools is None or is_restricted(tool, hook.tools)
        if hook.on == moment and is_for_it:
            event = {"event": moment, "sessionId": session_id, "workspace": str(config.workspace)}
            yield await _run_hook(hook, config, json.dumps(_masked(event | details)) + "\n")


def _masked(value: object) -> object:
    """Before encoding, which would escape some secrets beyond recognition."""
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return mask(value) if isinstance(value, str) else value


async def _run_hook(hook: Hook, config: Config, event: str) -> tuple[bool, str]:
    """Whether it failed, and what to say."""
    stdout, stderr = Capture(), Capture()
    try:
        outcome = await run_process(
            ["/bin/sh", "-c", "--", hook.command],
            cwd=config.workspace,
            env=tool_environment(),
            stdin=event.encode(),
            on_stdout=stdout.feed,
            on_stderr=stderr.feed,
            timeout=hook.timeout_seconds,
        )
    except (OSError, ValueError) as error:
        return True, f"The {hook.on} hook could not start: {error}"
    printed, complained = stdout.finish().strip(), stderr.finish().strip()
    if not outcome.timed_out and outcome.code == 0:
        return False, printed
    how = (
        f"timed out at {hook.timeout_seconds} s"
        if outcome.timed_out
        else describe_exit(outcome.code)
    )
    said = "\n".join(filter(None, (printed, complained))) or "It printed nothing."
    return True, f"{hook.on} hook ({how}): {said}"
