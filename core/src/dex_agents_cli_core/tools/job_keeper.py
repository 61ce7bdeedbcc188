"""The process that runs one background job, keeps its log and records how it ended."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress

from dex_agents_cli_core.masking import protect_value
from dex_agents_cli_core.processes import run_process
from dex_agents_cli_core.tools.jobs import Job
from dex_agents_cli_core.tools.output import MaskedText, OutputFile
from dex_agents_cli_core.tools.shell import describe_exit

LOG_BYTES = 8 * 2**20


class Log:
    """Two files, so that the newest output is kept and the size stays capped."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._file = OutputFile(job.file("log"))

    def write(self, text: str) -> None:
        with suppress(OSError):  # A full disk costs the log, not the job.
            if self._file.size >= LOG_BYTES:
                self._file.close()
                self._file.path.replace(self._job.file("old.log"))
                self._file = OutputFile(self._job.file("log"))
            self._file.write(text)


async def keep(job: Job, argv: list[str], cwd: str) -> str:
    log, stdout, stderr = Log(job), MaskedText(), MaskedText()
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    try:
        outcome = await run_process(
            argv,
            cwd=cwd,
            env=os.environ,
            on_stdout=lambda data: log.write(stdout.feed(data)),
            on_stderr=lambda data: log.write(stderr.feed(data)),
            stop=stop,
        )
    except OSError as error:
        return f"could not start: {error}"
    log.write(stdout.feed(b"", final=True) + stderr.feed(b"", final=True))
    return describe_exit(outcome.code)


def main() -> None:
    session_id, job_id, argv, cwd, secrets = json.load(sys.stdin)
    for value, name in secrets.items():
        protect_value(name, value)
    # The starter waits for the parent, and so has no child left to reap.
    if os.fork():
        os._exit(0)
    job = Job(session_id, job_id)
    job.record_end(asyncio.run(keep(job, argv, cwd)))


if __name__ == "__main__":
    main()
