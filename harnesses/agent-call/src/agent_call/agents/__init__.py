"""The built-in adapters. Each is loaded when it is first asked for."""

from collections.abc import Sequence
from importlib import import_module

from msgspec.structs import replace

from agent_call.plan import Adapter
from agent_call.spec import SpecError
from dex_agents_cli_core.schema_check import quoted

_HARNESSES = ("builtin", "claude-sdk", "openai-sdk", "pydantic-ai", "deepagents", "google-adk")
DEX_AGENTS = tuple(f"dex-{harness}" for harness in _HARNESSES)
BUILTIN_AGENTS = (
    *("claude", "codex", "antigravity", "opencode", "copilot"),
    *("pi", "qwen", "droid", "cursor", "deepseek"),
    *DEX_AGENTS,
)


def adapter_for(name: str, *, binary: str | None = None, command: Sequence[str] = ()) -> Adapter:
    """`binary` replaces the program. `command` does too, and may add arguments or a launcher."""
    adapter: Adapter
    if name in DEX_AGENTS:
        from agent_call.agents.dex import dex_adapter

        adapter = dex_adapter(name.removeprefix("dex-"))
    elif name in BUILTIN_AGENTS:
        adapter = import_module(f"{__name__}.{name}").ADAPTER
    else:
        raise SpecError(f"{quoted(name)} is no agent. Use one of: {', '.join(BUILTIN_AGENTS)}.")
    if given := tuple(command) or ((binary,) if binary else ()):
        return replace(adapter, command=given, other_commands=())
    return adapter


def cursor_adapter(
    *, trust_workspace: bool = False, binary: str | None = None, command: Sequence[str] = ()
) -> Adapter:
    """With `trust_workspace`, Cursor trusts the call's directories from then on, for good."""
    adapter = adapter_for("cursor", binary=binary, command=command)
    return replace(adapter, args=(*adapter.args, "--trust")) if trust_workspace else adapter
