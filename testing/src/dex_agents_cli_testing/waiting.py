"""Waiting for a condition, in place of sleeping and hoping."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = 90.0
"""Seconds. Only a failing test waits this long, so it is set for a heavily loaded machine."""


def wait_until(
    condition: Callable[[], T | None],
    what: str | Callable[[], str] = "the condition",
    timeout: float = PATIENCE,
) -> T:
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value
