"""Requests to a session from another shell: approve, reject, answer, stop and delete."""

import getpass
import shutil

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import print_json, print_text
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.paths import session_folder
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.describe import call_title
from dex_agents_cli_core.session.journal.base import Journal, UnknownSession
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.stopping import close_turn
from dex_agents_cli_core.session.undo.store import store_folder
from dex_agents_cli_core.tools.background import stop_all
from dex_agents_cli_core.workers.presence import has_worker


async def approve(invocation: Invocation, journal: Journal, session_id: str) -> None:
    await _decide(invocation, await Session.open(journal, session_id), approved=True)


async def reject(invocation: Invocation, journal: Journal, session_id: str) -> None:
    await _decide(invocation, await Session.open(journal, session_id), approved=False)


async def answer(
    invocation: Invocation, journal: Journal, session_id: str, text: str | None = None
) -> None:
    session = await Session.open(journal, session_id)
    questions = [call for call in session.state.waiting if call.awaits_answer]
    call = _the_one(questions, invocation.arguments.call, "an answer")
    if not await session.answer(call, text, by=getpass.getuser()):
        raise CommandError("Someone else answered first.")
    await _confirm(invocation, session, "Declined." if text is None else "Answered.")


async def stop(invocation: Invocation, journal: Journal, session_id: str) -> None:
    session = await Session.open(journal, session_id)
    if not await session.stop(by=getpass.getuser()):
        await _confirm(invocation, session, "No turn is under way.")
        return
    await close_turn(session)
    await _confirm(invocation, session, "Stopped.")


async def delete(invocation: Invocation, journal: Journal, session_id: str) -> None:
    if (summary := await journal.summary(session_id)) is None:
        raise UnknownSession(session_id)
    if (ownership := await journal.own(session_id)) is None:
        raise CommandError(f"Session {session_id} is in use. Exit that command first.")
    try:
        await stop_all(session_id)
        await journal.delete(session_id)
        shutil.rmtree(session_folder(session_id), ignore_errors=True)
        # The sessions of one workspace share its checkpoints.
        if all(other.workspace != summary.workspace for other in await journal.summaries()):
            shutil.rmtree(store_folder(summary.workspace), ignore_errors=True)
    finally:
        await ownership.release()
    _say(invocation, session_id, "Deleted.")


async def _decide(invocation: Invocation, session: Session, *, approved: bool) -> None:
    proposals = [call for call in session.state.waiting if call.awaits_decision]
    call = _the_one(proposals, invocation.arguments.call, "approval")
    reason = invocation.arguments.reason
    if not await session.decide(call, approved, reason=reason, by=getpass.getuser()):
        raise CommandError("Someone else decided first.")
    verb = "Approved" if approved else "Rejected"
    await _confirm(invocation, session, f"{verb}: {call_title(call.request)}")


def _the_one(calls: list[Call], ref: str | None, awaited: str) -> Call:
    matches = [call for call in calls if ref in (None, call.ref)]
    if not matches:
        which = f"Call {ref} does not wait" if ref else "No call of this session waits"
        raise CommandError(f"{which} for {awaited}.")
    if len(matches) > 1:
        listed = "; ".join(f"{call.ref} is {call_title(call.request, 40)}" for call in matches)
        raise UsageError(f"Several calls wait. Choose one with --call: {listed}.")
    return matches[0]


async def _confirm(invocation: Invocation, session: Session, done: str) -> None:
    origin = session.state.origin
    is_left = not session.state.is_idle and not await session.journal.is_owned(session.id)
    if origin and is_left and not await has_worker(session.journal, origin.environment):
        done += f"\nContinue with: {origin.resume_line(session.id)}"
    _say(invocation, session.id, done)


def _say(invocation: Invocation, session_id: str, done: str) -> None:
    if invocation.arguments.output == "text":
        print_text(done)
    else:
        print_json({"ok": True, "sessionId": session_id, "text": done})
