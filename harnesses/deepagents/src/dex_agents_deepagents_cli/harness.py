"""One model reply from a Deep Agent, and one call of its tools."""

from collections.abc import Sequence

from langchain.agents.middleware.todo import WRITE_TODOS_SYSTEM_PROMPT
from langchain_core.exceptions import IncompleteStreamError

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
from dex_agents_deepagents_cli import route, tools
from dex_agents_deepagents_cli.artifacts import start_clean_up
from dex_agents_deepagents_cli.eviction import evicted
from dex_agents_deepagents_cli.graph import Agent, make_graph
from dex_agents_deepagents_cli.messages import for_gemini, to_message
from dex_agents_deepagents_cli.models import request_options
from dex_agents_deepagents_cli.reply import StreamedReply


class DeepAgentsHarness(HttpHarness[Agent]):
    _offered: frozenset[str] = frozenset()
    _settings: StepSettings

    def native_tools(self) -> Sequence[ToolSpec]:
        start_clean_up()
        return tools.specs()

    async def propose_native(self, call: ToolCall, context: CallContext) -> Proposal:
        return await tools.propose(call, context)

    async def run_native(self, call: ToolCall, context: CallContext) -> ToolResult:
        return await tools.run(call, context)

    async def step(
        self,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        emit: Emit,
    ) -> Assistant:
        offered = frozenset(tool.name for tool in tools if tool.native)
        if offered != self._offered:
            self._offered, self._agent = offered, None
        self._settings = settings
        return await super().step(history, tools, settings, emit)

    def make_agent(self, tools: Sequence[ToolSpec], settings: StepSettings) -> Agent:
        prompt = settings.system_prompt
        if "write_todos" in self._offered:
            prompt += f"\n\n{WRITE_TODOS_SYSTEM_PROMPT}"
        return Agent(make_graph(settings.model), prompt, request_options(tools, settings))

    async def reply(self, agent: Agent, history: Sequence[Message], emit: Emit) -> Assistant:
        provider = route(self._settings.model).provider
        messages = [to_message(message, provider) for message in history]
        if "read_file" in self._offered:
            messages = [evicted(message, self._settings.session_id) for message in messages]
        if provider == "google":
            messages = list(map(for_gemini, messages))
        reply = StreamedReply(emit)
        try:
            whole = await agent.respond(messages, reply)
        except IncompleteStreamError:
            raise ModelError.cut_off() from None
        except ValueError as error:
            # A stream with no chunk at all has no exception of its own.
            if "No generations found" in str(error):
                raise ModelError.cut_off() from None
            raise
        return reply.finished(whole, needs_reason=provider in ("openai", "anthropic", "google"))
