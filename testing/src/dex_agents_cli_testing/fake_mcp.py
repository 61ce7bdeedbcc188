"""An MCP server whose tools are a test's own functions, over HTTP or stdio.

It writes JSON-RPC by hand, so that it can also do what no library would.
"""

import json
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dex_agents_cli_testing.loopback import Exchange, LoopbackServer

Json = dict[str, Any]
CONNECTORS, DEX = "io.superdurable.connectors/", "io.superdurable.dex/"


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = None) -> None:
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


class Die(Exception):
    """Over HTTP the connection drops. Over stdio the process exits."""


@dataclass
class McpCall:
    name: str
    arguments: Json
    meta: Json
    _exchange: Exchange

    def notify(self, method: str, **params: Any) -> None:
        _event(self._exchange, {"jsonrpc": "2.0", "method": method, "params": params})

    def progress(self, message: str) -> None:
        token = self.meta["progressToken"]
        self.notify("notifications/progress", progressToken=token, progress=1, message=message)

    def print_error(self, text: str, times: int = 1) -> None:
        """On the stdio process's standard error."""
        _event(self._exchange, {"stderr": text, "times": times})


Handler = Callable[[McpCall], str | Json]
"""Returns text, or a whole result."""


class FakeMcp(LoopbackServer):
    def __init__(self, *, sessions: bool = False, page_size: int = 1000) -> None:
        super().__init__()
        self.url = f"{self.origin}/mcp"
        self.tools: dict[str, tuple[Json, Handler]] = {}
        self.calls: list[McpCall] = []
        self.methods: list[str] = []
        self.headers: list[dict[str, str]] = []
        self.starts: list[Json] = []
        """The `pid`, `environment` and `folder` of each stdio process."""
        self.intercept: Callable[[Exchange], None] | None = None
        """Answers every request, in place of the server."""
        self.sessions: set[str] | None = set() if sessions else None
        self._page_size = page_size

    @property
    def over_http(self) -> Json:
        """An entry for mcp_servers."""
        return {"url": self.url}

    @property
    def over_stdio(self) -> Json:
        relay = Path(__file__).with_name("fake_mcp_stdio.py")
        return {"command": sys.executable, "args": ["-I", "-S", str(relay), str(self.port)]}

    def tool(self, name: str, does: Handler | str = "done", **listed: Any) -> None:
        listed = {"name": name, "inputSchema": {"type": "object"}} | listed
        self.tools[name] = (listed, (lambda _: does) if isinstance(does, str) else does)

    def connector_tool(
        self, name: str, identity: str, effect: str, does: Handler | str = "done", **dex: Any
    ) -> None:
        """`identity` is CONNECTOR/CONNECTION/OPERATION."""
        keys = (CONNECTORS + key for key in ("connector", "connection", "operation"))
        meta = dict(zip(keys, identity.split("/"), strict=True))
        meta |= {DEX + key: value for key, value in {"effect": effect, **dex}.items()}
        self.tool(name, does, _meta=meta)

    def handle(self, exchange: Exchange) -> None:
        self.headers.append({name.lower(): value for name, value in exchange.headers.items()})
        if exchange.route == "/started":
            self.starts.append(exchange.fields)
            return exchange.answer({})
        if self.intercept:
            return self.intercept(exchange)
        if exchange.command != "POST":
            return exchange.answer({}, 405)
        request, headers = exchange.fields, {"Content-Type": "text/event-stream"}
        if self.sessions is not None:
            if request.get("method") == "initialize":
                headers["Mcp-Session-Id"] = uuid.uuid4().hex
                self.sessions.add(headers["Mcp-Session-Id"])
            elif exchange.headers.get("mcp-session-id") not in self.sessions:
                return exchange.answer({}, 404)
        self.methods.append(request.get("method", ""))
        if "id" not in request:
            return exchange.begin(202, {"Content-Length": "0"})
        exchange.begin(200, headers)
        try:
            answer = {
                "result": self._result(request["method"], request.get("params", {}), exchange)
            }
        except RpcError as error:
            answer = {"error": error.error}
        except Die:
            return _event(exchange, {"exit": 1}) if exchange.route == "/stdio" else None
        return _event(exchange, {"jsonrpc": "2.0", "id": request["id"], **answer})

    def _result(self, method: str, params: Json, exchange: Exchange) -> Json:
        if method == "initialize":
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "fake", "version": "1"},
            }
        if method == "tools/list":
            start = int(params.get("cursor") or 0)
            end = start + self._page_size
            page = {"tools": [listed for listed, _ in list(self.tools.values())[start:end]]}
            return page | ({"nextCursor": str(end)} if end < len(self.tools) else {})
        if method != "tools/call":
            raise RpcError(-32601, "Method not found")
        name, meta = params["name"], params.get("_meta", {})
        if name not in self.tools:
            raise RpcError(-32602, f"Unknown tool {name}")
        self.calls.append(call := McpCall(name, params.get("arguments", {}), meta, exchange))
        result = self.tools[name][1](call)
        return text_result(result) if isinstance(result, str) else result


def text_result(text: str, **more: Any) -> Json:
    return {"content": [{"type": "text", "text": text}], **more}


def _event(exchange: Exchange, message: Json) -> None:
    exchange.wfile.write(f"data: {json.dumps(message)}\n\n".encode())
