"""The mcp_servers mapping: its rules, and the variables that it reads from the environment."""

import os
import re
from typing import Any

from dex_agents_cli_core.config.model import McpServer
from dex_agents_cli_core.config.problems import ConfigError, check_schema
from dex_agents_cli_core.config.urls import LOOPBACK_HOSTS, check_url, is_exposed, is_loopback
from dex_agents_cli_core.schema_check import json_pointer

_REFERENCE = r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_][A-Za-z0-9_]*)\})?"
_CREDENTIAL_HEADER = r"(?i)auth(?!or\b)|cookie|token|secret|passw|credential|apikey|(^|[-_])key$"
# Masking these, or hiding them from commands, would break every tool and protect nothing.
_PUBLIC_VARIABLES = frozenset(
    {"HOME", "LANG", "LOGNAME", "PATH", "PWD", "SHELL", "TERM", "TMPDIR", "TZ", "USER"}
)


def parse_mcp_servers(data: Any) -> tuple[tuple[McpServer, ...], frozenset[str]]:
    """Check a mapping from outside the file. Returns its servers and its secret variables."""
    data = _unwrapped(data)
    check_schema({"mcp_servers": data}, "config")
    check_mcp_servers(data)
    return expand_mcp_servers(data)


def _unwrapped(data: Any) -> Any:
    """Other agents' files put the servers under one key, and name each one's transport."""
    if isinstance(data, dict) and data.keys() in ({"mcpServers"}, {"mcp_servers"}):
        [data] = data.values()
    for server in data.values() if isinstance(data, dict) else ():
        if isinstance(server, dict) and server.get("type") in ("stdio", "http"):
            del server["type"]
    return data


def check_mcp_servers(servers: dict[str, Any], connectors_url: str | None = None) -> None:
    """The rules beyond the schema, each over all servers before the next."""
    urls = {_pointer(name, "url"): each["url"] for name, each in servers.items() if "url" in each}
    for pointer, url in urls.items():
        check_url(url, pointer)
    if connectors_url and not is_loopback(connectors_url):
        reason = f"this server must be on {LOOPBACK_HOSTS}. Put others under mcp_servers."
        raise ConfigError("insecure_mcp_server_url", "/connectors/mcp", reason)
    for pointer, url in urls.items():
        if is_exposed(url):
            reason = f"http is only for {LOOPBACK_HOSTS}. Use https."
            raise ConfigError("insecure_mcp_server_url", pointer, reason)
    for name, server in servers.items():
        for header, value in server.get("headers", {}).items():
            is_credential = re.search(_CREDENTIAL_HEADER, header) or re.match("(?i)bearer ", value)
            if is_credential and not any(found["name"] for found in re.finditer(_REFERENCE, value)):
                reason = "credentials stay out of this file. Export it, and write ${VARIABLE} here."
                pointer = _pointer(name, "headers", header)
                raise ConfigError("literal_credential_header", pointer, reason)


def expand_mcp_servers(servers: dict[str, Any]) -> tuple[tuple[McpServer, ...], frozenset[str]]:
    used: set[str] = set()
    expanded = tuple(_server(name, server, used) for name, server in servers.items())
    return expanded, frozenset(used - _PUBLIC_VARIABLES)


def _server(name: str, server: dict[str, Any], used: set[str]) -> McpServer:
    def expand(text: str, field: str, key: str | int) -> str:
        def substitute(found: re.Match[str]) -> str:
            if found[0] == "$${":
                return "${"
            value = _variable(found["name"], _pointer(name, field, key), field == "headers")
            used.add(found["name"])
            return value

        return re.sub(_REFERENCE, substitute, text)

    return McpServer(
        name=name,
        url=server.get("url"),
        headers={k: expand(v, "headers", k).strip() for k, v in server.get("headers", {}).items()},
        command=server.get("command") and os.path.expanduser(server["command"]),
        args=tuple(expand(arg, "args", index) for index, arg in enumerate(server.get("args", ()))),
        env={key: expand(value, "env", key) for key, value in server.get("env", {}).items()},
        trust_tool_annotations=server.get("trust_tool_annotations", False),
        timeout_seconds=server.get("timeout_seconds", 60),
    )


def _variable(name: str | None, pointer: str, for_header: bool) -> str:
    if name is None:
        reason = "write a variable as ${NAME}, with no default, or $${ for the characters ${."
        raise ConfigError("invalid_variable", pointer, reason)
    value = os.environ.get(name)
    if value is None or (for_header and not value.strip()):
        state = "not set" if value is None else "empty"
        raise ConfigError("unset_variable", pointer, f"{name} is {state}. Export it and run again.")
    if for_header and not (value.isascii() and value.isprintable()):
        reason = f"{name} holds a line break or another character that no header can. Remove it."
        raise ConfigError("invalid_variable", pointer, reason)
    return value


def _pointer(*parts: str | int) -> str:
    return json_pointer("mcp_servers", *parts)
