"""Ends a turn so that every call has a result."""

from dex_agents_cli_core.messages import ToolResult
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.session import Session


def abandoned(call: Call, why: str) -> e.ToolFinished:
    """The honest result for a call that will not be run, or not run again."""
    if call.may_have_acted:
        text = (
            f"{why} The outcome is unknown: it may have taken effect, in whole or in part, and "
            "it was not run again. Check what happened before you repeat it."
        )
        result = ToolResult(text, "outcome_unknown", summary="interrupted, and not run again")
    elif call.started:
        result = ToolResult(f"{why} It did not finish.", "failed", summary="not finished")
    else:
        result = ToolResult(f"{why} It was not run.", "failed", summary="not run")
    return e.ToolFinished(call.ref, result)


async def end_turn(session: Session, ended: e.TurnEnded) -> None:
    # A cancelled append may have been committed all the same.
    await session.refresh()
    why = "The user stopped the turn." if ended.status == "stopped" else "The turn failed."
    await session.record(*(abandoned(call, why) for call in session.state.open_calls), ended)


async def close_turn(session: Session) -> None:
    """Carry out a requested stop if the session has no owner to do it."""
    if session.ownership or not (ownership := await session.journal.own(session.id)):
        return
    session.ownership = ownership
    try:
        await session.refresh()
        if session.state.stop_requested and await session.start_turn():
            await end_turn(session, e.TurnEnded("stopped"))
    finally:
        session.ownership = None
        await ownership.release()
