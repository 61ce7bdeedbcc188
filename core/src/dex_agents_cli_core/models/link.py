"""One conversation's link to its harness, wherever the framework is loaded."""

import asyncio
import os
from collections.abc import Sequence

from dex_agents_cli_core.messages import Assistant, Message, ToolSpec
from dex_agents_cli_core.models.hosting import load_harness, priced_step
from dex_agents_cli_core.models.seam import Emit, Harness, HarnessSpec, Route, StepSettings
from dex_agents_cli_core.models.warm.client import WarmConnection, socket_path
from dex_agents_cli_core.tasks import in_background


class ModelLink:
    def __init__(self, spec: HarnessSpec) -> None:
        self._spec = spec
        self._local: asyncio.Future[Harness] | None = None
        wants_warm = os.environ.get("DEX_AGENTS_WARM") != "0" and not spec.keeps_process
        path = socket_path(spec) if wants_warm else None
        self._warm = WarmConnection(spec, path) if path else None

    async def native_tools(self) -> Sequence[ToolSpec]:
        """Waits for the framework to load, so an early call hides that time."""
        if self._warm:
            return await self._warm.native_tools()
        return (await self.local()).native_tools()

    async def local(self) -> Harness:
        """The harness in this process, which is where every tool runs."""
        if self._local is None:
            self._local = asyncio.ensure_future(
                in_background(lambda: load_harness(self._spec.factory))
            )
        return await asyncio.shield(self._local)

    async def step(
        self,
        route: Route,
        history: Sequence[Message],
        tools: Sequence[ToolSpec],
        settings: StepSettings,
        emit: Emit,
    ) -> Assistant:
        if self._warm:
            return await self._warm.step(route, history, tools, settings, emit)
        return await priced_step(await self.local(), route, history, tools, settings, emit)

    async def aclose(self) -> None:
        if self._warm:
            self._warm.close()
        if self._local and self._local.done() and not self._local.exception():
            await self._local.result().aclose()
        self._local = None
