"""One line about a session, kept beside its events so that a list never reads them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from dex_agents_cli_core.messages import Record
from dex_agents_cli_core.session import events as e

if TYPE_CHECKING:
    from dex_agents_cli_core.session.journal.base import Journal

TITLE_LENGTH = 100

SessionStatus = Literal["idle", "queued", "running", "waiting", "failed"]


class Summary(Record, frozen=True):
    id: str
    harness: str = ""
    environment: str = ""
    workspace: str = ""
    title: str = ""
    started: float = 0
    updated: float = 0
    last_seq: int = 0
    turns: int = 0
    queued: int = 0
    turn_open: bool = False
    stopping: bool = False
    failed: bool = False
    waiting: tuple[str, ...] = ()

    @property
    def status(self) -> SessionStatus:
        if self.turn_open:
            return "waiting" if self.waiting and not self.stopping else "running"
        if self.queued:
            return "queued"
        return "failed" if self.failed else "idle"

    @property
    def has_work(self) -> bool:
        return self.status in ("queued", "running")


def summarize(summary: Summary, entry: e.Entry) -> Summary:
    summary = replace(summary, updated=entry.at, last_seq=entry.seq)
    match event := entry.event:
        case e.ToolFinished() | e.Decision() | e.Answer():
            return replace(summary, waiting=tuple(c for c in summary.waiting if c != event.call))
        case e.ToolStarted() if summary.waiting:
            return replace(summary, waiting=tuple(c for c in summary.waiting if c != event.call))
        case e.CallProposed(asks=True) | e.QuestionAsked():
            return replace(summary, waiting=(*summary.waiting, event.call))
        case e.UserMessage():
            title = summary.title or " ".join(event.text[:1000].split())[:TITLE_LENGTH]
            return replace(summary, title=title, queued=summary.queued + 1)
        case e.TurnStarted():
            return replace(
                summary, turns=summary.turns + 1, queued=summary.queued - 1, turn_open=True
            )
        case e.Steered():
            return replace(summary, queued=summary.queued - 1)
        case e.Withdrawn():
            queued = max(summary.queued - 1, 0)
            stopping = summary.stopping and (summary.turn_open or queued > 0)
            return replace(summary, queued=queued, stopping=stopping)
        case e.Stop():
            return replace(summary, stopping=summary.turn_open or summary.queued > 0)
        case e.TurnEnded():
            failed = event.status == "failed"
            return replace(summary, turn_open=False, stopping=False, failed=failed, waiting=())
        case e.Forked():
            return replace(summary, started=entry.at, queued=0, stopping=False)
        case e.SessionStarted() | e.Adopted():
            return replace(
                summary,
                harness=event.origin.harness,
                environment=event.origin.environment,
                workspace=event.origin.workspace,
                started=summary.started or entry.at,
                waiting=(),
            )
    return summary


async def shown_statuses(journal: "Journal", summaries: Sequence[Summary]) -> list[str]:
    """A turn that is under way with no owner is `interrupted`."""
    running = [summary.id for summary in summaries if summary.status == "running"]
    interrupted = set(running) - await journal.owned(running)
    return ["interrupted" if s.id in interrupted else s.status for s in summaries]


decode_summary = msgspec.json.Decoder(Summary).decode
