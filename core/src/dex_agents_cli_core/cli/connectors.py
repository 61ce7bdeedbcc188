"""The `connectors` subcommand: the connections, and the tools that a new session would get."""

from contextlib import suppress
from typing import Any

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import print_json, print_text, tell
from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.connectors.bridge import remote_tools
from dex_agents_cli_core.connectors.enabling import unmet_entries
from dex_agents_cli_core.connectors.servers import Servers
from dex_agents_cli_core.connectors.tools import RemoteTool
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.server.client import ask
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.names import is_restricted


async def run(invocation: Invocation) -> int:
    """Exits with 1 if a server could not be listed."""
    config = invocation.config
    async with remote_tools(config, warn=tell, interactive=False) as source:
        servers = source.servers
        if servers.connectors is None:
            servers.expect_connectors()
        for catalog in servers.catalogs:
            await catalog.link.settle(patient=True)
        tools = [_described(tool, config) for tool in await servers.tools(config)]
        connections = await _connections(servers)
        unmet = unmet_entries(config, servers.connectors.tools if servers.connectors else ())
        if invocation.arguments.output == "text":
            _print(connections, unmet, tools, await _page_link(servers))
        else:
            page = servers.page_url
            print_json({"connections": connections, "unmet": unmet, "tools": tools, "page": page})
        return int(any(catalog.link.problem for catalog in servers.catalogs))


def _described(tool: RemoteTool, config: Config) -> dict[str, Any]:
    spec = tool.spec
    asks = spec.effect != "read" or tool.caution or is_restricted(spec, config.approval_always)
    return {"name": spec.name, "effect": spec.effect, "asks": bool(asks), "target": tool.target}


async def _connections(servers: Servers) -> list[dict[str, str]]:
    """Empty if the server has no such list, which an MCP server need not have."""
    local = servers.local_server
    if servers.page_url:
        key = local.key if local and local.mcp_headers else None
        with suppress(OSError):
            answer = await ask(servers.page_url, "/api/v2/connector-connections", key=key)
            return [
                {
                    "name": f"{each.get('connectorId')}/{each.get('connectionName')}",
                    "status": str(each.get("status")).capitalize(),
                    "detail": str(each.get("detail", "")),
                }
                for each in (answer.body or {}).get("connections") or ()
            ]
    return []


async def _page_link(servers: Servers) -> str | None:
    with suppress(CommandError):
        if servers.local_server:
            return await servers.local_server.connectors_link()
    return servers.page_url


def _print(
    connections: list[dict[str, str]],
    unmet: list[str],
    tools: list[dict[str, Any]],
    page: str | None,
) -> None:
    rows = [[each["name"], each["status"], each["detail"]] for each in connections]
    _table(
        "Connections", rows + [[entry, "No tool", "named in connectors.enabled"] for entry in unmet]
    )
    _table("Tools", [[t["name"], "asks" if t["asks"] else "runs", t["target"]] for t in tools])
    if page:
        print_text(f"Manage connections at {page}")


def _table(title: str, rows: list[list[str]]) -> None:
    print_text(f"{title}:" if rows else f"{title}: none")
    rows = [[one_line(cell, 300) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print_text(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())
    print_text("")
