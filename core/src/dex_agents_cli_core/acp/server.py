"""The agent's side of the protocol: a method for each request, and the sessions that are open."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import acp
from acp import RequestError
from acp.agent.router import build_agent_router
from acp.connection import Connection
from acp.schema import ClientCapabilities
from msgspec.structs import replace
from pydantic import ValidationError

from dex_agents_cli_core.acp.channel import PATIENCE_SECONDS, Channel, Json, response_sent
from dex_agents_cli_core.acp.editor import Editor
from dex_agents_cli_core.acp.thread import Thread
from dex_agents_cli_core.acp.workspaces import absolute, agent_in, with_flags
from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.diagnostics import log_file
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.session.environment import environment_of
from dex_agents_cli_core.session.journal.base import UnknownSession
from dex_agents_cli_core.tasks import cancel, first_of
from dex_agents_cli_core.text import one_line, printable

PAGE_SIZE = 100
NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32002, -32602, -32603
CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "additionalDirectories": {}},
}

log = logging.getLogger(__name__)


class _Open(NamedTuple):
    thread: Thread
    task: asyncio.Task[None]


async def serve(invocation: Invocation, source: BinaryIO, sink: BinaryIO) -> None:
    """Until either stream ends. Open turns stay open, as after any crash."""
    channel = Channel(source, sink)
    server = Server(invocation, channel)
    writing = asyncio.create_task(channel.write_forever())

    async def output_closed() -> None:
        await asyncio.shield(writing)

    try:
        await first_of(server.connection.main_loop(), output_closed())
    finally:
        await cancel(server.tasks)
        await server.connection.close()
        await first_of(channel.flush(), output_closed())


class Server:
    """The library's router checks each request, and calls the method that has its name."""

    def __init__(self, invocation: Invocation, channel: Channel) -> None:
        self._invocation, self._channel = invocation, channel
        self._route = build_agent_router(cast(acp.Agent, self))
        self.connection = Connection(self._handle, channel, listening=False)
        self.tasks: set[asyncio.Task[None]] = set()
        self._capabilities = ClientCapabilities()
        self._open: dict[str, _Open] = {}
        self._reopening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def initialize(self, client_capabilities: ClientCapabilities | None, **_: Any) -> Json:
        self._capabilities = client_capabilities or ClientCapabilities()
        name = f"dex-agents-{self._invocation.spec.name}"
        return {
            "protocolVersion": acp.PROTOCOL_VERSION,
            "agentCapabilities": CAPABILITIES,
            "agentInfo": {"name": name, "version": version("dex-agents-cli-core")},
            "authMethods": [],
        }

    async def new_session(self, **request: Any) -> Json:
        thread = await self._start(None, request, replay=False)
        return {"sessionId": thread.session.id} | thread.settings

    async def load_session(self, session_id: str, **request: Any) -> Json:
        return await self._reopen(session_id, request, replay=True)

    async def resume_session(self, session_id: str, **request: Any) -> Json:
        return await self._reopen(session_id, request, replay=False)

    async def list_sessions(self, cwd: str | None, cursor: str | None, **request: Any) -> Json:
        """Those that this command, with this configuration file, can load."""
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
            raise UsageError("That cursor did not come from this agent.")
        invocation = with_flags(self._invocation)

        def environment(workspace: Path) -> str:
            config = replace(invocation.config, workspace=workspace)
            return environment_of(invocation.spec.name, config)

        async with aclosing(await invocation.open_journal()) as journal:
            found = await journal.summaries(environment(absolute("cwd", cwd)) if cwd else None)
        ours = {name: environment(Path(name)) for name in {summary.workspace for summary in found}}
        found = [s for s in found if s.environment == ours[s.workspace]]
        if request["archived"] == "only":
            found = []
        start = int(cursor or 0)
        sessions = [
            {
                "sessionId": summary.id,
                "cwd": cwd or summary.workspace,
                "title": printable(summary.title) or None,
                "updatedAt": datetime.fromtimestamp(summary.updated, UTC).isoformat(),
            }
            for summary in found[start : start + PAGE_SIZE]
        ]
        more = {"nextCursor": str(start + PAGE_SIZE)} if len(found) > start + PAGE_SIZE else {}
        return {"sessions": sessions} | more

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> Json:
        return {"stopReason": await self._find(session_id).thread.prompt(prompt)}

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self._open:
            await self._open[session_id].thread.cancel()

    async def close_session(self, session_id: str, **_: Any) -> Json:
        thread, task = self._find(session_id)
        # A turn that another command runs is not this editor's to end by closing a tab.
        if thread.session.ownership:
            with suppress(TimeoutError):
                await asyncio.wait_for(thread.cancel(), PATIENCE_SECONDS)
        self._open.pop(session_id, None)
        await cancel([task])
        return {}

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> Json:
        await self._find(session_id).thread.set_option("mode", mode_id)
        return {}

    async def set_config_option(
        self, session_id: str, config_id: str, value: object, **_: Any
    ) -> Json:
        thread = self._find(session_id).thread
        await thread.set_option(config_id, value)
        return {"configOptions": thread.settings["configOptions"]}

    async def _reopen(self, session_id: str, request: Json, *, replay: bool) -> Json:
        async with self._reopening[session_id]:
            if found := self._open.get(session_id):
                thread = found.thread
                if absolute("cwd", request["cwd"]) != thread.agent.config.workspace:
                    raise UsageError(f"Session {session_id} works in another folder.")
                # Opening it anew would cut off a command that runs, or lose an unsaved session.
                is_in_use = not (thread.session.state.is_idle and thread.session.is_stored)
                if is_in_use and not thread.failure:
                    await thread.catch_up(replay=replay)
                    return thread.settings
                await cancel([self._open.pop(session_id).task])
            return (await self._start(session_id, request, replay=replay)).settings

    async def _start(self, session_id: str | None, request: Json, *, replay: bool) -> Thread:
        """A session lives in a task of its own, which opens and closes all that it holds."""
        ready: asyncio.Future[Thread] = asyncio.get_running_loop().create_future()
        folders, servers = request["additional_directories"] or (), request["mcp_servers"] or ()

        async def live() -> None:
            async with agent_in(self._invocation, request["cwd"], folders, servers) as agent:
                session = await agent.resume(session_id) if session_id else agent.new_session()
                editor = Editor(self._channel, self.connection, self._capabilities, session.id)
                thread = Thread(agent, session, editor)
                for option in request["config_options"] or ():
                    await thread.set_option(option.config_id, option.value)
                await thread.catch_up(replay=replay)
                ready.set_result(thread)
                # An editor drops updates and requests for a session that it has not yet opened.
                await response_sent.get().wait()
                await thread.run()

        def ended(task: asyncio.Task[None]) -> None:
            self.tasks.discard(task)
            if error := None if task.cancelled() else task.exception():
                if not ready.done():
                    ready.set_exception(error)
                else:
                    log.error("A session ended", exc_info=error)

        self.tasks.add(task := asyncio.create_task(live()))
        task.add_done_callback(ended)
        try:
            thread = await ready
        except asyncio.CancelledError:
            task.cancel()
            raise
        self._open[thread.session.id] = _Open(thread, task)
        return thread

    def _find(self, session_id: str) -> _Open:
        if session_id not in self._open:
            name = one_line(session_id, 200)
            raise RequestError(NOT_FOUND, f"Session {name} is not open. Load it first.")
        return self._open[session_id]

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        try:
            return await self._route(method, params, is_notification)
        except (RequestError, ValidationError):
            raise
        except UnknownSession as error:
            code, cause = NOT_FOUND, str(error)
        except CommandError as error:
            code = INVALID_PARAMS if isinstance(error, UsageError) else INTERNAL_ERROR
            cause = str(error)
        except Exception as error:
            log.exception("%s failed", method)
            details = log_file(self._invocation.spec.name)
            code, cause = INTERNAL_ERROR, f"{type(error).__name__}: {error}. Details: {details}"
        raise RequestError(code, printable(mask(cause)))
