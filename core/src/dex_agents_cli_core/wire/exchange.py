"""One step is one HTTP request, made through a client that we hand to the framework."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from types import ModuleType
from typing import Any, TypeVar

from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.wire.memo import ShortRequest

Key = TypeVar("Key", bound=Hashable)
Made = TypeVar("Made")

_MODEL_PATHS = ("/chat/completions", "/responses", "/messages", ":streamGenerateContent")
_CONNECT_SECONDS = 15
_TRAILING_SECONDS = 0.05
_IDLE_CONNECTION_SECONDS = 30


class _Body:
    """A response's stream, which the step closes in place of the framework.

    Some frameworks hang up just short of its end, which would cost the next round a new connection.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._chunks: AsyncIterator[bytes] = aiter(stream)
        self.failure: ModelError | None = None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._chunks:
                yield chunk
        except Exception as error:
            self.failure = ModelError("transient", f"the connection broke: {_reason(error)}")
            raise

    async def aclose(self) -> None:
        return None

    async def release(self, *, finished: bool) -> None:
        import asyncio

        try:
            if finished:
                with suppress(Exception):
                    async with asyncio.timeout(_TRAILING_SECONDS):
                        async for _ in self._chunks:
                            pass
        finally:
            await self._stream.aclose()


class Exchange:
    """Requests and responses here are those of httpx or of httpx2, which share no type."""

    def __init__(self, short: ShortRequest) -> None:
        self.short = short
        self.body: _Body | None = None
        self.failure: ModelError | None = None

    async def send(
        self, request: Any, send: Callable[[Any], Awaitable[Any]], body_type: type[_Body]
    ) -> Any:
        if self.failure or self.body:
            # Some clients resend by themselves, whatever their retry setting.
            raise ModelError.cut_off()
        if request.url.scheme not in ("http", "https"):
            self.failure = ModelError("request", "the base URL must begin with http:// or https://")
            raise ValueError(request.url.scheme)
        # A key read from a file often ends in a line break, which no header may hold.
        headers = [
            (name, value.strip())
            for name, value in request.headers.raw
            if name.lower() != b"content-length"
        ]
        whole = type(request)(
            request.method,
            request.url,
            headers=headers,
            content=self.short.complete(request.content),
            extensions=request.extensions,
        )
        try:
            response = await send(whole)
        except Exception as error:
            host = request.url.netloc.decode()
            self.failure = ModelError("transient", f"no answer from {host}: {_reason(error)}")
            raise
        if response.is_error:
            await response.aread()
            self.failure = ModelError.from_response(
                response.status_code, response.text, response.headers
            )
        else:
            self.body = response.stream = body_type(response.stream)
        return response


def _reason(error: Exception) -> str:
    return str(error) or type(error).__name__


current_exchange: ContextVar[Exchange] = ContextVar("exchange")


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

    class Body(_Body, httpx.AsyncByteStream):  # type: ignore[name-defined, misc]
        pass

    class ProviderClient(httpx.AsyncClient):  # type: ignore[name-defined, misc]
        async def send(self, request: Any, **options: Any) -> Any:
            send = super().send
            exchange = current_exchange.get(None)
            if exchange is None or not request.url.path.endswith(_MODEL_PATHS):
                return await send(request, **options)
            return await exchange.send(request, lambda whole: send(whole, **options), Body)

    return ProviderClient(
        # The session watches for a stalled reply.
        timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx.Limits(keepalive_expiry=_IDLE_CONNECTION_SECONDS),
    )
