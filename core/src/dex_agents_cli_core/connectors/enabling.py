"""Matches connectors.enabled against a server's tools, by their `_meta` and never their names."""

from collections.abc import Sequence

from msgspec.structs import replace

from dex_agents_cli_core.config.grants import is_covered, operation_name
from dex_agents_cli_core.config.model import Config, ConnectorGrant
from dex_agents_cli_core.connectors.tools import ConnectorTool, RemoteTool

_OTHER_NAME = {"hacker-news-daily": "hackernews", "hackernews": "hacker-news-daily"}
"""dexcli and the bundled server name this connector differently."""


def is_enabled(tool: ConnectorTool, grants: tuple[ConnectorGrant, ...] | None) -> bool:
    if grants is None:
        return not tool.only_if_enabled
    operations = frozenset({operation_name(tool.operation)})
    return any(
        is_covered(ConnectorGrant(name, tool.connection, operations), grants)
        for name in {tool.connector, _OTHER_NAME.get(tool.connector, tool.connector)}
    )


def unmet_entries(config: Config, tools: Sequence[RemoteTool]) -> list[str]:
    """The entries, and the operations of entries, that have no tool."""

    def is_met(grant: ConnectorGrant) -> bool:
        return any(isinstance(tool, ConnectorTool) and is_enabled(tool, (grant,)) for tool in tools)

    unmet = []
    for grant in config.connectors_enabled or ():
        name = "/".join(filter(None, (grant.connector, grant.connection)))
        if not is_met(replace(grant, tools=None)):
            unmet.append(name)
            continue
        for operation in sorted(grant.tools or ()):
            if not is_met(replace(grant, tools=frozenset({operation}))):
                unmet.append(f"{name} {operation}")
    return unmet
