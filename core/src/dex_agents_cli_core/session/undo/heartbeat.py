"""Tells the next owner until when this one was at work, even after `kill -9`."""

import asyncio
from contextlib import suppress

from dex_agents_cli_core.paths import private_folder, session_folder

BEAT_SECONDS = 0.25
SLACK_SECONDS = 1


class Heartbeat:
    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._next: asyncio.TimerHandle | None = None

    def beat(self) -> None:
        self.close()
        with suppress(OSError):
            (private_folder("sessions", self._session_id) / "heartbeat").touch(0o600)
        self._next = asyncio.get_running_loop().call_later(BEAT_SECONDS, self.beat)

    def close(self) -> None:
        if self._next:
            self._next.cancel()

    def ended_at(self) -> float:
        return (session_folder(self._session_id) / "heartbeat").stat().st_mtime + SLACK_SECONDS
