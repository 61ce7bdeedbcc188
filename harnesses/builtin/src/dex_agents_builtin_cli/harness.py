"""One model reply through LiteLLM's `acompletion` or, for the Responses API, its `aresponses`."""

import os
from collections.abc import Sequence
from typing import Any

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
    ResponsesReply,
    StepSettings,
    ToolSpec,
    provider_client,
    responses_include,
    responses_input,
)

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class _Completion:
    def __init__(self, tools: list[Json], settings: StepSettings) -> None:
        claude = "claude" in settings.model
        system = {"role": "system", "content": settings.system_prompt}
        self._system = [system | _CACHE_MARK if claude else system] if system["content"] else []
        # Anthropic's own API moves a mark along the conversation. Its resellers need it placed.
        self._marks_last_message = claude and not settings.model.startswith("anthropic/")
        self._messages = ConvertedHistory(lambda message: [to_message(message)])
        effort = settings.reasoning_effort
        if "gemini" in settings.model and effort in ("xhigh", "max"):
            effort = "high"
        self._options = _shared_options(settings) | {
            "model": settings.model,
            "tools": tools or None,
            "stream_options": {"include_usage": True},
            "reasoning_effort": effort,
        }

    async def reply(self, history: Sequence[Message], emit: Emit) -> Assistant:
        messages: list[Json] = self._system + self._messages(history)
        if self._marks_last_message:
            messages[-1] = messages[-1] | _CACHE_MARK
        reply = StreamedReply(emit)
        async with await litellm.acompletion(messages=messages, **self._options) as stream:
            async for chunk in stream:
                reply.add(chunk)
        # The last chunk's finish reason may be LiteLLM's invention. These two are the provider's.
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            raise ModelError.cut_off()
        return reply.finished()


class _Responses:
    """`acompletion` can reach this API too, but then it drops our HTTP client."""

    def __init__(self, model: str, tools: list[Json], settings: StepSettings) -> None:
        effort = settings.reasoning_effort
        self._options = _shared_options(settings) | {
            "model": f"openai/{model}",
            "instructions": settings.system_prompt or None,
            "tools": [{"type": "function", "strict": False, **tool["function"]} for tool in tools],
            "reasoning": {"effort": effort} if effort else None,
            "include": responses_include(model),
        }

    async def reply(self, history: Sequence[Message], emit: Emit) -> Assistant:
        reply = ResponsesReply(emit)
        events: Any = await litellm.aresponses(input=responses_input(history), **self._options)
        async for event in events:
            reply.add(event)
        return reply.finished()


class LiteLlmHarness(HttpHarness[_Completion | _Responses]):
    def make_agent(
        self, tools: Sequence[ToolSpec], settings: StepSettings
    ) -> _Completion | _Responses:
        declared = [to_tool(tool) for tool in tools]
        provider, _, model = settings.model.partition("/")
        if provider == "openai":
            # LiteLLM knows which models need the Responses API.
            needs, model = responses_api_bridge_check(
                model, provider, tools=declared, reasoning_effort=settings.reasoning_effort
            )
            if needs.get("mode") == "responses":
                return _Responses(model, declared, settings)
        return _Completion(declared, settings)

    async def reply(
        self, agent: _Completion | _Responses, history: Sequence[Message], emit: Emit
    ) -> Assistant:
        return await agent.reply(history, emit)


def _shared_options(settings: StepSettings) -> Json:
    # `drop_params` leaves out an effort that the model does not take.
    options: Json = {"stream": True, "max_retries": 0, "drop_params": True}
    provider = settings.model.partition("/")[0]
    if provider == "openai":
        options |= {"prompt_cache_key": settings.session_id, "store": False}
    elif provider == "anthropic":
        options |= _CACHE_MARK
    elif provider != "gemini":
        # Other providers sign their requests or bring a client of their own.
        return options
    elif base_url := os.environ.get("GOOGLE_GEMINI_BASE_URL"):
        options["api_base"] = f"{base_url.rstrip('/')}/v1beta"
    return options | {"client": AsyncHTTPHandler(client=provider_client(httpx))}
