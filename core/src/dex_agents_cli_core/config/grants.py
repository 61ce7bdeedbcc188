"""Which Connector operations the agent may call."""

import re
from typing import Any

from dex_agents_cli_core.config.model import Config, ConnectorGrant
from dex_agents_cli_core.config.problems import ConfigError
from dex_agents_cli_core.schema_check import json_pointer

# A capital starts a word after a small letter or digit, or where it ends an acronym. A lone "s"
# after an acronym is its plural.
_WORD_START = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])(?![A-Z]s(?![a-z]))"


def operation_name(text: str) -> str:
    """listStoryIDs is list_story_ids. A snake-case name is returned as it is."""
    return re.sub(_WORD_START, "_", text).lower()


def is_granted(config: Config, connector: str, connection: str | None, operation: str) -> bool:
    wanted = ConnectorGrant(connector, connection, frozenset({operation_name(operation)}))
    return is_covered(wanted, config.connectors_enabled)


def is_covered(wanted: ConnectorGrant, grants: tuple[ConnectorGrant, ...] | None) -> bool:
    return grants is None or any(
        grant.connector == wanted.connector
        and grant.connection in (None, wanted.connection)
        and (grant.tools is None or (wanted.tools is not None and wanted.tools <= grant.tools))
        for grant in grants
    )


def grant_pointer(index: int, *parts: str | int) -> str:
    return json_pointer("connectors", "enabled", index, *parts)


def entry_name(entry: str | dict[str, Any]) -> str:
    """The CONNECTOR or CONNECTOR/CONNECTION of an entry of connectors.enabled."""
    return entry if isinstance(entry, str) else next(iter(entry))


def parse_grants(entries: list[Any]) -> tuple[ConnectorGrant, ...]:
    """Read a connectors.enabled list that has passed the schema."""
    grants = tuple(_grant(index, entry) for index, entry in enumerate(entries))
    seen: dict[str, set[str | None]] = {}
    for index, grant in enumerate(grants):
        earlier = seen.setdefault(grant.connector, set())
        if earlier and (grant.connection is None or earlier & {None, grant.connection}):
            reason = f"an earlier {grant.connector} entry covers the same connection. Keep one."
            raise ConfigError("duplicate_connection", grant_pointer(index), reason)
        earlier.add(grant.connection)
    return grants


def _grant(index: int, entry: Any) -> ConnectorGrant:
    name = entry_name(entry)
    connector, _, connection = name.partition("/")
    if isinstance(entry, str):
        return ConnectorGrant(connector, connection or None)
    tools: set[str] = set()
    for position, tool in enumerate(map(operation_name, entry[name]["tools"])):
        if tool in tools:
            pointer = grant_pointer(index, name, "tools", position)
            raise ConfigError("duplicate_tool", pointer, f"{tool} is already listed. Remove one.")
        tools.add(tool)
    return ConnectorGrant(connector, connection or None, frozenset(tools))
