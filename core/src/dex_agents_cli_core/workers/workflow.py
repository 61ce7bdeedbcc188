"""What Temporal runs for a session. Its history holds the session's id and nothing else."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

RUN_SESSION = "run_session"
HEARTBEAT_TIMEOUT = timedelta(seconds=5)


@workflow.defn(name="dex_session")
class SessionWorkflow:
    """Ends when the session is idle or waits for a person. New work starts it again."""

    def __init__(self) -> None:
        self._is_awake = True

    @workflow.signal
    def wake(self) -> None:
        self._is_awake = True

    @workflow.run
    async def run(self, session: str) -> None:
        while self._is_awake:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(session)
            self._is_awake = False
            await workflow.execute_activity(
                RUN_SESSION,
                session,
                # Temporal requires a limit. The heartbeat is what finds a dead worker.
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=RetryPolicy(timedelta(seconds=0.5), backoff_coefficient=1),
            )
