"""A durable terminal agent on the Claude Agent SDK."""

from dex_agents_cli_core.harness import HarnessSpec, anthropic_route, main

_DEFAULT_MODEL = "claude-opus-5-5"

SPEC = HarnessSpec(
    name="claude-sdk",
    default_model=_DEFAULT_MODEL,
    factory="dex_agents_claude_sdk_cli.harness:ClaudeHarness",
    route=anthropic_route,
    suggested_models=(_DEFAULT_MODEL, "claude-sonnet-5"),
    efforts=("low", "medium", "high", "xhigh", "max"),
    keeps_process=True,
)


def run() -> None:
    main(SPEC)
