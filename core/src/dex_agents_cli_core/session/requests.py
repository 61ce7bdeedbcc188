"""Model requests, with the only retry layer there is."""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TypeVar

from dex_agents_cli_core.config.model import Limits
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.messages import Assistant, Delta, Message, ToolSpec
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.link import ModelLink
from dex_agents_cli_core.models.routes import missing_key
from dex_agents_cli_core.models.seam import Route, StepSettings
from dex_agents_cli_core.session.events import Live
from dex_agents_cli_core.session.failure import TurnFailure
from dex_agents_cli_core.session.session import Session

FIRST_WAIT_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30
LONGEST_RETRY_AFTER_SECONDS = 120
LONGEST_REPLY = 8_000_000

T = TypeVar("T")


def explain(error: ModelError, route: Route) -> TurnFailure:
    keys = [name for name in route.key_variables if os.environ.get(name)]
    lead = {
        "key": f"The provider refused the key in {keys[0]}" if keys else "The provider wants a key",
        "quota": "The provider's quota is used up",
        "context": "The message does not fit in the model's context window",
    }.get(error.kind, "The model request failed")
    return TurnFailure(mask(f"{lead} ({error})"), retryable=error.kind != "context")


@dataclass
class Requester:
    session: Session
    thread: str
    link: ModelLink
    route: Route
    limits: Limits

    async def native_tools(self) -> Sequence[ToolSpec]:
        return await self._retrying(self.link.native_tools)

    async def step(
        self,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        *,
        shown: bool = True,
    ) -> Assistant:
        if problem := missing_key(self.route):
            raise TurnFailure(problem, retryable=True)
        await self.native_tools()
        return await self._retrying(partial(self._attempt, history, tools, settings, shown))

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for retries in count(1):
            try:
                return await attempt()
            except ModelError as error:
                if error.kind != "transient" or retries > self.limits.model_retries:
                    raise
                wait = _wait_before(retries, error)
                progress = f"retry {retries} of {self.limits.model_retries} in {wait:.1f} s"
                cause = str(error).rstrip(".")
                self.session.publish(Live("retry", mask(f"{cause}; {progress}"), self.thread))
            await asyncio.sleep(wait)
        raise AssertionError

    async def _attempt(
        self,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        shown: bool,
    ) -> Assistant:
        clock, patience = asyncio.get_running_loop().time, self.limits.stall_seconds
        deadline, extended, size = asyncio.timeout(patience), clock(), 0

        def emit(delta: Delta) -> None:
            nonlocal extended, size
            if deadline.expired() or size > LONGEST_REPLY:
                return
            if (size := size + len(delta.text)) > LONGEST_REPLY:
                deadline.reschedule(0)
                return
            # A new timer for every chunk would cost more than the chunk.
            if clock() - extended > patience / 20:
                extended = clock()
                deadline.reschedule(extended + patience)
            if shown and delta.text:
                self.session.publish(Live(delta.kind, delta.text, self.thread))

        try:
            async with deadline:
                return await self.link.step(self.route, history, tools, settings, emit)
        except TimeoutError:
            if size > LONGEST_REPLY:
                raise ModelError(
                    "request", f"the reply passed {LONGEST_REPLY:,} characters"
                ) from None
            raise ModelError("transient", f"the model sent nothing for {patience:g} s") from None


def _wait_before(retry: int, error: ModelError) -> float:
    if error.retry_after is None:
        backoff = min(FIRST_WAIT_SECONDS * 2.0 ** min(retry - 1, 10), LONGEST_BACKOFF_SECONDS)
        return backoff * random.uniform(0.75, 1.25)
    if error.retry_after > LONGEST_RETRY_AFTER_SECONDS:
        asked = f"the provider asks for a wait of {error.retry_after:,.0f} s: {error}"
        raise ModelError("quota", asked) from error
    return error.retry_after
