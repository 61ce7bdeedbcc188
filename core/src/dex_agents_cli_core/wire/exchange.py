"""One step is one HTTP request, made through a client that we hand to the framework."""

import os
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from types import ModuleType
from typing import Any, Generic, TypeVar

from dex_agents_cli_core.messages import Assistant, Message, ToolSpec
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.seam import Emit, Harness, StepSettings
from dex_agents_cli_core.wire.memo import Encoded, ShortRequest

Agent = TypeVar("Agent")
Key = TypeVar("Key", bound=Hashable)
Made = TypeVar("Made")

_CONNECT_SECONDS = 15
_IDLE_CONNECTION_SECONDS = 30


class _Exchange:
    """Requests and responses here are those of httpx or of httpx2, which share no type."""

    def __init__(self, short: ShortRequest) -> None:
        self.short = short
        self.response: Any = None
        self.failure: ModelError | None = None

    async def send(self, request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
        if self.failure or self.response is not None:
            # Some clients resend by themselves, whatever their retry setting.
            raise ModelError.cut_off()
        headers = request.headers.copy()
        del headers["content-length"]
        whole = type(request)(
            request.method,
            request.url,
            headers=headers,
            content=self.short.complete(request.content),
            extensions=request.extensions,
        )
        try:
            self.response = response = await send(whole)
        except Exception as error:
            reason = str(error) or type(error).__name__
            host = request.url.netloc.decode()
            self.failure = ModelError("transient", f"no answer from {host}: {reason}")
            raise
        if response.is_error:
            await response.aread()
            self.failure = ModelError.from_response(
                response.status_code, response.text, response.headers
            )
        return response


_exchange: ContextVar[_Exchange] = ContextVar("exchange")


class HttpHarness(Harness, Generic[Agent]):
    """A harness whose framework sends its request through `provider_client`.

    It gains rounds of flat cost, the provider's own errors, no hidden second request, and a request
    that is closed when its step is cancelled. With any other client it is a plain harness.
    """

    reuses_encoding = True
    """False gives the framework the whole history, for one whose encoding depends on all of it."""
    _last: Encoded | None = None
    _agent: tuple[list[ToolSpec], StepSettings, Agent] | None = None

    @abstractmethod
    def make_agent(self, tools: Sequence[ToolSpec], settings: StepSettings) -> Agent:
        """Called again only when these change. `tools` may leave out those encoded before."""

    @abstractmethod
    async def reply(self, agent: Agent, history: Sequence[Message], emit: Emit) -> Assistant:
        """Run the agent up to its reply. `history` may leave out what was encoded before."""

    async def step(
        self,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        emit: Emit,
    ) -> Assistant:
        short = ShortRequest(history, tools, settings, self._last)
        if self._agent is None or self._agent[:2] != (list(short.tools), settings):
            self._agent = (list(short.tools), settings, self.make_agent(short.tools, settings))
        exchange = _Exchange(short)
        token = _exchange.set(exchange)
        try:
            reply = await self.reply(self._agent[2], short.history, emit)
        except Exception:
            if exchange.failure is None:
                raise
        finally:
            _exchange.reset(token)
            if exchange.response is not None:
                await exchange.response.aclose()
        # The framework's own exception may have lost the status, the body or the headers.
        if exchange.failure:
            raise exchange.failure
        self._last = short.encoded if self.reuses_encoding else None
        return reply


def per_process(make: Callable[[Key], Made]) -> Callable[[Key], Made]:
    """Shares a client between conversations. Making one blocks the loop while certificates load."""

    @lru_cache(maxsize=8)
    def cached(key: Key, _loop: object, _environment: object) -> Made:
        return make(key)

    def shared(key: Key) -> Made:
        import asyncio

        return cached(key, asyncio.get_running_loop(), tuple(os.environ.items()))

    return shared


@per_process
def provider_client(httpx: ModuleType) -> Any:
    """The AsyncClient to hand to a framework. Pass the library that it uses: httpx or httpx2."""
    import logging

    # Frameworks log warnings, which with no handler anywhere would go to the terminal.
    logging.lastResort = logging.NullHandler()

    class ProviderClient(httpx.AsyncClient):  # type: ignore[name-defined, misc]
        async def send(self, request: Any, **options: Any) -> Any:
            send = super().send
            exchange = _exchange.get(None)
            if exchange is None or request.method != "POST":
                return await send(request, **options)
            return await exchange.send(request, lambda whole: send(whole, **options))

    return ProviderClient(
        # The session watches for a stalled reply.
        timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx.Limits(keepalive_expiry=_IDLE_CONNECTION_SECONDS),
    )
