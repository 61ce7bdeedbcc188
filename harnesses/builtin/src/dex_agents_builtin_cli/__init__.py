"""A durable terminal agent on LiteLLM."""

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

_DEFAULT_MODEL = "openai/gpt-5.2"
_ROUTES = {"openai": openai_chat_route, "anthropic": anthropic_route, "gemini": gemini_route}


def route(model_id: str) -> Route:
    provider, model = split_model_id(model_id, "/", _DEFAULT_MODEL)
    if model_id.startswith("openai/responses/"):
        return openai_route(model.removeprefix("responses/"))
    return _ROUTES[provider](model) if provider in _ROUTES else other_route(provider, model)


SPEC = HarnessSpec(
    name="builtin",
    default_model=_DEFAULT_MODEL,
    factory="dex_agents_builtin_cli.harness:LiteLlmHarness",
    route=route,
    suggested_models=(_DEFAULT_MODEL, "anthropic/claude-opus-5-5", "gemini/gemini-3.5-flash"),
    efforts=("low", "medium", "high", "xhigh", "max"),
)


def run() -> None:
    main(SPEC)
