import asyncio
import dataclasses
import os
import uuid

import psutil
import pytest
from msgspec.structs import replace

from dex_agents_cli_core import masking
from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.tools.background import BackgroundJobs, stop_all
from dex_agents_cli_core.tools.base import CallContext
from dex_agents_cli_core.tools.local import local_tools


class Bench:
    """Calls tools as the turn runner does, in a workspace and a home of their own."""

    def __init__(self, root):
        self.root, self.home, self.workspace = root, root / "home", root / "project"
        self.home.mkdir(exist_ok=True)
        self.workspace.mkdir(exist_ok=True)
        self.config = Config(path=root / "agents.yaml", model="m", workspace=self.workspace)
        self.sandboxed = False
        self.reports = []
        self.jobs = BackgroundJobs("session")

    def configure(self, **changes):
        self.config = replace(self.config, **changes)

    def context(self):
        call = uuid.uuid4().hex
        return CallContext(
            "session", call, self.config, self.reports.append, sandboxed=self.sandboxed
        )

    async def tool(self, name):
        tools = [*local_tools(), *await self.jobs.tools(self.config)]
        return next(tool for tool in tools if tool.spec.name == name)

    async def acall(self, name, guard=None, **arguments):
        tool, context = await self.tool(name), self.context()
        guard = guard or (await tool.propose(arguments, context)).guard
        return await tool.run(arguments, dataclasses.replace(context, guard=guard))

    def call(self, name, **arguments):
        return asyncio.run(self.acall(name, **arguments))

    def propose(self, name, **arguments):
        return asyncio.run(asyncio.run(self.tool(name)).propose(arguments, self.context()))

    def sh(self, command, **arguments):
        return self.call("run_shell_command", command=command, **arguments)

    def put(self, name, content):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path.resolve())
    monkeypatch.setenv("HOME", str(bench.home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(masking, "_names", {})
    monkeypatch.setattr(masking, "_variables", set(masking.secret_variables()))
    yield bench
    asyncio.run(bench.jobs.aclose())
    asyncio.run(stop_all("session"))


@pytest.fixture
def key(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-0123456789abcdef")
    masking.protect()
    return os.environ["OPENAI_API_KEY"]


class Sleepers:
    """Commands that sleep for a time that no other test uses, and so can be found again."""

    def __init__(self):
        self.seconds = f"600.{uuid.uuid4().int % 10**12}"
        self.command = f"sleep {self.seconds}"

    def alive(self):
        wanted = ["sleep", self.seconds]
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == wanted]


@pytest.fixture
def sleepers():
    sleepers = Sleepers()
    yield sleepers
    for process in sleepers.alive():
        process.kill()
