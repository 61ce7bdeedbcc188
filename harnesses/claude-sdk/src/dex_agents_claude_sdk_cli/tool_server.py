"""Offers the step's tools to Claude Code. It runs nothing: a call waits for the core's result."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from claude_agent_sdk import McpSdkServerConfig
from mcp import types
from mcp.server import Server

from dex_agents_cli_core.harness import ToolSpec

NAME = "dex"


class ToolServer:
    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters)
            for tool in tools
        ]
        self._results: dict[str, asyncio.Future[types.CallToolResult]] = defaultdict(asyncio.Future)
        server = Server(NAME, version="1", on_list_tools=self._list, on_call_tool=self._call)
        self.config = McpSdkServerConfig(type="sdk", name=NAME, instance=server)

    def answer(self, call_id: str, text: str, is_error: bool) -> None:
        result = types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)
        if not self._results[call_id].done():
            self._results[call_id].set_result(result)

    async def _list(self, _context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def _call(self, _: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        call_id = dict(params.meta or {})["claudecode/toolUseId"]
        try:
            return await self._results[str(call_id)]
        finally:
            self._results.pop(str(call_id), None)
