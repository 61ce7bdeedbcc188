import asyncio
import json
import subprocess

import acp
import pytest
from acp import schema

from dex_agents_cli_testing.waiting import PATIENCE


class Editor:
    """The protocol library's client on the installed command, driven from plain test code."""

    def __init__(self, machine, loop, *flags, capabilities=None, env=None):
        self.machine, self._loop = machine, loop
        self.updates, self.permissions, self.forms, self.withdrawn = [], [], [], []
        self.choices = []
        """Answers to requests for permission and forms. With none left, a request waits."""
        self._sent = []
        self.wait(self._start(flags, capabilities or {}, env or {}))

    async def _start(self, flags, capabilities, env):
        self.process = await asyncio.create_subprocess_exec(
            *(self.machine.target.command, "acp", *flags),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={k: v for k, v in (self.machine.env | env).items() if v is not None},
            cwd=self.machine.home,
        )
        self.agent = acp.connect_to_agent(
            self,
            self.process.stdin,
            self.process.stdout,
            use_unstable_protocol=True,
            observers=[self._observe],
        )
        self.about = await self.agent.initialize(
            acp.PROTOCOL_VERSION, schema.ClientCapabilities.model_validate(capabilities)
        )

    def _observe(self, event):
        if event.direction == "incoming" and event.message.get("method") == "session/update":
            self._sent.append(event.message["params"])
            self.updates.append(event.message["params"]["update"])

    async def session_update(self, session_id, update, **_):
        pass

    async def request_permission(self, session_id, tool_call, options, **_):
        self.permissions.append((tool_call, options))
        kind = await self._choose()
        if kind == "cancelled":
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome())
        chosen = next((option.option_id for option in options if option.kind == kind), kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def create_elicitation(self, message, mode, **_):
        self.forms.append((message, mode.requested_schema))
        return await self._choose()

    async def _choose(self):
        try:
            await self._until(lambda: self.choices)
        except asyncio.CancelledError:
            self.withdrawn.append(True)
            raise
        return self.choices.pop(0)

    def wait(self, work):
        return self._loop.run_until_complete(asyncio.wait_for(work, PATIENCE))

    def until(self, condition):
        self.wait(self._until(condition))

    async def _until(self, condition):
        while not condition():
            await asyncio.sleep(0.01)

    def new(self, cwd=None, **more):
        more.setdefault("mcp_servers", [])
        self.opened = self.wait(self.agent.new_session(str(cwd or self.machine.workspace), **more))
        self.session = self.opened.session_id
        return self.session

    def load(self, session, cwd=None):
        self.session, cwd = session, str(cwd or self.machine.workspace)
        self.opened = self.wait(self.agent.load_session(cwd, session, mcp_servers=[]))

    def begin(self, *blocks, session=None):
        blocks = [schema.TextContentBlock(text=b) if isinstance(b, str) else b for b in blocks]
        return self._loop.create_task(self.agent.prompt(session or self.session, blocks))

    def ask(self, *blocks, session=None):
        return self.wait(self.begin(*blocks, session=session)).stop_reason

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def messages(self, speaker="agent_message"):
        texts = {}
        for chunk in self.of(f"{speaker}_chunk"):
            key = chunk["messageId"]
            texts[key] = texts.get(key, "") + chunk["content"].get("text", "")
        return [text.strip() for text in texts.values()]

    @property
    def calls(self):
        """Each tool call with its updates applied."""
        calls = {}
        for update in self.updates:
            if update["sessionUpdate"] == "tool_call":
                calls[update["toolCallId"]] = dict(update)
            elif update["sessionUpdate"] == "tool_call_update":
                calls[update["toolCallId"]].update(update)
        return list(calls.values())

    def shows(self, text):
        return text in json.dumps(self.updates)

    def leave(self):
        self.process.stdin.close()
        return self.wait(self.process.wait())

    def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        self.wait(self.process.wait())
        self.wait(self.agent.close())
        self.process.stdin.close()
        # Strictly: on the wire, the library would repair or skip a malformed part.
        for params in self._sent:
            schema.SessionNotification.model_validate(params)


@pytest.fixture
def new_editor(machine):
    editors = []
    with asyncio.Runner() as runner:

        def start(*flags, **more):
            editors.append(Editor(machine, runner.get_loop(), *flags, **more))
            return editors[-1]

        yield start
        for editor in editors:
            editor.kill()


@pytest.fixture
def editor(new_editor):
    editor = new_editor()
    editor.new()
    return editor
