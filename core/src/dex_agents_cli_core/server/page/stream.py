"""The one stream of server-sent events that keeps a page current."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack, aclosing, suppress

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.server.page.rendering import Json
from dex_agents_cli_core.server.page.viewer import Reader
from dex_agents_cli_core.server.site import Site, site_of
from dex_agents_cli_core.session.journal.base import JournalError, UnknownSession

HEARTBEAT_SECONDS = 15
FRAME_SECONDS = 0.03


async def events(request: Request) -> Response:
    site = site_of(request)

    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(_updates(site, request.query_params.get("session"))) as updates:
            try:
                async for update in updates:
                    if not site.access.identify(request.state.credential):
                        return
                    yield _frame(update)
            except UnknownSession:
                yield _frame({"gone": True})
            except JournalError as error:
                yield _frame({"problem": str(error)})

    headers = {"X-Accel-Buffering": "no"}
    return StreamingResponse(frames(), media_type="text/event-stream", headers=headers)


def _frame(update: Json) -> bytes:
    return b"data: " + encode_json(update) + b"\n\n"


async def _updates(site: Site, session_id: str | None) -> AsyncGenerator[Json]:
    """Changes that come faster than a page takes them are merged, never queued."""
    reader, list_changed = Reader(asyncio.Event()), asyncio.Event()
    async with AsyncExitStack() as stack:

        def join(listeners: set[Callable[[], None]], listener: Callable[[], None]) -> None:
            listeners.add(listener)
            stack.callback(listeners.discard, listener)

        join(site.listing.listeners, list_changed.set)
        join(site.listing.listeners, reader.wake.set)
        join(site.on_closing, reader.wake.set)
        viewer = None
        if session_id:
            viewer = await stack.enter_async_context(site.viewers.of(session_id))
            viewer.readers.add(reader)
            stack.callback(viewer.readers.discard, reader)
        sent: Json | None = None
        sent_at = -float("inf")
        while not site.is_closing:
            reader.wake.clear()
            began = time.monotonic()
            update: Json = {"listChanged": True} if list_changed.is_set() else {}
            list_changed.clear()
            if viewer:
                current = await viewer.update_for(reader, site.listing)
                if current["items"] or current != sent:
                    update["session"], sent = current, current | {"items": [], "reset": False}
            cost = time.monotonic() - began
            if update or began - sent_at >= HEARTBEAT_SECONDS:
                sent_at = began
                yield update
            # A long draft is parsed again for each frame, so it gets fewer of them.
            await asyncio.sleep(min(1, max(FRAME_SECONDS, 4 * cost)))
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await reader.wake.wait()
