"""Loads the bundled Connectors at the first request for them, so the page never waits for them."""

import asyncio
import importlib
import logging

from starlette.exceptions import HTTPException
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.server.access import OWN
from dex_agents_cli_core.tasks import cancel

PATHS = ("/mcp", "/v1/connectors{rest:path}", "/api/v2/connector-connections")

log = logging.getLogger(__name__)


class LazyConnectors:
    def __init__(self) -> None:
        self._router: asyncio.Future[Router] | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        user = scope["state"].get("user")
        if user and OWN not in user.permissions:
            raise HTTPException(403, "Connectors are only for the user who runs this server.")
        if self._router is None:
            self._router = asyncio.get_running_loop().create_future()
            self._tasks = [asyncio.create_task(self._hold_open(self._router))]
        router = await asyncio.shield(self._router)
        await router({**scope, "path_params": {}}, receive, send)

    async def aclose(self) -> None:
        await cancel(self._tasks)

    async def _hold_open(self, router: asyncio.Future[Router]) -> None:
        try:
            name = "dex_agents_cli_core.server.connectors.app"
            module = await asyncio.to_thread(importlib.import_module, name)
            async with module.connectors_app() as routes:
                router.set_result(Router(routes))
                await asyncio.Event().wait()
        except Exception:
            log.exception("The Connectors failed")
            self._router = None
            if not router.done():
                router.set_exception(CommandError("The Connectors did not load. See server.log."))
