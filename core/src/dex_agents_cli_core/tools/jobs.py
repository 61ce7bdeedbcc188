"""Background jobs as they stand on disk, where any later process finds them.

Each job has a keeper process that writes its log and holds a lock on its record for as long as it
lives. No pid is stored, so none can be mistaken after it is reused.
"""

import asyncio
import fcntl
import hashlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from dex_agents_cli_core.masking import secret_values, tool_environment
from dex_agents_cli_core.paths import private_folder, session_folder
from dex_agents_cli_core.ties import GRACE_SECONDS, end_tree, mark_variable
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.output import OutputFile

TAIL_BYTES = 30_000


@dataclass(frozen=True)
class Job:
    session_id: str
    id: str

    def file(self, suffix: str) -> Path:
        return session_folder(self.session_id) / "jobs" / f"{self.id}.{suffix}"

    @property
    def mark(self) -> int:
        return int.from_bytes(hashlib.sha256(os.fsencode(self.file("command"))).digest()[:7])

    @property
    def command(self) -> str:
        return self.file("command").read_text(errors="replace")

    def running(self) -> bool:
        with self.file("command").open() as record:
            try:
                fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def status(self) -> str:
        if self.running():
            return "running"
        return _tail(self.file("end")).decode(errors="replace") or "ended, outcome unknown"

    def last_lines(self, count: int) -> str:
        data = _tail(self.file("log"))
        if len(data) < TAIL_BYTES:
            data = (_tail(self.file("old.log")) + data)[-TAIL_BYTES:]
        return "\n".join(data.decode(errors="replace").removesuffix("\n").split("\n")[-count:])

    async def start(
        self, command: str, argv: Sequence[str], cwd: Path, tie: Mapping[str, str]
    ) -> None:
        """`tie` is a Tie's environment, for a job that must not outlive this process."""
        private_folder("sessions", self.session_id, "jobs")
        try:
            record = os.open(self.file("command"), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError as error:
            raise ToolError(f"This call already started job {self.id}.") from error
        try:
            fcntl.flock(record, fcntl.LOCK_EX)
            os.write(record, command.encode())
            starter = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "dex_agents_cli_core.tools.job_keeper"),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[record],
                cwd="/",
                env={**tool_environment(), **tie, mark_variable(self.mark): "1"},
                start_new_session=True,
            )
        finally:
            os.close(record)
        order = [self.session_id, self.id, argv, str(cwd), secret_values()]
        await starter.communicate(json.dumps(order).encode())
        if starter.returncode:
            raise ToolError(f"The job's keeper did not start (exit {starter.returncode}).")

    async def stop(self) -> None:
        from dex_agents_cli_core.process_tree import ProcessTree

        was_running = self.running()
        # Longer than the keeper's own grace, so that it can finish the log.
        await end_tree(ProcessTree(self.mark), 3 * GRACE_SECONDS)
        if was_running:
            self.record_end("stopped")

    def record_end(self, ending: str) -> None:
        with suppress(OSError), closing(OutputFile(self.file("end"))) as file:
            file.write(ending)


def all_jobs(session_id: str) -> list[Job]:
    records = (session_folder(session_id) / "jobs").glob("*.command")
    return [Job(session_id, path.stem) for path in sorted(records, key=os.path.getmtime)]


def find_job(session_id: str, job_id: str) -> Job:
    job = Job(session_id, job_id)
    if not re.fullmatch(r"[0-9a-f]{1,32}", job_id) or not job.file("command").is_file():
        raise ToolError(f"This session has no background command {job_id[:40]!r}.")
    return job


def _tail(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL_BYTES))
            return file.read(TAIL_BYTES)
    except FileNotFoundError:
        return b""
