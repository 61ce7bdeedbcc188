"""The agent for an editor's folder: what `-w FOLDER` gives, plus the editor's MCP servers."""

import argparse
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
from acp import schema
from msgspec.structs import replace

from dex_agents_cli_core.acp.channel import Json
from dex_agents_cli_core.cli import flags
from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.config.mcp_servers import check_mcp_servers
from dex_agents_cli_core.config.model import McpServer
from dex_agents_cli_core.config.problems import ConfigError, check_schema
from dex_agents_cli_core.connectors.bridge import remote_tools
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.masking import ORDINARY, protect_value
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.text import one_line

_ORDINARY_HEADERS = ("accept", "content-type", "user-agent")


def absolute(field: str, path: str) -> Path:
    if not os.path.isabs(path) or "\0" in path:
        raise UsageError(f"{field}: {one_line(path, 200)!r} is not an absolute path.")
    return Path(os.path.realpath(path))


def with_flags(invocation: Invocation, **changes: object) -> Invocation:
    """It reads the configuration file anew, so an edit needs no restart of the editor."""
    arguments = argparse.Namespace(**vars(invocation.arguments) | changes)
    return Invocation(invocation.spec, arguments, [])


@asynccontextmanager
async def agent_in(
    invocation: Invocation, cwd: str, folders: Sequence[str], servers: Sequence[object]
) -> AsyncIterator[Agent]:
    added = [*invocation.arguments.add_dir, *(_folder("additionalDirectories", f) for f in folders)]
    # With `detach` it starts no remote tools, whose warnings would then go to standard error.
    invocation = with_flags(invocation, workspace=_folder("cwd", cwd), add_dir=added, detach=True)
    config = invocation.config
    theirs = [replace(server, folder=str(config.workspace)) for server in _mcp_servers(servers)]
    named = {server.name: server for server in (*config.mcp_servers, *theirs)}
    invocation.config = replace(config, mcp_servers=tuple(named.values()))
    async with (
        invocation.agent() as agent,
        remote_tools(agent.config, warn=agent.warn, interactive=False) as agent.remote_tools,
    ):
        yield agent


def _folder(field: str, path: str) -> str:
    return str(flags.folder(field, str(absolute(field, path))))


def _mcp_servers(servers: Sequence[object]) -> list[McpServer]:
    """They keep to the configuration file's rules, but their values are taken literally."""
    entries: dict[str, Json] = {}
    for server in servers:
        match server:
            case schema.HttpMcpServer():
                entry: Json = {"url": server.url, "headers": _secrets(server.headers)}
            case schema.McpServerStdio():
                entry = {"command": server.command, "args": server.args}
                entry["env"] = _secrets(server.env)
            case _:
                raise UsageError("An MCP server must use stdio or http. Remove the other kinds.")
        name = _usable_name(server.name)
        if entries.setdefault(name, entry) is not entry:
            raise UsageError(f"Two of the editor's MCP servers are both called {name}. Rename one.")
    if not entries:
        return []
    try:
        check_schema({"mcp_servers": entries}, "config")
        check_mcp_servers({name: entry | {"headers": {}} for name, entry in entries.items()})
    except ConfigError as error:
        raise error.found_in("the editor's MCP servers") from None
    return [msgspec.convert({"name": name} | entry, McpServer) for name, entry in entries.items()]


def _usable_name(name: str) -> str:
    """It becomes the start of its tools' names."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")
    return (name if name[:1].isalpha() else f"mcp-{name}")[:32]


def _secrets(pairs: Sequence[schema.HttpHeader | schema.EnvVariable]) -> dict[str, str]:
    for pair in pairs:
        is_ordinary = ORDINARY.fullmatch(pair.name) or pair.name.lower() in _ORDINARY_HEADERS
        # Masking a folder's name would spoil every path below it.
        if not is_ordinary and not (os.path.isabs(pair.value) and os.path.exists(pair.value)):
            secret = re.sub(r"(?i)^\s*(bearer|basic|token) +", "", pair.value)
            protect_value(re.sub(r"\W", "_", pair.name).upper(), secret)
    return {pair.name: pair.value for pair in pairs}
