"""One model reply through `litellm.acompletion`."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import httpx

from dex_agents_builtin_cli.history import Json, to_message, to_tool
from dex_agents_builtin_cli.offline import AsyncHTTPHandler, litellm, responses_api_bridge_check
from dex_agents_builtin_cli.reply import StreamedReply
from dex_agents_cli_core.harness import (
    Assistant,
    ConvertedHistory,
    Emit,
    HttpHarness,
    Message,
    ModelError,
    StepSettings,
    ToolSpec,
    provider_client,
    responses_include,
)

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class Completion(NamedTuple):
    system: list[Json]
    options: Json
    marks_last_message: bool


class LiteLlmHarness(HttpHarness[Completion]):
    def __init__(self) -> None:
        self._messages = ConvertedHistory(lambda message: [to_message(message)])

    def make_agent(self, tools: Sequence[ToolSpec], settings: StepSettings) -> Completion:
        options = {
            "model": settings.model,
            "tools": [to_tool(tool) for tool in tools] or None,
            "stream": True,
            "stream_options": {"include_usage": True},
            "reasoning_effort": settings.reasoning_effort,
            "max_retries": 0,
            # An effort that this model does not take is left out.
            "drop_params": True,
        }
        claude = "claude" in settings.model
        system = {"role": "system", "content": settings.system_prompt}
        return Completion(
            [system | _CACHE_MARK if claude else system] if settings.system_prompt else [],
            options | _provider_options(settings, options["tools"]),
            # Anthropic's own API moves a mark along the conversation. Its resellers need it placed.
            marks_last_message=claude and not settings.model.startswith("anthropic/"),
        )

    async def reply(self, agent: Completion, history: Sequence[Message], emit: Emit) -> Assistant:
        messages = agent.system + self._messages(history)
        if agent.marks_last_message:
            messages[-1] = messages[-1] | _CACHE_MARK
        reply = StreamedReply(emit)
        async with await litellm.acompletion(messages=messages, **agent.options) as stream:
            async for chunk in stream:
                reply.add(chunk)
        # The last chunk's finish reason may be LiteLLM's invention. These two are the provider's.
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            raise ModelError.cut_off()
        return reply.finished()


def _provider_options(settings: StepSettings, tools: list[Json] | None) -> Json:
    provider, _, model = settings.model.partition("/")
    options: Json = {"client": AsyncHTTPHandler(client=provider_client(httpx))}
    if provider == "openai":
        options |= {"prompt_cache_key": settings.session_id, "store": False}
        # LiteLLM moves the models that need it to the Responses API.
        wire, _ = responses_api_bridge_check(
            model, provider, tools=tools, reasoning_effort=settings.reasoning_effort
        )
        if wire.get("mode") == "responses":
            options["extra_body"] = {"include": responses_include(model)}
    elif provider == "anthropic":
        options |= _CACHE_MARK
    elif provider != "gemini":
        # Other providers sign their requests or bring a client of their own.
        return {}
    elif base_url := os.environ.get("GOOGLE_GEMINI_BASE_URL"):
        options["api_base"] = f"{base_url.rstrip('/')}/v1beta"
    return options
