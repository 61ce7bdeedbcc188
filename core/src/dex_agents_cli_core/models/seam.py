"""What a harness is: a way to get one model reply from a framework."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from dex_agents_cli_core.messages import (
    Assistant,
    Delta,
    Message,
    Record,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from dex_agents_cli_core.tools.base import CallContext, Proposal, ToolError

Emit = Callable[[Delta], None]


class StepSettings(Record, frozen=True):
    model: str
    system_prompt: str
    session_id: str
    workspace: str
    reasoning_effort: str | None = None


class Route(Record, frozen=True):
    """What the core must know about a model id before any framework is imported."""

    provider: str
    """Reasoning and signatures are resent only to the provider that made them."""
    model: str
    """The provider's own name for the model, for prices and the context window."""
    key_variables: tuple[str, ...] = ()
    """One of these must be set. Empty if the provider needs no key or finds its own."""
    images_in_results: bool = False
    """False moves a tool's images to a user message after the results."""


class Harness(Protocol):
    """One instance serves one conversation, a step at a time."""

    async def step(
        self,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        emit: Emit,
    ) -> Assistant:
        """Make one model request. Run no tool and retry nothing.

        A message that was in the last step's history is the same object, so its converted form
        can be kept. Raise ModelError, or let the provider client's exception through.
        """

    def native_tools(self) -> Sequence[ToolSpec]:
        """The framework's own tools. They replace the core's tools of the same groups."""
        return ()

    async def propose_native(self, call: ToolCall, context: CallContext) -> Proposal:
        """Check and describe a native call, with no side effect."""
        raise ToolError(f"There is no tool named {call.name}.")

    async def run_native(self, call: ToolCall, context: CallContext) -> ToolResult:
        """Run a native call. The policy has allowed it and its start is committed."""
        raise ToolError(f"There is no tool named {call.name}.")

    async def aclose(self) -> None:
        return None


@dataclass(frozen=True)
class HarnessSpec:
    """All that a command knows without importing its framework."""

    name: str
    """The command is dex-agents-NAME."""
    default_model: str
    factory: str
    """`module:callable` that makes a Harness. Imported late, and maybe in another process."""
    route: Callable[[str], Route]
    """Raises UsageError for a model id that the harness cannot use."""
    suggested_models: tuple[str, ...] = ()
    efforts: tuple[str, ...] = ("low", "medium", "high")
    keeps_process: bool = False
    """The harness holds a live process of its own, so it cannot use the warm model process."""
