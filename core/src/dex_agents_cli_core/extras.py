"""Libraries that only some configurations need."""

from collections.abc import Iterator
from contextlib import contextmanager

from dex_agents_cli_core.errors import UsageError


@contextmanager
def needing(package: str, feature: str) -> Iterator[None]:
    """Turns a failed import into the way to fix it."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{feature} needs the package {package}. Install it beside this command: "
            f"add --with '{package}' to uv tool install or uvx, or run pip install '{package}'."
        ) from error
