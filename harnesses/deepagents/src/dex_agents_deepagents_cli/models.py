"""Makes the LangChain chat model for a model id, and the settings of its requests."""

import os
from collections.abc import Sequence
from typing import Any

from deepagents.profiles.provider.provider_profiles import apply_provider_profile
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from dex_agents_cli_core.harness import (
    ModelError,
    StepSettings,
    ToolSpec,
    provider_client,
    responses_include,
)
from dex_agents_deepagents_cli import route

# The first sends requests through LangSmith. The others make LangChain refuse to run untraced.
_LANGSMITH_SWITCHES = ("LANGSMITH_GATEWAY", "LANGCHAIN_TRACING", "LANGCHAIN_HANDLER")
_ANTHROPIC_MAX_TOKENS = 64_000


def make_model(model_id: str) -> BaseChatModel:
    for name in _LANGSMITH_SWITCHES:
        os.environ.pop(name, None)
    found = route(model_id)
    make = {"openai": _openai, "anthropic": _anthropic, "google": _gemini}.get(found.provider)
    try:
        return make(found.model) if make else _other(model_id)
    except (ImportError, ValueError) as error:
        raise ModelError("request", f"{model_id}: {error}") from None


def _on_our_client() -> dict[str, Any]:
    import httpx2

    # The session retries, and watches for a stalled reply.
    client = provider_client(httpx2)
    return {"http_async_client": client, "max_retries": 0, "stream_chunk_timeout": None}


def _openai(model: str) -> BaseChatModel:
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(
        model=model,
        base_url=os.environ.get("OPENAI_BASE_URL") or None,
        use_responses_api=True,
        output_version="responses/v1",
        store=False,
        include=responses_include(model) or None,
        **_on_our_client(),
    )


def _anthropic(model: str) -> BaseChatModel:
    from langchain_anthropic import ChatAnthropic

    made = ChatAnthropic(model_name=model, output_version="v0", **_on_our_client())
    most = (made.profile or {}).get("max_output_tokens", _ANTHROPIC_MAX_TOKENS)
    made.max_tokens = min(most, _ANTHROPIC_MAX_TOKENS)
    return made


def _gemini(model: str) -> BaseChatModel:
    import httpx
    from google import genai
    from google.genai.types import HttpOptions
    from langchain_google_genai import ChatGoogleGenerativeAI

    made = ChatGoogleGenerativeAI(
        model=model,
        vertexai=False,
        use_interactions_api=False,
        output_version="v0",
        include_thoughts=model.startswith("gemini") or None,
        # It counts attempts.
        max_retries=1,
    )
    options = HttpOptions(httpx_async_client=provider_client(httpx))
    made.client = genai.Client(vertexai=False, http_options=options)
    return made


def _other(model_id: str) -> BaseChatModel:
    provider, _, model = model_id.partition(":")
    options: dict[str, Any] = apply_provider_profile(model_id) | {"max_retries": 0}
    made: BaseChatModel = init_chat_model(model, model_provider=provider, **options)
    return made


def request_options(tools: Sequence[ToolSpec], settings: StepSettings) -> dict[str, Any]:
    """The `tools` and `model_settings` of a ModelRequest."""
    provider = route(settings.model).provider
    chosen: dict[str, Any] = {}
    if provider == "openai":
        chosen["prompt_cache_key"] = settings.session_id
    if provider == "google" and tools:
        return {"tools": [], "model_settings": chosen | {"tools": [_gemini_tool(tools)]}}
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in tools
    ]
    declared = [{"type": "function", "function": function} for function in functions]
    return {"tools": declared, "model_settings": chosen}


def _gemini_tool(tools: Sequence[ToolSpec]) -> object:
    """LangChain would rewrite each schema in Gemini's older, narrower form."""
    from google.genai.types import FunctionDeclaration, Tool

    return Tool(
        function_declarations=[
            FunctionDeclaration(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
            )
            for tool in tools
        ]
    )
