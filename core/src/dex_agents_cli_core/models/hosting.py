"""Runs a harness in this process, and completes what it returns."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.messages import Assistant, Message, ToolSpec
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.prices import look_up
from dex_agents_cli_core.models.seam import Emit, Harness, Route, StepSettings
from dex_agents_cli_core.tasks import import_in_turn

log = logging.getLogger(__name__)


def load_harness(factory: str) -> Harness:
    """Slow the first time, since it imports the framework."""
    try:
        module, _, name = factory.partition(":")
        harness: Harness = getattr(import_in_turn(module), name)()
    except ImportError as error:
        raise CommandError(f"This install is incomplete ({error}). Install it again.") from error
    return harness


async def priced_step(
    harness: Harness,
    route: Route,
    history: Sequence[Message],
    tools: Sequence[ToolSpec],
    settings: StepSettings,
    emit: Emit,
) -> Assistant:
    """One step, which fails with nothing but ModelError."""
    try:
        reply = await harness.step(history, tools, settings, emit)
    except Exception as error:
        log.warning("The model request failed", exc_info=True)
        raise ModelError.from_exception(error) from error
    cost, window = look_up(route, reply.usage)
    return replace(
        reply, provider=route.provider, model=settings.model, cost_usd=cost, context_window=window
    )
