"""What every tool has in common, whoever provides it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.messages import Record, Status, ToolResult, ToolSpec

Arguments = dict[str, Any]


class ToolError(Exception):
    """The call cannot run or did not work. The model reads the message."""

    def __init__(self, message: str, status: Status = "failed") -> None:
        super().__init__(message)
        self.status = status


class Proposal(Record, frozen=True):
    """What a call would do, worked out with no side effect, for the policy and for people."""

    detail: str = ""
    """Everything a person needs in order to approve it."""
    format: Literal["command", "diff", "text"] = "text"
    guard: str | None = None
    """The target's state when proposed, such as a file's hash. `run` gets it back."""
    caution: str | None = None
    """A reason to ask in every mode but bypass, whatever the allow list says."""


@dataclass(frozen=True)
class CallContext:
    session_id: str
    call: str
    """Unique in the session and stable across restarts, unlike the provider's id."""
    config: Config
    """Already narrowed by the turn's session settings."""
    report: Callable[[str], None]
    """Shows output to viewers while the call runs. Mask it first."""
    guard: str | None = None
    cleared: bool = False
    """A person, or bypass mode, accepted the proposal's caution."""
    sandboxed: bool = False
    """The command runs unasked, in full-auto, so it must run in the sandbox."""
    repeated: bool = False
    """A crash cut off an earlier attempt, which may have taken effect."""

    @property
    def idempotency_key(self) -> str:
        return hashlib.sha256(f"{self.session_id}/{self.call}".encode()).hexdigest()[:32]


class Tool(ABC):
    spec: ToolSpec

    @abstractmethod
    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        """Check the call and describe it. Raises ToolError if it could never run."""

    @abstractmethod
    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        """Do it. Cancelling the task must end all that it started."""


class ToolSource(Protocol):
    """Tools that hold resources or come and go. One per session, closed with it."""

    async def tools(self, config: Config) -> Sequence[Tool]:
        """Called before every model call and tool call, so it answers from a cache."""

    async def aclose(self) -> None: ...
