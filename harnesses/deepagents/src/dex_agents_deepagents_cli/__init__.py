"""A durable terminal agent on Deep Agents."""

from dex_agents_cli_core.harness import (
    HarnessSpec,
    Route,
    anthropic_route,
    gemini_route,
    main,
    openai_route,
    other_route,
    split_model_id,
)

DEFAULT_MODEL = "openai:gpt-5.2"
_ROUTES = {"openai": openai_route, "anthropic": anthropic_route, "google_genai": gemini_route}


def route(model_id: str) -> Route:
    provider, model = split_model_id(model_id, ":", DEFAULT_MODEL)
    if provider in _ROUTES:
        return _ROUTES[provider](model)
    return other_route("mistral" if provider == "mistralai" else provider, model)


SPEC = HarnessSpec(
    name="deepagents",
    default_model=DEFAULT_MODEL,
    factory="dex_agents_deepagents_cli.harness:DeepAgentsHarness",
    route=route,
    suggested_models=(
        DEFAULT_MODEL,
        "openai:gpt-5-mini",
        "anthropic:claude-opus-5-5",
        "anthropic:claude-sonnet-5-5",
    ),
    efforts=(),
)


def run() -> None:
    main(SPEC)
