"""The OS sandbox that commands run in when nobody is asked: bubblewrap, or Seatbelt on macOS."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.masking import secret_variables
from dex_agents_cli_core.tools.bubblewrap import bubblewrap, find_bubblewrap, isolation
from dex_agents_cli_core.tools.sandbox_rules import rules_for
from dex_agents_cli_core.tools.seatbelt import BASE_PROFILE, SANDBOX_EXEC, seatbelt
from dex_agents_cli_core.tools.seccomp import MACHINES

CREDENTIAL = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY)(_|$)")
PROBE_SECONDS = 30


def require_sandbox() -> None:
    """Raise UsageError, with the fix, unless a sandboxed command really runs here."""
    probe: Sequence[str]
    if sys.platform == "darwin":
        probe = [SANDBOX_EXEC, "-p", BASE_PROFILE]
        fix = "Seatbelt cannot start inside another sandbox."
    elif sys.platform != "linux" or os.uname().machine not in MACHINES:
        raise UsageError("full-auto has a sandbox only on macOS, and on x86-64 or arm64 Linux.")
    elif not find_bubblewrap():
        raise UsageError(
            "full-auto needs bubblewrap for its sandbox. Install the package `bubblewrap` with "
            "apt, dnf or pacman."
        )
    else:
        probe = isolation()
        fix = "bubblewrap needs user namespaces, which AppArmor or a container may forbid."
    try:
        subprocess.run(
            [*probe, "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PROBE_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace")
        cause = " ".join(said.split()) or type(error).__name__
        raise UsageError(f"The sandbox for full-auto does not start ({cause}). {fix}") from error


@contextmanager
def sandboxed(argv: Sequence[str], config: Config, session_id: str) -> Iterator[list[str]]:
    """Wrap an argv in the sandbox. Stay in the block for as long as the command runs.

    Raises ToolError if this workspace cannot be protected.
    """
    rules = rules_for(config, session_id)
    if sys.platform == "darwin":
        yield [*_environment(rules.temporary), *seatbelt(rules), *argv]
    else:
        with bubblewrap(rules) as prefix:
            yield [*_environment("/tmp"), *prefix, *argv]


def _environment(temporary: str) -> list[str]:
    """Set outside the sandbox, whose first process would otherwise still show the old values."""
    names = secret_variables() | {name for name in os.environ if CREDENTIAL.search(name)}
    removals = [word for name in sorted(names) for word in ("-u", name)]
    return ["/usr/bin/env", *removals, f"TMPDIR={temporary}", f"XDG_CACHE_HOME={temporary}/.cache"]
