"""Libraries that only some configurations need."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dex_agents_cli_core.errors import UsageError


@contextmanager
def needing(package: str, feature: str) -> Iterator[None]:
    """Turns a failed import into the way to fix it."""
    try:
        yield
    except ImportError as error:
        fix = install_command(package)
        raise UsageError(f"{feature} needs the package {package}. Run: {fix}") from error


def install_command(*packages: str) -> str:
    """With an installer that this machine has. An environment that uv made holds no pip."""
    import shutil
    from importlib.util import find_spec

    if Path(sys.prefix, "uv-receipt.toml").exists():
        # The next `uv tool install` would remove what was added in any other way.
        return "uv tool install, as before, with " + shlex.join(f"--with={p}" for p in packages)
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *packages])
    beside_clone = shutil.which(Path(sys.prefix).with_name(".uv") / "bin" / "uv")
    return shlex.join(
        [str(beside_clone or "uv"), "pip", "install", "-p", sys.executable, *packages]
    )
