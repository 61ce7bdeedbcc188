"""The interface that every journal has, and the rules they share."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.session.events import (
    FORMAT_VERSION,
    Entry,
    Live,
    SessionStarted,
    decode_entry,
    event_type,
    unique_key,
)
from dex_agents_cli_core.session.journal.summary import Summary, summarize

Watcher = Callable[[str, Live | None], None]
"""Gets a session's id, and live output or None for "there may be new entries"."""


class JournalError(CommandError):
    """The journal could not be read or written. Nothing was partly written."""


class NewerFormat(JournalError):
    def __init__(self, where: str) -> None:
        super().__init__(f"{where} was written by a newer release. Upgrade to open it.")


class OwnershipLost(JournalError):
    def __init__(self, session: str) -> None:
        super().__init__(f"Another process has taken over session {session}.")


class AlreadyRecorded(Exception):
    """An event with the same unique key is in the journal, so nothing was appended."""


class UnknownSession(UsageError):
    def __init__(self, session: str) -> None:
        super().__init__(f"There is no session {session}. The sessions subcommand lists them.")


class Ownership(Protocol):
    async def lost(self) -> None:
        """Return once another process may own the session."""

    async def release(self) -> None: ...


class Journal(Protocol):
    async def append(
        self, session: str, drafts: Sequence[Entry], after: int, owner: Ownership | None = None
    ) -> list[Entry]:
        """Number and commit the drafts, all or none. Returns every entry past `after`."""

    async def read(self, session: str, after: int = 0) -> list[Entry]: ...

    async def summary(self, session: str) -> Summary | None: ...

    async def summaries(
        self,
        environment: str | None = None,
        *,
        containing: str | None = None,
        with_work: bool = False,
        limit: int | None = None,
    ) -> list[Summary]:
        """Most recently updated first. `containing` searches messages and replies, in any case."""

    async def own(self, session: str) -> Ownership | None:
        """Become the one owner, or return None at once if there is another."""

    async def is_owned(self, session: str) -> bool: ...

    async def owned(self, sessions: Sequence[str]) -> set[str]: ...

    async def delete(self, session: str) -> None: ...

    def publish(self, session: str, live: Live) -> None:
        """Tell watchers in other processes, if that is possible without waiting."""

    async def watch(self, session: str | None, watcher: Watcher) -> Callable[[], None]:
        """Follow one session, or changes to all without live output. Returns the way to stop."""

    async def aclose(self) -> None: ...


class Row(NamedTuple):
    session: str
    seq: int
    type: str
    key: str | None
    body: str


def prepare_append(
    session: str, summary: Summary | None, drafts: Sequence[Entry]
) -> tuple[list[Row], list[Entry], Summary]:
    """The rows to insert, their entries as a later read will give them, and the new summary."""
    if summary is None:
        if not isinstance(drafts[0].event, SessionStarted):
            raise UnknownSession(session)
        summary = Summary(session)
    rows, entries = [], []
    for seq, draft in enumerate(drafts, summary.last_seq + 1):
        body = encode_json(replace(draft, seq=seq))
        entry = decode_entry(body)
        rows.append(
            Row(session, seq, event_type(entry.event), unique_key(entry.event), body.decode())
        )
        entries.append(entry)
        summary = summarize(summary, entry)
    return rows, entries, summary


def decode_entries(session: str, bodies: Iterable[str]) -> list[Entry]:
    entries = []
    for body in bodies:
        try:
            entry = decode_entry(body)
        except msgspec.ValidationError as error:
            raise NewerFormat(f"Session {session} ({error})") from error
        except msgspec.DecodeError as error:
            raise JournalError(f"Session {session} has a damaged entry: {error}") from error
        if entry.v > FORMAT_VERSION:
            raise NewerFormat(f"Session {session}")
        entries.append(entry)
    return entries
