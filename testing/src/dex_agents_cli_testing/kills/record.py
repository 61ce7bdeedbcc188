"""What a session has committed, read from its database with none of the product's code."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Record:
    entries: list[Any]

    @classmethod
    def read(cls, database: Path, session: str) -> "Record":
        if not database.exists():
            return cls([])
        # Read-only, so that tidying up after a kill is left to the command.
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", timeout=30, uri=True)) as db:
            if not db.execute("PRAGMA user_version").fetchone()[0]:
                return cls([])
            rows = db.execute("SELECT body FROM events WHERE session = ? ORDER BY seq", (session,))
            return cls([json.loads(body) for (body,) in rows])

    def events(self, type: str) -> list[Any]:
        return [entry["event"] for entry in self.entries if entry["event"]["type"] == type]

    def refs(self, type: str) -> set[str]:
        return {event["call"] for event in self.events(type)}

    @property
    def is_idle(self) -> bool:
        return len(self.events("message")) == len(self.events("turn_ended"))

    @property
    def asked(self) -> set[str]:
        return {event["call"] for event in self.events("call_proposed") if event.get("asks")}

    @property
    def waiting(self) -> set[str]:
        return self.asked - self.refs("decision") - self.refs("tool_finished")

    @property
    def running(self) -> set[str]:
        """The calls that may change something, and have begun but not ended."""
        begun = {e["call"] for e in self.events("tool_started") if e["effect"] != "read"}
        return begun - self.refs("tool_finished")

    @property
    def calls(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for entry in self.entries:
            if entry["event"]["type"] == "reply":
                blocks = entry["event"]["message"]["content"]
                calls = (block for block in blocks if block["type"] == "tool_call")
                found |= {f"{entry['seq']}.{place}": call for place, call in enumerate(calls)}
        return found

    @property
    def statuses(self) -> dict[str, str]:
        ends = self.events("tool_finished")
        return {end["call"]: end["result"].get("status", "succeeded") for end in ends}
