"""The one shape that every agent's outcome takes."""

from typing import Any

import msgspec

from agent_call.plan import CapabilityNote, PlannedCall
from agent_call.process import RawOutput
from dex_agents_cli_core.conversation_format import Conversation
from dex_agents_cli_core.messages import Record, Usage


class CallError(Record, frozen=True):
    reason: str
    """spawn-failed, timeout, output-limit, aborted, nonzero-exit, agent-error, invalid-output or
    cleanup-failed. More may be added."""
    detail: str


class AgentResult(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    ok: bool
    text: str
    structured: Any
    session_id: str | None
    usage: Usage | None
    cost_usd: float | None
    model: str | None
    error: CallError | None
    exit_code: int | None
    duration_ms: int
    agent: str
    notes: tuple[CapabilityNote, ...]
    conversation: Conversation | None
    planned: PlannedCall
    raw: RawOutput
    events: list[Any]

    def summary(self) -> dict[str, Any]:
        """What `agent-call run` prints: plain data, without the plan, raw output and events."""
        left_out = {"planned", "raw", "events", *([] if self.conversation else ["conversation"])}
        summary = _by_json_name(self, left_out)
        if self.usage:
            summary["usage"] = _by_json_name(self.usage, set())
        return dict(msgspec.to_builtins(summary))


def _by_json_name(record: msgspec.Struct, left_out: set[str]) -> dict[str, Any]:
    names = zip(record.__struct_fields__, record.__struct_encode_fields__, strict=True)
    return {key: getattr(record, name) for name, key in names if name not in left_out}
