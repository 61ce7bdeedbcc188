"""One model reply from a Claude Code process that lives as long as its conversation."""

import logging
from collections.abc import Sequence

from dex_agents_claude_sdk_cli.claude_code import ClaudeCode
from dex_agents_claude_sdk_cli.gate import Request
from dex_agents_claude_sdk_cli.history import EncodedHistory
from dex_agents_claude_sdk_cli.tools import TOOLS
from dex_agents_cli_core.harness import (
    Assistant,
    CallContext,
    Emit,
    HttpHarness,
    Message,
    ModelError,
    Proposal,
    StepSettings,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from dex_agents_cli_core.native import Arguments, checked, parse_arguments

Setup = tuple[Sequence[ToolSpec], StepSettings]

log = logging.getLogger(__name__)


class ClaudeHarness(HttpHarness[Setup]):
    reuses_encoding = False

    def __init__(self) -> None:
        self._messages = EncodedHistory()
        self._live: ClaudeCode | None = None
        self._setup: Setup | None = None

    def make_agent(self, tools: Sequence[ToolSpec], settings: StepSettings) -> Setup:
        return tools, settings

    async def reply(self, agent: Setup, history: Sequence[Message], emit: Emit) -> Assistant:
        try:
            live, request = await self._next_request(agent, history)
            return await live.reply_to(request, self._messages(history), emit)
        except BaseException:
            await self.aclose()
            raise

    async def _next_request(
        self, setup: Setup, history: Sequence[Message]
    ) -> tuple[ClaudeCode, Request]:
        if self._live and setup is self._setup and self._live.is_waiting_for(history):
            try:
                return self._live, await self._live.next_request(history)
            except ModelError as error:
                log.warning("Starting Claude Code again: %s", error)
        await self.aclose()
        self._setup, self._live = setup, ClaudeCode(*setup)
        await self._live.start()
        return self._live, await self._live.next_request(history)

    def native_tools(self) -> Sequence[ToolSpec]:
        return [tool.spec for tool in TOOLS.values()]

    async def propose_native(self, call: ToolCall, context: CallContext) -> Proposal:
        return await TOOLS[call.name].propose(_arguments(call), context)

    async def run_native(self, call: ToolCall, context: CallContext) -> ToolResult:
        return await TOOLS[call.name].run(_arguments(call), context)

    async def aclose(self) -> None:
        live, self._live = self._live, None
        if live:
            await live.aclose()


def _arguments(call: ToolCall) -> Arguments:
    return checked(parse_arguments(call.arguments), TOOLS[call.name].spec.parameters)
