"""The tools that start, read, stop and list background commands."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack

from msgspec.structs import replace

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.messages import ToolResult, ToolSpec
from dex_agents_cli_core.ties import Tie
from dex_agents_cli_core.tools.arguments import checked, counted, parameter, parameters
from dex_agents_cli_core.tools.base import Arguments, CallContext, Proposal, Tool, ToolError
from dex_agents_cli_core.tools.jobs import Job, all_jobs, find_job
from dex_agents_cli_core.tools.shell import (
    COMMAND,
    MOST_SECONDS,
    OUTSIDE_SANDBOX,
    command_line,
    propose_command,
)
from dex_agents_cli_core.tools.workspace import reporting

MOST_RUNNING = 32
DEFAULT_LINES = 100
JOB_ID = parameter("string", "The id that start_background_command returned.")


async def stop_all(session_id: str) -> None:
    await asyncio.gather(*(job.stop() for job in all_jobs(session_id) if job.running()))


def propose_job(context: CallContext, command: str, outside_sandbox: bool = False) -> Proposal:
    proposal = propose_command(context, command, outside_sandbox)
    if context.sandboxed and not outside_sandbox:
        return proposal
    lasting = "It keeps running in the background, even after this program exits."
    return replace(proposal, caution=" ".join(filter(None, (proposal.caution, lasting))))


class BackgroundJobs:
    """A ToolSource. Closing it ends the sandboxed jobs, which nobody approved, and no others."""

    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._sandboxed: dict[Job, AsyncExitStack] = {}
        self._tools = (_Start(self), _Read(self), _Stop(self), _List(self))

    async def tools(self, config: Config) -> Sequence[Tool]:
        return self._tools if config.shell else ()

    async def start(self, context: CallContext, command: str, shell: str = "/bin/sh") -> ToolResult:
        if sum(job.running() for job in all_jobs(self._session_id)) >= MOST_RUNNING:
            raise ToolError(f"{MOST_RUNNING} background commands are running. Stop one first.")
        job = Job(self._session_id, context.idempotency_key[:8])
        with reporting("The command could not start"):
            async with AsyncExitStack() as held:
                argv = held.enter_context(command_line(context, command, shell))
                tie = await held.enter_async_context(Tie()) if context.sandboxed else None
                workspace = context.config.workspace
                try:
                    await job.start(mask(command), argv, workspace, tie.environment if tie else {})
                except asyncio.CancelledError:
                    await job.stop()
                    raise
                if tie:
                    self._sandboxed[job] = held.pop_all()
        text = f"Started background command {job.id}. Its log is {job.file('log')}"
        if tie:
            text += (
                "\nIt has a sandbox of its own, so neither other commands nor the user can reach "
                "its ports. For that, start it outside the sandbox, and call it from there too."
            )
        return ToolResult(text, summary=f"started {job.id}")

    async def read(self, id: str, lines: int = DEFAULT_LINES, wait_seconds: int = 0) -> ToolResult:
        job, deadline = find_job(self._session_id, id), time.monotonic() + wait_seconds
        while job.running() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        status = job.status()
        if status != "running":
            await self._release(job)
        output = job.last_lines(lines)
        shown = f"The end of {job.file('log')}:\n{output}" if output else "It has printed nothing."
        return ToolResult(f"Status: {status}\n{shown}", summary=status)

    async def stop(self, id: str) -> ToolResult:
        await find_job(self._session_id, id).stop()
        return await self.read(id, lines=20)

    def listing(self) -> ToolResult:
        jobs = all_jobs(self._session_id)
        lines = [f"{job.id} ({job.status()}): {job.command[:200]}" for job in jobs[-100:]]
        text = "\n".join(lines) or "This session has no background commands."
        return ToolResult(text, summary=counted(len(jobs), "command"))

    async def aclose(self) -> None:
        await asyncio.gather(*map(self._release, list(self._sandboxed)))

    async def _release(self, job: Job) -> None:
        if held := self._sandboxed.pop(job, None):
            await held.aclose()


class _JobTool(Tool):
    def __init__(self, jobs: BackgroundJobs) -> None:
        self.jobs = jobs

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        given = checked(arguments, self.spec.parameters)
        if "id" not in given:
            return Proposal()
        return Proposal(f"{given['id']}: {find_job(context.session_id, given['id']).command}")


class _Start(_JobTool):
    spec = ToolSpec(
        "start_background_command",
        "Start a server, watcher or other long command, and return its id at once. It has no time "
        "limit and is never restarted. Keep it in the foreground: no & and no daemon mode.",
        parameters("command", command=COMMAND, outside_sandbox=OUTSIDE_SANDBOX),
        group="shell",
        subject="command",
    )

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        return propose_job(context, **checked(arguments, self.spec.parameters))

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        return await self.jobs.start(context, checked(arguments, self.spec.parameters)["command"])


class _Read(_JobTool):
    spec = ToolSpec(
        "read_background_command",
        "Show a background command's status and its latest output.",
        parameters(
            "id",
            id=JOB_ID,
            lines=parameter("integer", f"How many lines. Default {DEFAULT_LINES}.", minimum=1),
            wait_seconds=parameter(
                "integer", "First wait this long for it to end.", minimum=0, maximum=MOST_SECONDS
            ),
        ),
        group="shell",
        effect="read",
    )

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        return await self.jobs.read(**checked(arguments, self.spec.parameters))


class _Stop(_JobTool):
    spec = ToolSpec(
        "stop_background_command",
        "End a background command and all that it started.",
        parameters("id", id=JOB_ID),
        group="shell",
        effect="idempotent_write",
    )

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        return await self.jobs.stop(**checked(arguments, self.spec.parameters))


class _List(_JobTool):
    spec = ToolSpec(
        "list_background_commands",
        "List this session's background commands, with their ids and status.",
        parameters(),
        group="shell",
        effect="read",
    )

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        return self.jobs.listing()
