"""Makes the Pydantic AI model for a model id, and the settings of its requests."""

from dataclasses import replace
from typing import Any

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelMessage, ModelRequest, ToolReturnPart, UserPromptPart
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from dex_agents_cli_core.harness import ModelError, StepSettings, per_process, provider_client
from dex_agents_pydantic_ai_cli import route

# Other providers sign their requests, or place cache marks that must not be repeated.
_ON_OUR_CLIENT = ("openai", "openai-chat", "anthropic", "google", "ollama", "vllm")
_ANTHROPIC_MAX_TOKENS = 64_000
"""Pydantic AI lowers it to the model's own limit."""


class _HistoryAsGiven(WrapperModel):
    """Leaves out the notices that Pydantic AI writes into a history.

    They depend on messages and tools that an earlier request encoded and this one lacks. One would
    tell the model that every such tool is gone.
    """

    def prepare_messages(self, messages: list[ModelMessage], *_: Any, **__: Any) -> Any:
        *earlier, last = messages
        assert isinstance(last, ModelRequest)
        parts = [part for part in last.parts if isinstance(part, UserPromptPart | ToolReturnPart)]
        return [*earlier, replace(last, parts=parts)]


@per_process
def make_model(model_id: str) -> Model:
    found = route(model_id)
    try:
        model = infer_model(f"{found.provider}:{found.model}", _make_provider)
    except (ImportError, UserError, ValueError) as error:
        raise ModelError("request", f"{model_id}: {error}") from None
    return _HistoryAsGiven(model) if found.provider in _ON_OUR_CLIENT else model


def _make_provider(name: str) -> Provider[Any]:
    if name not in _ON_OUR_CLIENT:
        return infer_provider(name)
    provider: Any = infer_provider_class(name)
    return provider(http_client=provider_client(httpx2))  # type: ignore[no-any-return]


def model_settings(settings: StepSettings) -> Any:
    chosen: dict[str, Any] = {"max_retries": 0, "cache": True}
    if settings.reasoning_effort:
        chosen["thinking"] = settings.reasoning_effort
    provider = route(settings.model).provider
    if provider in ("openai", "openai-chat"):
        chosen |= {"openai_store": False, "openai_prompt_cache_key": settings.session_id}
    elif provider == "anthropic":
        chosen["max_tokens"] = _ANTHROPIC_MAX_TOKENS
    return chosen
