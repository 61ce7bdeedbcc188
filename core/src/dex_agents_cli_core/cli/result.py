"""The object that `--output json` prints."""

from typing import Any

import msgspec

from dex_agents_cli_core.messages import Usage
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.state import Spending, Turn

WAITING = 3
INTERRUPTED = 130


def turn_result(session: Session, turn: Turn | None, model: str, seconds: float) -> dict[str, Any]:
    """`turn` is None if it has not begun, because an earlier one waits."""
    ended = turn.ended if turn else None
    spending = turn.spending if turn else Spending()
    error = ended.error if ended else "The turn is waiting for a person."
    reply = session.state.main.reply
    return {
        "ok": ended is not None and ended.status == "completed",
        "text": turn.text if turn else "",
        "structured": ended.structured if ended else None,
        "sessionId": session.id,
        "usage": usage_object(spending.usage),
        "costUsd": None if spending.cost_usd is None else round(spending.cost_usd, 8),
        "model": reply.model if reply and spending.model_calls else model,
        "error": "The turn was stopped." if ended and ended.status == "stopped" else error,
        "durationMs": round(seconds * 1000),
        "waiting": None if ended else [waiting_object(c) for c in session.state.waiting],
    }


def usage_object(usage: Usage) -> dict[str, int]:
    return dict(zip(usage.__struct_encode_fields__, msgspec.structs.astuple(usage), strict=True))


def waiting_object(call: Call) -> dict[str, Any]:
    common = {"call": call.ref, "tool": call.request.name, "arguments": call.request.arguments}
    if call.question and call.awaits_answer:
        question = {"question": call.question.question, "choices": call.question.choices}
        return {"kind": "question", **common, **question}
    detail = call.proposed.proposal.detail if call.proposed else ""
    return {"kind": "approval", **common, "detail": detail}
