"""Deep Agents' own tools, called one at a time over the session's workspace."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import Any

from deepagents import FilesystemMiddleware
from deepagents.backends.utils import validate_path
from langchain.agents.middleware import TodoListMiddleware
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command
from msgspec.structs import replace
from pydantic import ValidationError

from dex_agents_cli_core.harness import (
    CallContext,
    Proposal,
    ToolCall,
    ToolError,
    ToolResult,
    ToolSpec,
)
from dex_agents_cli_core.native import (
    DEFAULT_SECONDS,
    OUTSIDE_SANDBOX,
    Arguments,
    Edit,
    Write,
    parse_arguments,
    propose_command,
    reporting,
)
from dex_agents_deepagents_cli.artifacts import host_path
from dex_agents_deepagents_cli.backend import Running, WorkspaceBackend, running
from dex_agents_deepagents_cli.deleting import propose_deletion

MOST_SECONDS = 3600
_RULES: dict[str, tuple[Any, Any, str | None]] = {
    "ls": ("files", "read", "path"),
    "read_file": ("files", "read", "file_path"),
    "glob": ("files", "read", "path"),
    "grep": ("files", "read", "path"),
    "write_file": ("files", "idempotent_write", "file_path"),
    "edit_file": ("files", "non_idempotent_write", "file_path"),
    "delete": ("files", "idempotent_write", "file_path"),
    "execute": ("shell", "non_idempotent_write", "command"),
    "write_todos": ("agent", "read", None),
}
_SKIPPED = (
    "Here, .git, node_modules and what .gitignore lists are skipped unless `path` names them."
)
# Where Deep Agents' description does not hold for this backend.
_CORRECTIONS = {
    "read_file": "Here, only text and PNG, JPEG, GIF or WebP images can be read.",
    "glob": _SKIPPED,
    "grep": _SKIPPED,
    "execute": "Here, the command is NOT isolated: /bin/sh runs it on the user's own machine, in "
    f"the workspace, with no input or terminal. The default timeout is {DEFAULT_SECONDS} seconds. "
    "What it leaves running is ended, so start servers with start_background_command.",
}
_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]"}


@cache
def _tools() -> dict[str, Any]:
    files: Any = FilesystemMiddleware(backend=WorkspaceBackend(), max_execute_timeout=MOST_SECONDS)
    return {tool.name: tool for tool in (*files.tools, *TodoListMiddleware().tools)}


@cache
def specs() -> tuple[ToolSpec, ...]:
    return tuple(map(_spec, _RULES))


def _spec(name: str) -> ToolSpec:
    declared = convert_to_openai_tool(_tools()[name])["function"]
    description = f"{declared['description']}\n\n{_CORRECTIONS.get(name, '')}".strip()
    if name == "execute":
        declared["parameters"]["properties"]["outside_sandbox"] = OUTSIDE_SANDBOX
    group, effect, subject = _RULES[name]
    return ToolSpec(name, description, declared["parameters"], group, effect, True, subject)


async def propose(call: ToolCall, context: CallContext) -> Proposal:
    with _as_deep_agents_error():
        given = _arguments(call, context)
        path = given.get("file_path") or given.get("path") or "."
        match call.name:
            case "write_file":
                return await Write(path, given["content"]).propose(context)
            case "edit_file":
                edit = Edit(path, given["old_string"], given["new_string"], given["replace_all"])
                return await edit.propose(context)
            case "delete":
                return await propose_deletion(path, context)
            case "execute":
                if not 0 <= (given["timeout"] or 0) <= MOST_SECONDS:
                    raise ToolError(f"timeout must be from 1 to {MOST_SECONDS} seconds.")
                leaving = parse_arguments(call.arguments).get("outside_sandbox") is True
                return propose_command(context, given["command"], leaving)
            case "write_todos":
                lines = (f"{_MARKS[todo['status']]} {todo['content']}" for todo in given["todos"])
                return Proposal("\n".join(lines))
        return Proposal(f"{given['pattern']} in {path}" if "pattern" in given else path)


async def run(call: ToolCall, context: CallContext) -> ToolResult:
    with _as_deep_agents_error():
        given = _arguments(call, context)
        with running(Running(context, given)) as ran:
            runtime = SimpleNamespace(tool_call_id=call.id)
            message = await _tools()[call.name].coroutine(runtime=runtime, **given)
    if isinstance(message, Command):
        done = sum(todo["status"] == "completed" for todo in given["todos"])
        text = message.update["messages"][0].content  # type: ignore[index]
        return ToolResult(text, summary=f"{done} of {len(given['todos'])} done")
    if ran.result.images:
        return ran.result
    if not isinstance(message.content, str):
        raise ToolError("Error: the file has the name of a media file, but is not an image.")
    if message.status == "error":
        raise ToolError(message.content)
    return replace(ran.result, text=f"{message.content}\n{ran.result.text}".removesuffix("\n"))


@contextmanager
def _as_deep_agents_error() -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        raise ToolError(f"Error: {error}", error.status) from error


def _arguments(call: ToolCall, context: CallContext) -> Arguments:
    """Checked against the tool's schema, with its defaults, and with the path made absolute."""
    schema = _tools()[call.name].args_schema
    sent = {k: v for k, v in parse_arguments(call.arguments).items() if v is not None}
    if unknown := sent.keys() - schema.model_fields.keys() - {"outside_sandbox"}:
        known = ", ".join(schema.model_fields)
        raise ToolError(f"Unknown argument {min(unknown)[:80]!r}. The tool takes: {known}.")
    try:
        given = dict(schema.model_validate(sent))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise ToolError(f"The argument {where!r} is not valid: {problem['msg']}.") from error
    for name in given.keys() & {"path", "file_path"}:
        if name == "file_path" and not given[name]:
            raise ToolError("file_path is empty.")
        given[name] = _absolute(given[name] or "", context)
    return given


def _absolute(path: str, context: CallContext) -> str:
    """Deep Agents would resolve a relative path against /, and read a backslash as a slash."""
    if "\\" in path or "\0" in path:
        raise ToolError("A path may hold no backslash or NUL.")
    if path.partition("/")[0] == "~":
        path = os.path.expanduser(path)
    path = os.path.join(context.config.workspace, path)
    try:
        validate_path(path)
    except ValueError as error:
        raise ToolError(f"{error}. Give a path inside the workspace, with no '..'.") from error
    with reporting(path):
        return host_path(context.session_id, path)
