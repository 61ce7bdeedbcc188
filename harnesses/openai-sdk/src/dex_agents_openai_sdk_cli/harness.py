"""One model reply from an Agents SDK `Agent`, stopped before it looks at the reply's calls."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal, NoReturn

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
from openai.types.responses import Response, ResponseOutputItem, ResponseStreamEvent
from openai.types.shared import Reasoning

from dex_agents_cli_core.harness import (
    Assistant,
    Delta,
    Emit,
    HttpHarness,
    Message,
    ModelError,
    StepSettings,
    ToolSpec,
    provider_client,
    responses_include,
)
from dex_agents_openai_sdk_cli import route
from dex_agents_openai_sdk_cli.items import to_items, to_reply

_DELTA_KINDS: dict[str, Literal["text", "reasoning", "arguments"]] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "arguments",
}


class _Replied(Exception):
    def __init__(self, reply: Assistant) -> None:
        self.reply = reply


class _OneReplyModel(OpenAIResponsesModel):
    """Ends the run with the reply. The SDK would answer unknown tools and repeated ids itself."""

    emit: Emit

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        response: Response | None = None
        items: list[ResponseOutputItem] = []
        try:
            async for event in super().stream_response(*args, **kwargs):
                if kind := _DELTA_KINDS.get(event.type):
                    self.emit(Delta(kind, event.delta))  # type: ignore[union-attr]
                elif event.type == "response.output_item.done":
                    items.append(event.item)
                elif event.type == "response.completed" or event.type == "response.incomplete":
                    response = event.response
                else:
                    _raise_for_failure(event)
                    yield event
        except ModelBehaviorError:
            # The SDK takes a reply that reached the output limit for a failure.
            if response is None:
                raise
        if response is None:
            raise ModelError.cut_off()
        raise _Replied(to_reply(response, response.output or items))


def _raise_for_failure(event: ResponseStreamEvent) -> None:
    if event.type == "error":
        raise ModelError.from_response(200, event.to_json(indent=None))
    if event.type == "response.failed":
        error = event.response.error
        raise ModelError.from_response(200, error.to_json(indent=None) if error else event.type)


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
        agent.model.emit = emit
        items = [item for message in history for item in to_items(message)]
        run = Runner.run_streamed(agent, items, run_config=RunConfig(tracing_disabled=True))
        try:
            async for _ in run.stream_events():
                pass
        except _Replied as replied:
            return replied.reply
        finally:
            run.cancel()
        raise ModelError.cut_off()


def _declare(tool: ToolSpec) -> FunctionTool:
    return FunctionTool(
        tool.name, tool.description, tool.parameters, _never_run, strict_json_schema=False
    )


async def _never_run(*_: object) -> NoReturn:
    raise AssertionError("only the session runs tools")
