"""What front ends call: list the points to go back to, preview one, apply it, or show the diff."""

import stat
from dataclasses import dataclass
from urllib.parse import quote

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.state import surviving
from dex_agents_cli_core.session.undo.changes import Reversal, Step, reverse_since
from dex_agents_cli_core.session.undo.restoring import finish_restore
from dex_agents_cli_core.session.undo.snapshots import ancestors
from dex_agents_cli_core.session.undo.store import Store
from dex_agents_cli_core.tools.diffs import unified_diff

MOST_FILES_DIFFED = 200
LARGEST_DIFFED = 500_000


@dataclass(frozen=True)
class Point:
    """The moment just before a turn, or just before an undo."""

    seq: int
    at: float
    message: e.UserMessage | None
    """None for an undo. Going back to before one takes the undo back."""


@dataclass(frozen=True)
class Plan:
    restore: e.RestoreStarted
    diff: str
    """What will happen to the files. Empty if nothing."""
    kept: list[str]
    """Files that stay as they are, because someone else has since changed the same lines."""
    made_at: int


async def rewind_points(session: Session) -> list[Point]:
    """Oldest first: the turns of the conversation as it stands, and every undo."""
    entries = await session.journal.read(session.id)
    messages = {x.seq: x.event for x in entries if isinstance(x.event, e.UserMessage)}
    turns = [
        Point(entry.seq, entry.at, messages[entry.event.message])
        for entry in surviving(entries)
        if isinstance(entry.event, e.TurnStarted)
    ]
    undos = [Point(x.seq, x.at, None) for x in entries if isinstance(x.event, e.RestoreStarted)]
    return sorted(turns + undos, key=lambda point: point.seq)


async def plan_rewind(
    session: Session, config: Config, point: Point, *, conversation: bool = True, files: bool = True
) -> Plan:
    _require_idle(session)
    made_at, to = session.state.seq, point.seq if conversation else None
    if not files:
        return Plan(e.RestoreStarted(to), "", [], made_at)
    reversal = await reverse_since(config, await session.journal.read(session.id), point.seq)
    changes = reversal.changes
    folders = {f for path in changes for f in ancestors(path)} & reversal.folder_modes.keys()
    restore = e.RestoreStarted(
        to,
        tuple(e.FileChange(quote(path), old, new) for path, (old, new) in changes.items()),
        {quote(folder): reversal.folder_modes[folder] for folder in folders},
    )
    return Plan(restore, await _diff(reversal.store, changes), _kept(reversal), made_at)


async def apply_rewind(session: Session, config: Config, plan: Plan) -> list[str]:
    """Returns the files that were left alone because they changed after the preview."""
    await session.refresh()
    _require_idle(session)
    if session.state.seq != plan.made_at:
        raise CommandError("The session has moved on since the preview. Try again.")
    async with session.acting:
        await session.record(plan.restore)
        return await finish_restore(session, config.workspace)


async def session_diff(session: Session, config: Config) -> str:
    """The session's own changes that still stand, without anyone else's."""
    reversal = await reverse_since(config, await session.journal.read(session.id), 0)
    changes = {path: (start, now) for path, (now, start) in reversal.changes.items()}
    notes = (
        f"{path}: changed by the session, and since by someone else\n" for path in _kept(reversal)
    )
    return await _diff(reversal.store, changes) + "".join(notes)


def _require_idle(session: Session) -> None:
    if not session.state.is_idle:
        raise CommandError("A turn is under way. Stop it first.")
    if not session.ownership:
        raise CommandError("Another command runs this session. Undo it there.")


def _kept(reversal: Reversal) -> list[str]:
    return sorted(path.decode(errors="replace") for path in reversal.kept)


async def _diff(store: Store, changes: Step) -> str:
    shown = list(changes.items())[:MOST_FILES_DIFFED]
    contents = await store.load(v.blob for _, pair in shown for v in pair if v)
    parts = []
    for position, (path, (old, new)) in enumerate(changes.items()):
        name = path.decode(errors="replace")
        if old and new and old.mode != new.mode:
            parts.append(f"{name}: mode {stat.filemode(old.mode)} to {stat.filemode(new.mode)}\n")
        if old and new and old.blob == new.blob:
            continue
        texts = [contents.get(v.blob, b"") if v else None for v in (old, new)]
        is_text = all(len(t) <= LARGEST_DIFFED and b"\0" not in t for t in texts if t)
        if is_text and position < MOST_FILES_DIFFED:
            parts.append(unified_diff(name, *texts))
        else:
            parts.append(
                f"{name}: {'changed' if old and new else 'deleted' if old else 'created'}\n"
            )
    return "".join(parts)
