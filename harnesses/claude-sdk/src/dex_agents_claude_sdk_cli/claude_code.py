"""One live Claude Code, moved on by one model request at a time."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import cast

from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    EffortLevel,
    ResultMessage,
    StreamEvent,
)

from dex_agents_claude_sdk_cli import tool_server
from dex_agents_claude_sdk_cli.gate import Gate, Request
from dex_agents_claude_sdk_cli.history import Json
from dex_agents_claude_sdk_cli.process import TiedProcess, scratch_folder
from dex_agents_claude_sdk_cli.reply import StreamedReply
from dex_agents_cli_core.harness import (
    Assistant,
    Emit,
    Message,
    ModelError,
    StepSettings,
    Text,
    ToolCall,
    ToolReturn,
    ToolSpec,
    User,
)
from dex_agents_cli_core.native import clip, first_of, parse_arguments

# Claude Code's own copy never reaches the model, and a long one makes it count tokens or give up.
_LONGEST_COPY = 4000


class ClaudeCode:
    def __init__(self, tools: Sequence[ToolSpec], settings: StepSettings) -> None:
        self._settings = settings
        self._names = {tool.name for tool in tools}
        self._tools = tool_server.ToolServer(tools)
        self._gate = Gate()
        self._held = AsyncExitStack()
        self._seen = 0
        """The length of the history at its last request."""
        self._reply: Assistant | None = None
        """Its last reply, if it now waits for what follows that reply."""
        self._call_ids: set[str] = set()

    async def start(self) -> None:
        folder = self._held.enter_context(scratch_folder())
        # An argument would be too short, and other users could read it.
        prompt = folder / "system-prompt"
        prompt.write_bytes(self._settings.system_prompt.encode(errors="replace"))
        options = ClaudeAgentOptions(
            model=self._settings.model,
            effort=cast(EffortLevel | None, self._settings.reasoning_effort),
            system_prompt={"type": "file", "path": str(prompt)},
            tools=[],
            mcp_servers={tool_server.NAME: self._tools.config},
            strict_mcp_config=True,
            allowed_tools=[f"mcp__{tool_server.NAME}"],
            permission_mode="dontAsk",
            setting_sources=[],
            include_partial_messages=True,
            verbatim_prompts=True,
            extra_args={"no-session-persistence": None},
        )
        way_to_gate = await self._gate.open()
        self._held.callback(self._gate.close)
        process = TiedProcess(options, folder, way_to_gate)
        self._client = ClaudeSDKClient(options, process)
        self._held.push_async_callback(self._client.disconnect)
        self._held.push_async_callback(process.close)
        await process.start()
        self._gate.prepare()
        await self._client.connect()

    async def aclose(self) -> None:
        await self._held.aclose()

    def is_waiting_for(self, history: Sequence[Message]) -> bool:
        """Whether the history goes on from its last reply. Otherwise a new process is needed."""
        if not self._reply or self._gate.has_refused or len(history) < self._seen + 2:
            return False
        said = history[self._seen]
        return isinstance(said, Assistant) and len(said.calls) == len(self._reply.calls)

    async def next_request(self, history: Sequence[Message]) -> Request:
        """Hand over the results or the message that it waits for, and catch what it then sends."""
        reply, self._reply = self._reply, None
        news, self._seen = history[self._seen + 1 :], len(history)
        if reply and not reply.calls:
            await self._turn_end()
        expected = self._gate.expect()
        if reply and reply.calls:
            results = (message for message in news if isinstance(message, ToolReturn))
            for call, result in zip(reply.calls, results, strict=False):
                self._tools.answer(call.id, clip(result.text, _LONGEST_COPY), result.is_error)
        else:
            await self._client.query(clip(_latest_request(history), _LONGEST_COPY))

        async def request() -> Request:
            return await expected

        return await first_of(request(), self._fail_at_turn_end())

    async def reply_to(self, request: Request, messages: list[Json], emit: Emit) -> Assistant:
        async def relay() -> StreamedReply:
            await request.relay(messages)
            return await asyncio.Future()

        streamed = await first_of(self._read_reply(emit), relay())
        reply = streamed.finished()
        if self._is_ordinary(reply, streamed.stop_reason):
            self._reply = reply
        return reply

    def _is_ordinary(self, reply: Assistant, stop_reason: str | None) -> bool:
        """After any other reply, Claude Code goes its own way instead of waiting for us."""
        if not reply.calls:
            return stop_reason == "end_turn" and bool(reply.text.strip())
        return stop_reason == "tool_use" and all(map(self._reaches_our_server, reply.calls))

    def _reaches_our_server(self, call: ToolCall) -> bool:
        is_new = bool(call.id) and call.id not in self._call_ids
        self._call_ids.add(call.id)
        try:
            parse_arguments(call.arguments)
        except ValueError:
            return False
        return is_new and call.name in self._names

    async def _read_reply(self, emit: Emit) -> StreamedReply:
        streamed = StreamedReply(emit)
        async for message in self._client.receive_messages():
            if isinstance(message, ResultMessage):
                raise ModelError("transient", message.result or str(ModelError.cut_off()))
            if isinstance(message, StreamEvent):
                streamed.add(message.event)
                if message.event["type"] == "message_stop":
                    break
        return streamed

    async def _turn_end(self) -> str:
        async for message in self._client.receive_messages():
            if isinstance(message, ResultMessage):
                return message.result or "; ".join(message.errors or [message.subtype])
        raise ModelError("transient", "Claude Code has ended")

    async def _fail_at_turn_end(self) -> Request:
        raise ModelError("request", f"Claude Code made no request: {await self._turn_end()}")


def _latest_request(history: Sequence[Message]) -> str:
    asked = next((message for message in reversed(history) if isinstance(message, User)), User(()))
    return "\n".join(part.text for part in asked.content if isinstance(part, Text)) or "(image)"
