"""The `worker` subcommand: run this environment's sessions that have work and no owner."""

import asyncio
import logging
import resource
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import tell
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.extras import needing
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.models.routes import missing_key
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.workers.finding import serve_from_journal
from dex_agents_cli_core.workers.host import Host
from dex_agents_cli_core.workers.presence import present

SESSIONS_AT_ONCE = 50
PROCESSES_AT_ONCE = 8
"""For a harness that keeps a process for each session."""
FILES_PER_SESSION = 16
SECONDS_BETWEEN_NOTICES = 60


class _OutageNotices(logging.Handler):
    """Shows that the journal or Temporal is away, which is otherwise only in the log."""

    _quiet_until = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + SECONDS_BETWEEN_NOTICES
            tell(one_line(mask(record.getMessage()), 300))


async def run(invocation: Invocation) -> int:
    arguments, spec = invocation.arguments, invocation.spec
    if arguments.no_persist:
        raise UsageError("A worker runs stored sessions, so it takes no --no-persist.")
    usual = PROCESSES_AT_ONCE if spec.keeps_process else SESSIONS_AT_ONCE
    concurrency = arguments.concurrency or usual
    _allow_open_files(256 + FILES_PER_SESSION * concurrency)
    async with invocation.agent() as agent, aclosing(Host(agent, concurrency, tell)) as host:
        agent.is_worker = True
        # Without its key, a worker would take every turn and fail it.
        if problem := missing_key(spec.route(agent.options.model or agent.config.model)):
            raise UsageError(problem)
        serve = await _way_to_serve(host)
        _drain_on_signals(host)
        for part in ("workers", "session.journal"):
            logging.getLogger(f"dex_agents_cli_core.{part}").addHandler(_OutageNotices())
        async with present(agent.journal, agent.origin):
            tell(
                f"Ready: up to {concurrency} sessions at once in {agent.config.workspace}, "
                f"with --permissions {agent.mode}."
            )
            await serve()
    return 0


async def _way_to_serve(host: Host) -> Callable[[], Awaitable[None]]:
    if not (address := host.agent.config.temporal):
        return partial(serve_from_journal, host)
    with needing("temporalio", "dex.temporal"):
        from dex_agents_cli_core.workers.pool import PoolWorker, connect

    return PoolWorker(host, await connect(address)).serve


def _drain_on_signals(host: Host) -> None:
    task = asyncio.current_task()

    def leave() -> None:
        if task and host.draining.is_set():
            task.cancel()
        else:
            host.drain()
            tell("Finishing the tools that are running. Signal again to leave at once.")

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, leave)


def _allow_open_files(wanted: int) -> None:
    """macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < wanted:
        with suppress(ValueError, OSError):
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
