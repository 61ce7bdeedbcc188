"""A worker in a pool. Temporal decides where a session runs; the lease decides who may run it."""

import asyncio
import logging
import time
from contextlib import suppress
from datetime import timedelta

from temporalio import activity, runtime
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.session.journal.base import JournalError
from dex_agents_cli_core.session.journal.postgres.leases import LEASE_SECONDS
from dex_agents_cli_core.tasks import cancel, first_of
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.workers.finding import SWEEP_SECONDS, Finder
from dex_agents_cli_core.workers.host import Host
from dex_agents_cli_core.workers.workflow import RUN_SESSION, SessionWorkflow

HEARTBEAT_SECONDS = 1
CALL_TIMEOUT = timedelta(seconds=5)
WAKES_AT_ONCE = 16
REMINDER_SECONDS = 30
"""Temporal keeps what it is told, so a reminder is needed only if a worker could not run it."""
POLLERS = PollerBehaviorSimpleMaximum(16)
"""A task queue has four partitions, and one that nobody polls passes on ten tasks a second."""

log = logging.getLogger(__name__)


async def connect(address: str) -> Client:
    """The namespace, API key and TLS files come from Temporal's own TEMPORAL_* variables."""
    logs = runtime.LoggingConfig("ERROR", runtime.LogForwardingConfig(log))
    logged = runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=logs))
    try:
        options = ClientConfig.load_client_connect_config(disable_file=True)
        options["target_host"] = address
        client = await Client.connect(**options, runtime=logged, connect_timeout=CALL_TIMEOUT)
        request = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(request, timeout=CALL_TIMEOUT)
    except (RuntimeError, ValueError, OSError, RPCError) as error:
        cause = one_line(str(error), 300)
        raise CommandError(f"Could not use Temporal at {address}: {cause}") from error
    return client


class PoolWorker:
    def __init__(self, host: Host, client: Client) -> None:
        self._host, self._client, self._journal = host, client, host.agent.journal
        self._environment = host.agent.origin.environment
        self._queue = f"dex-{self._environment}"

    async def serve(self) -> None:
        """Returns once the host is drained."""
        worker = Worker(
            self._client,
            task_queue=self._queue,
            workflows=[SessionWorkflow],
            activities=[self._run_session],
            workflow_runner=UnsandboxedWorkflowRunner(),
            # A workflow waits this long for the worker that last ran it, which may be dead.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            nonsticky_to_sticky_poll_ratio=0.5,
            max_concurrent_activities=self._host.concurrency,
            workflow_task_poller_behavior=POLLERS,
            activity_task_poller_behavior=POLLERS,
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=2 * HEARTBEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(days=1),
        )
        polling = asyncio.create_task(worker.run())

        async def until_draining() -> None:
            await asyncio.wait(
                [polling, asyncio.create_task(self._host.draining.wait())],
                return_when=asyncio.FIRST_COMPLETED,
            )

        try:
            await first_of(until_draining(), self._dispatch())
        finally:
            stopping = asyncio.create_task(worker.shutdown())
        self._host.drain()
        await self._host.drained()
        # Temporal may be away. It then learns that this worker left from the missed heartbeats.
        await asyncio.wait([stopping], timeout=CALL_TIMEOUT.total_seconds())
        await cancel([stopping])
        if polling.done():
            polling.result()

    @activity.defn(name=RUN_SESSION)
    async def _run_session(self, session: str) -> None:
        """Temporal cancels this when it has lost track of it. That must not cut a tool short."""
        await first_of(self._run_when_free(session), _keep_heartbeating())
        if self._host.draining.is_set():
            raise ApplicationError(
                "The worker is leaving.", category=ApplicationErrorCategory.BENIGN
            )

    async def _run_when_free(self, session: str) -> None:
        # A dead worker's lease may outlast its heartbeat by a moment.
        deadline = time.monotonic() + (LEASE_SECONDS if activity.info().attempt > 1 else 0)
        while time.monotonic() < deadline and await self._is_elsewhere(session):
            await asyncio.sleep(0.2)
        await asyncio.wait([self._host.start(session)])

    async def _is_elsewhere(self, session: str) -> bool:
        if session in self._host.running or self._host.draining.is_set():
            return False
        return await self._journal.is_owned(session)

    async def _dispatch(self) -> None:
        """One worker of the pool at a time tells Temporal of the journal's work."""
        while True:
            with suppress(JournalError):
                if role := await self._journal.own(f".dispatcher-{self._environment}"):
                    finder = Finder(self._journal, self._environment, REMINDER_SECONDS)
                    try:
                        await first_of(finder.offer_to(self._wake_all), role.lost())
                    finally:
                        await role.release()
            await asyncio.sleep(SWEEP_SECONDS)

    async def _wake_all(self, sessions: list[str]) -> list[str]:
        for start in range(0, len(sessions), WAKES_AT_ONCE):
            try:
                await asyncio.gather(*map(self._wake, sessions[start : start + WAKES_AT_ONCE]))
            except RPCError as error:
                log.warning("Temporal did not take a session: %s", error)
                await asyncio.sleep(SWEEP_SECONDS)
                return sessions[:start]
        return sessions

    async def _wake(self, session: str) -> None:
        await self._client.start_workflow(
            SessionWorkflow.run,
            session,
            id=f"{self._queue}/{session}",
            task_queue=self._queue,
            start_signal="wake",
            # How long a frozen worker can sit on the workflow's next step.
            task_timeout=timedelta(seconds=5),
            rpc_timeout=CALL_TIMEOUT,
        )


async def _keep_heartbeating() -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(HEARTBEAT_SECONDS)
