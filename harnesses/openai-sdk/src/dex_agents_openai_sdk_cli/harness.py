"""One model reply from an Agents SDK `Agent`, stopped before it looks at the reply's calls."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import httpx2
from agents import (
    Agent,
    FunctionTool,
    ModelBehaviorError,
    ModelSettings,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
)
from openai import AsyncOpenAI
from openai.types.shared import Reasoning

from dex_agents_cli_core.harness import (
    Assistant,
    Emit,
    HttpHarness,
    Message,
    ResponsesReply,
    StepSettings,
    ToolSpec,
    provider_client,
    responses_include,
    responses_input,
)
from dex_agents_openai_sdk_cli import route


class _Replied(Exception):
    pass


class _OneReplyModel(OpenAIResponsesModel):
    """Ends the run with the reply. The SDK would answer unknown tools and repeated ids itself."""

    reply: ResponsesReply

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        # The SDK takes a reply that reached the output limit for misbehaviour.
        with suppress(ModelBehaviorError):
            async for event in super().stream_response(*args, **kwargs):
                self.reply.add(event)
                if event.type == "response.created":
                    yield event
        raise _Replied


class AgentsSdkHarness(HttpHarness[Agent[None]]):
    def make_agent(self, tools: Sequence[ToolSpec], settings: StepSettings) -> Agent[None]:
        name = route(settings.model).model
        client = AsyncOpenAI(http_client=provider_client(httpx2), max_retries=0)
        effort: Any = settings.reasoning_effort
        return Agent(
            name="agent",
            instructions=settings.system_prompt or None,
            model=_OneReplyModel(name, client),
            tools=[_declare(tool) for tool in tools],
            model_settings=ModelSettings(
                store=False,
                response_include=responses_include(name),
                reasoning=Reasoning(effort=effort) if effort else None,
                extra_args={"prompt_cache_key": settings.session_id},
            ),
        )

    async def reply(self, agent: Agent[None], history: Sequence[Message], emit: Emit) -> Assistant:
        assert isinstance(agent.model, _OneReplyModel)
        reply = agent.model.reply = ResponsesReply(emit)
        config = RunConfig(tracing_disabled=True)
        run = Runner.run_streamed(agent, responses_input(history), run_config=config)
        try:
            with suppress(_Replied):
                async for _ in run.stream_events():
                    pass
        finally:
            run.cancel()
        return reply.finished()


def _declare(tool: ToolSpec) -> FunctionTool:
    return FunctionTool(
        tool.name, tool.description, tool.parameters, _never_run, strict_json_schema=False
    )


async def _never_run(*_: object) -> NoReturn:
    raise AssertionError("only the session runs tools")
