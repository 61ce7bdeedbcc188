"""What the bridge and a Connectors server agree on: `_meta` keys, tool names and files."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from dex_agents_cli_core.paths import agents_home, dex_home

_CONNECTORS = "io.superdurable.connectors/"
_DEX = "io.superdurable.dex/"

# On a tool.
CONNECTOR = _CONNECTORS + "connector"
CONNECTION = _CONNECTORS + "connection"
OPERATION = _CONNECTORS + "operation"
OPERATION_NAME = _CONNECTORS + "operationName"
EFFECT = _DEX + "effect"
APPROVAL = _DEX + "approval"
ONLY_IF_ENABLED = "dex-agents/onlyIfEnabled"
"""Nobody switched this connection on, so it is only for a configuration file that names it."""

# On a call.
EXPECTED = tuple(
    _CONNECTORS + key for key in ("expectedConnector", "expectedConnection", "expectedOperation")
)
IDEMPOTENCY_KEY = _DEX + "idempotencyKey"

# On a result.
REPLAYED = _CONNECTORS + "replayed"
TRUNCATED_BYTES = _CONNECTORS + "truncatedBytes"
OUTCOME = _DEX + "outcome"

LONGEST_NAME = 64


def portable_name(name: str) -> str:
    """A name that every provider accepts. It depends on nothing else, so it holds on resume."""
    plain = re.sub(r"^(?![A-Za-z_])|[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= LONGEST_NAME:
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{plain[: LONGEST_NAME - 9]}_{digest[:8]}"


def connections_file() -> Path:
    """The bundled server's credentials. The file exists only while it holds a connection."""
    return agents_home() / "connectors" / "connections.json"


def connections_stamp() -> tuple[int, ...]:
    """Changes when a connection does, here or in dexcli. Empty while there is none."""
    stamp: tuple[int, ...] = ()
    for file in (connections_file(), dex_home() / "connectors" / "connections.json"):
        with suppress(OSError):
            status = file.stat()
            stamp += (status.st_ino, status.st_mtime_ns)
    return stamp
