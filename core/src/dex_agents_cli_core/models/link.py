"""One conversation's link to its harness, wherever the framework is loaded."""

import asyncio
from collections.abc import Sequence

from dex_agents_cli_core.messages import Assistant, Message, ToolSpec
from dex_agents_cli_core.models.hosting import load_harness, priced_step
from dex_agents_cli_core.models.seam import Emit, Harness, HarnessSpec, Route, StepSettings
from dex_agents_cli_core.models.warm.client import WarmConnection
from dex_agents_cli_core.models.warm.launch import socket_path
from dex_agents_cli_core.tasks import in_background


class ModelLink:
    def __init__(self, spec: HarnessSpec) -> None:
        self._spec = spec
        self._local: asyncio.Future[Harness] | None = None
        path = socket_path(spec)
        self._warm = WarmConnection(spec, path) if path else None

    async def native_tools(self) -> Sequence[ToolSpec]:
        """Waits for the framework to load, so an early call hides that time."""
        if self._warm:
            return await self._warm.native_tools()
        return (await self.local()).native_tools()

    async def local(self) -> Harness:
        """The harness in this process, which is where every tool runs."""
        return await asyncio.shield(self._load())

    async def step(
        self,
        route: Route,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        emit: Emit,
    ) -> Assistant:
        if self._warm:
            if any(tool.native for tool in tools):
                # The first native call needs the framework here too; load it as the model thinks.
                self._load()
            return await self._warm.step(route, history, tools, settings, emit)
        return await priced_step(await self.local(), route, history, tools, settings, emit)

    async def aclose(self) -> None:
        if self._warm:
            self._warm.close()
        if self._local and self._local.done() and not self._local.exception():
            await self._local.result().aclose()
        self._local = None

    def _load(self) -> asyncio.Future[Harness]:
        if self._local is None:
            loading = in_background(lambda: load_harness(self._spec.factory))
            self._local = asyncio.ensure_future(loading)
        return self._local
