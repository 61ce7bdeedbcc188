"""Ways to wait for concurrent work that leave nothing running behind."""

import asyncio
import importlib
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")

_import_turn = threading.Lock()


async def first_of(*work: Coroutine[Any, Any, T]) -> T:
    """The outcome of whichever ends first; the earliest argument wins a tie."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        await cancel(tasks)


async def all_of(*work: Coroutine[Any, Any, None]) -> None:
    """Like a task group, but the first failure is raised as itself."""
    if len(work) == 1:
        return await work[0]
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel(tasks)


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> None:
    tasks = list(tasks)
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def in_background(work: Callable[[], T]) -> Awaitable[T]:
    """Like `asyncio.to_thread`, for work that must not hold up the command's exit."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)


def import_in_turn(module: str) -> ModuleType:
    """Two threads that import overlapping libraries at once can each get half a module."""
    with _import_turn:
        return importlib.import_module(module)
