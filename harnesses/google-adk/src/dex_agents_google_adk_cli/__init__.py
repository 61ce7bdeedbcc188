"""A durable terminal agent on Google ADK."""

from dex_agents_cli_core.harness import HarnessSpec, Route, gemini_route, main


def route(model_id: str) -> Route:
    return gemini_route(model_id.removeprefix("models/"))


SPEC = HarnessSpec(
    name="google-adk",
    default_model="gemini-3.5-flash",
    factory="dex_agents_google_adk_cli.harness:AdkHarness",
    route=route,
    suggested_models=("gemini-3.5-flash", "gemini-3.1-pro-preview"),
)


def run() -> None:
    main(SPEC)
