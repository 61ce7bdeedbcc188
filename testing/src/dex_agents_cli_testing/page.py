"""Drives the session page: its server, a real Chromium, and journals too long to make by hand."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, contextmanager
from typing import Any

import httpx
from playwright.sync_api import Browser, sync_playwright

from dex_agents_cli_core.messages import Assistant, Text, ToolCall, ToolResult, Usage
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
from dex_agents_cli_core.session.session import draft
from dex_agents_cli_core.tools.browser_launch import installed_chromium
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.waiting import PATIENCE


class RunningServer:
    """Started with the real command. Requests carry the local token unless they name another."""

    def __init__(self, machine: Machine, *flags: str) -> None:
        self.machine = machine
        started = machine.run("server", "start", "--output", "json", *flags).expect().json
        self.url: str = started["url"]
        self.pid: int = started["pid"]
        self.token = (machine.agents_home / "server-token").read_text().strip()

    def request(
        self,
        path: str,
        body: Any = None,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        """A POST if there is a body. An empty token sends none."""
        token = self.token if token is None else token
        sent = ({"Authorization": f"Bearer {token}"} if token else {}) | dict(headers or {})
        with httpx.Client(trust_env=False, verify=False, timeout=PATIENCE) as client:
            method = "GET" if body is None else "POST"
            return client.request(method, self.url + path, json=body, headers=sent)

    def json(self, path: str, body: Any = None, *, token: str | None = None) -> Any:
        response = self.request(path, body, token=token)
        assert response.status_code == 200, response.text
        return response.json()

    def link(self, session_id: str | None = None) -> str:
        query = f"?session={session_id}" if session_id else ""
        return f"{self.url}/{query}#code={self.json('/api/links', {})['code']}"


@contextmanager
def chromium() -> Iterator[Browser | None]:
    """None if none is installed. It can resolve no host but this machine."""
    with sync_playwright() as playwright:
        if (path := installed_chromium(playwright.chromium.executable_path)) is None:
            yield None
            return
        rule = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        with closing(playwright.chromium.launch(executable_path=path, args=[rule])) as browser:
            yield browser


def finished_turns(count: int) -> list[e.Event]:
    """A session of `count` turns, with seven events in each."""
    origin = e.Origin("example", "seeded", "host", "user", "/none.yaml", "/project", "example")
    events: list[e.Event] = [e.SessionStarted(origin)]
    for turn in range(count):
        seq = len(events) + 1
        call = ToolCall(f"c{turn}", "read_file", json.dumps({"path": f"notes/{turn}.md"}))
        answer = Text(f"**Answer {turn}.** It has:\n\n- one `thing`\n- and another")
        events += [
            e.UserMessage(f"Question {turn}?"),
            e.TurnStarted(seq),
            e.Reply(Assistant((call,), Usage(900, 20))),
            e.ToolStarted(f"{seq + 2}.0", "read"),
            e.ToolFinished(f"{seq + 2}.0", ToolResult("a line of the file\n" * 20)),
            e.Reply(Assistant((answer,), Usage(1000, 30))),
            e.TurnEnded("completed"),
        ]
    return events


def seed(machine: Machine, sessions: Mapping[str, Sequence[e.Event]]) -> None:
    """Append to the machine's journal."""

    async def append() -> None:
        async with aclosing(SqliteJournal(machine.agents_home)) as journal:
            for session_id, events in sessions.items():
                await journal.append(session_id, [draft(event) for event in events], 0)

    # Playwright keeps an event loop running in the calling thread.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, append()).result()
