"""A durable terminal agent on the OpenAI Agents SDK."""

from dex_agents_cli_core.harness import HarnessSpec, Route, main, openai_route


def route(model_id: str) -> Route:
    return openai_route(model_id.removeprefix("openai/"))


SPEC = HarnessSpec(
    name="openai-sdk",
    default_model="gpt-5.2",
    factory="dex_agents_openai_sdk_cli.harness:AgentsSdkHarness",
    route=route,
    suggested_models=("gpt-5.2", "gpt-5-mini"),
    efforts=("low", "medium", "high", "xhigh", "max"),
)


def run() -> None:
    main(SPEC)
