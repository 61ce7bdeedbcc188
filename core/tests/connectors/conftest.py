import asyncio
import json
from contextlib import AsyncExitStack
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from dex_agents_cli_core.config.loading import load_config
from dex_agents_cli_core.connectors.bridge import remote_tools
from dex_agents_cli_core.messages import ToolResult
from dex_agents_cli_core.tools.base import CallContext, ToolError
from dex_agents_cli_testing.fake_mcp import DEX, FakeMcp
from dex_agents_cli_testing.fake_services import GOOGLE_CLIENT, SLACK_TOKEN, FakeServices


@pytest.fixture
def fake():
    with FakeMcp() as fake:
        yield fake


@pytest.fixture(params=["over_http", "over_stdio"])
def entry(request, fake):
    """The fake as an entry of mcp_servers."""
    return getattr(fake, request.param)


class Bridge:
    """The bridge in this process, driven as a turn drives it."""

    def __init__(self, machine, loop):
        self.machine, self.wait = machine, loop.run
        self.warnings, self.reports = [], []
        self.stack = AsyncExitStack()

    def open(self, **settings):
        self.config = load_config(self.machine.configure(settings), "example", "model")
        source = remote_tools(self.config, warn=self.warnings.append, interactive=False)
        self.source = self.wait(self.stack.enter_async_context(source))
        return self.tools()

    def tools(self, config=None):
        return {
            tool.spec.name: tool for tool in self.wait(self.source.tools(config or self.config))
        }

    def context(self, **more):
        return CallContext("session", "1.0", self.config, self.reports.append, **more)

    def propose(self, name, **arguments):
        return self.wait(self.tools()[name].propose(arguments, self.context()))

    def call(self, name, arguments=None, **context):
        tool = self.tools()[name]
        try:
            context.setdefault("guard", self.propose(name, **arguments or {}).guard)
            return self.wait(tool.run(arguments or {}, self.context(**context)))
        except ToolError as error:
            return ToolResult(str(error), error.status)

    def until(self, condition):
        async def poll():
            async with asyncio.timeout(90):
                while not condition():
                    await asyncio.sleep(0.01)

        self.wait(poll())


@pytest.fixture
def bridge(machine, monkeypatch):
    monkeypatch.setenv("HOME", str(machine.home))
    with asyncio.Runner() as loop:
        bridge = Bridge(machine, loop)
        yield bridge
        loop.run(bridge.stack.aclose())


class Bundled:
    """The real server, as its page and an MCP client reach it."""

    def __init__(self, machine, services):
        self.machine, self.services = machine, services
        self.file = machine.agents_home / "connectors" / "connections.json"
        machine.env |= services.environment
        machine.configure(connectors=None)
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{machine.web_port}", timeout=90)

    def link(self):
        return self.machine.run("connectors").expect().stdout.split()[-1]

    def start(self):
        code = parse_qs(urlsplit(self.link()).fragment)["code"][0]
        key = self.http.post("/api/sign-in", json={"code": code}).json()["key"]
        self.http.headers["Authorization"] = f"Bearer {key}"
        return self

    def page(self, action, connector, **form):
        return self.http.post(f"/v1/connectors/api/{action}", json={"connector": connector, **form})

    def add_slack(self, name="default", **form):
        values = {"token": SLACK_TOKEN}
        self.page("authorize", "slack", name=name, values=values, **form).raise_for_status()

    def add_gmail(self):
        url = self.page("authorize", "gmail", values=GOOGLE_CLIENT).json()["signIn"]
        return httpx.get(url, follow_redirects=True)

    def statuses(self):
        rows = self.http.get("/api/v2/connector-connections").json()["connections"]
        return {f"{row['connectorId']}/{row['connectionName']}": row["status"] for row in rows}

    def rpc(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"Accept": "application/json, text/event-stream"}
        return self.http.post("/mcp", json=request, headers=headers).json()

    def call(self, name, key=None, meta=None, **arguments):
        """The text and the `_meta`, with short keys."""
        meta = (meta or {}) | ({DEX + "idempotencyKey": key} if key else {})
        result = self.rpc("tools/call", name=name, arguments=arguments, _meta=meta)["result"]
        short = {k.rpartition("/")[2]: value for k, value in result.get("_meta", {}).items()}
        return result["content"][0]["text"], short

    def read(self, name, **arguments):
        text, meta = self.call(name, **arguments)
        assert not meta, text
        return json.loads(text)


@pytest.fixture
def services():
    with FakeServices() as services:
        yield services


@pytest.fixture
def stopped(machine, services):
    bundled = Bundled(machine, services)
    with bundled.http:
        yield bundled


@pytest.fixture
def bundled(stopped):
    return stopped.start()
