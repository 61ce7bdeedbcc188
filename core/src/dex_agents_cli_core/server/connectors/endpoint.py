"""Serves every operation of every connection as an MCP tool."""

from collections import Counter
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from dex_agents_cli_core.connectors import contract
from dex_agents_cli_core.connectors.connections import (
    DEFAULT_NAME,
    Connection,
    load_connections,
)
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.server.connectors.registry import Registry
from dex_agents_cli_core.server.connectors.running import Offer, Outcome
from dex_agents_cli_core.tasks import in_background


def mcp_endpoint(registry: Registry) -> StreamableHTTPSessionManager:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        tools = [_tool(name, offer) for name, offer in _offers(registry).items()]
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if (offer := _offers(registry).get(params.name)) is None:
            data = {"_meta": {contract.OUTCOME: "rejected"}}
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name}.", data)
        arguments, meta = params.arguments or {}, dict(params.meta or {})
        return _result(await in_background(lambda: offer.run(arguments, meta)))

    server = Server("dex-agents-connectors", on_list_tools=list_tools, on_call_tool=call_tool)
    return StreamableHTTPSessionManager(server, stateless=True, json_response=True)


def _offers(registry: Registry) -> dict[str, Offer]:
    try:
        stored = list(load_connections().values())
    except CommandError as error:
        data = {"_meta": {contract.OUTCOME: "rejected"}}
        raise MCPError(types.INTERNAL_ERROR, str(error), data) from error
    counts = Counter(connection.connector for connection in stored)
    implied = [
        Connection(connector.id, DEFAULT_NAME)
        for connector in registry.connectors.values()
        if not connector.fields and not counts[connector.id]
    ]
    offers = {}
    for connection in (*stored, *implied):
        if connector := registry.connectors.get(connection.connector):
            count = counts[connector.id]
            prefix = f"{connector.id}_{connection.name}_" if count > 1 else connector.id
            for operation in connector.operations:
                name = contract.portable_name(f"{prefix}_{operation.name}")
                offers[name] = Offer(connector, connection, operation, only_if_enabled=not count)
    return offers


def _tool(name: str, offer: Offer) -> types.Tool:
    operation, connection = offer.operation, offer.connection
    meta: dict[str, Any] = {
        contract.CONNECTOR: connection.connector,
        contract.CONNECTION: connection.name,
        contract.OPERATION: operation.id,
        contract.OPERATION_NAME: operation.name,
        contract.EFFECT: operation.effect,
    }
    if offer.only_if_enabled:
        meta[contract.ONLY_IF_ENABLED] = True
    account = f" Account: {connection.account}." if connection.account else ""
    return types.Tool(
        name=name,
        description=operation.description + account,
        input_schema=operation.schema,
        annotations=types.ToolAnnotations(read_only_hint=operation.effect == "read"),
        _meta=meta,
    )


def _result(outcome: Outcome) -> types.CallToolResult:
    meta = {
        contract.OUTCOME: outcome.failure,
        contract.REPLAYED: outcome.replayed,
        contract.TRUNCATED_BYTES: outcome.truncated_bytes,
    }
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=outcome.text)],
        is_error=outcome.failure is not None,
        _meta={key: value for key, value in meta.items() if value},
    )
