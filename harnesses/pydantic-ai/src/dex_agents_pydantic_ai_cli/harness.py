"""One model reply from a Pydantic AI `Agent`, whose graph is left before it calls tools."""

from collections.abc import Sequence
from typing import NoReturn

import pydantic_ai
from pydantic_ai import Agent, Tool
from pydantic_ai.exceptions import ModelEmptyResponseError
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
    ToolCallPartDelta,
)
from pydantic_ai.models import Model

from dex_agents_cli_core.harness import (
    Assistant,
    Delta,
    Emit,
    HttpHarness,
    Message,
    ModelError,
    StepSettings,
    ToolSpec,
)
from dex_agents_pydantic_ai_cli.messages import arguments, to_message, to_reply
from dex_agents_pydantic_ai_cli.models import make_model, model_settings

# The banner also checks for a newer release.
pydantic_ai.BANNER_ENABLED = False


class PydanticAiHarness(HttpHarness[Agent]):
    def make_agent(self, tools: Sequence[ToolSpec], settings: StepSettings) -> Agent:
        return Agent(
            make_model(settings.model),
            name="agent",
            instructions=settings.system_prompt or None,
            tools=[_declare(tool) for tool in tools],
            model_settings=model_settings(settings),
        )

    async def reply(self, agent: Agent, history: Sequence[Message], emit: Emit) -> Assistant:
        assert isinstance(agent.model, Model)
        messages = [to_message(message, agent.model.system) for message in history]
        try:
            response = await _first_response(agent, messages, emit)
        except ModelEmptyResponseError:
            raise ModelError.cut_off() from None
        # `finish_reason` may be invented. The provider's own is in the details, except for xAI's.
        reason = (response.provider_details or {}).get("finish_reason")
        trusted = response.finish_reason == "content_filter" or agent.model.system == "xai"
        if not (response.finish_reason if trusted else reason):
            raise ModelError.cut_off()
        if response.finish_reason == "error":
            raise ModelError("transient", f"the reply ended with {reason}")
        # With such reasoning, Pydantic AI pads the turn's other replies with an empty field.
        if any(map(_has_chat_reasoning, [*messages, response])):
            self.reuses_encoding = False
        return to_reply(response)


def _has_chat_reasoning(message: ModelMessage) -> bool:
    fields = ("reasoning", "reasoning_content")
    return any(isinstance(part, ThinkingPart) and part.id in fields for part in message.parts)


async def _first_response(agent: Agent, messages: list[ModelMessage], emit: Emit) -> ModelResponse:
    async with agent.iter(message_history=messages) as run:
        node = await run.next(run.next_node)  # type: ignore[arg-type]
        assert Agent.is_model_request_node(node)
        async with node.stream(run.ctx) as stream:
            async for event in stream:
                if (delta := _delta(event)) and delta.text:
                    emit(delta)
    return stream.response


def _delta(event: object) -> Delta | None:
    match event:
        case PartStartEvent(part=TextPart(content=text)):
            return Delta("text", text)
        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return Delta("text", text)
        case PartStartEvent(part=ThinkingPart(content=text)):
            return Delta("reasoning", text)
        case PartDeltaEvent(delta=ThinkingPartDelta(content_delta=str(text))):
            return Delta("reasoning", text)
        case PartStartEvent(part=ToolCallPart() as call) if call.args:
            return Delta("arguments", arguments(call))
        case PartDeltaEvent(delta=ToolCallPartDelta(args_delta=str(text))):
            return Delta("arguments", text)
    return None


def _declare(spec: ToolSpec) -> Tool[None]:
    tool: Tool[None] = Tool.from_schema(_never_run, spec.name, spec.description, spec.parameters)
    # Strict mode would rewrite the schema and make every optional argument required.
    tool.strict = False
    return tool


async def _never_run(**_: object) -> NoReturn:
    raise AssertionError("only the session runs tools")
