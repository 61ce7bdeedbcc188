"""A durable terminal agent on Pydantic AI."""

from dex_agents_cli_core.harness import (
    HarnessSpec,
    Route,
    anthropic_route,
    gemini_route,
    main,
    openai_chat_route,
    openai_route,
    other_route,
    split_model_id,
)

_DEFAULT_MODEL = "openai:gpt-5.2"
_ALIASES = {"google-gla": "google", "google-vertex": "google-cloud", "openai-responses": "openai"}
_ROUTES = {
    "openai": openai_route,
    "openai-chat": openai_chat_route,
    "anthropic": anthropic_route,
    "google": gemini_route,
}


def route(model_id: str) -> Route:
    """The route's provider is also Pydantic AI's name for it."""
    provider, model = split_model_id(model_id, ":", _DEFAULT_MODEL)
    provider = _ALIASES.get(provider, provider)
    return _ROUTES[provider](model) if provider in _ROUTES else other_route(provider, model)


SPEC = HarnessSpec(
    name="pydantic-ai",
    default_model=_DEFAULT_MODEL,
    factory="dex_agents_pydantic_ai_cli.harness:PydanticAiHarness",
    route=route,
    suggested_models=(_DEFAULT_MODEL, "anthropic:claude-opus-5-5", "google:gemini-3.5-flash"),
    efforts=("low", "medium", "high", "xhigh", "max"),
)


def run() -> None:
    main(SPEC)
