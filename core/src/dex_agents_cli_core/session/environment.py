"""What a session is called, and which commands may run it."""

import getpass
import hashlib
import os
import re
import time

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session.journal.base import Journal


def environment_of(harness: str, config: Config) -> str:
    """A named environment stands in for the machine, so that several can form one pool."""
    machine = config.environment or (os.uname().nodename, getpass.getuser(), str(config.path))
    identity = ascii((harness, machine, str(config.workspace)))
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def new_session_id(harness: str) -> str:
    return f"{harness}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"


async def full_session_id(journal: Journal, typed: str) -> str:
    """The six hex digits that end a generated id stand for it. Any other text is an id."""
    if not re.fullmatch("[0-9a-f]{6}", typed) or await journal.summary(typed):
        return typed
    found = [s.id for s in await journal.summaries() if s.id.endswith(f"-{typed}")]
    if len(found) > 1:
        raise UsageError(f"Several sessions end with {typed}: {', '.join(found)}.")
    return found[0] if found else typed
