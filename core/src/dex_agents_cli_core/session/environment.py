"""What a session is called, and which commands may run it."""

import getpass
import hashlib
import os
import time

from dex_agents_cli_core.config.model import Config


def environment_of(harness: str, config: Config) -> str:
    """A named environment stands in for the machine, so that several can form one pool."""
    machine = config.environment or (os.uname().nodename, getpass.getuser(), str(config.path))
    identity = ascii((harness, machine, str(config.workspace)))
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def new_session_id(harness: str) -> str:
    return f"{harness}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
