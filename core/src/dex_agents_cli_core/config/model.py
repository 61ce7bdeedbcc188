"""The checked configuration, with every default filled in and every path made absolute."""

from pathlib import Path
from typing import Literal

from msgspec import Struct


class ConnectorGrant(Struct, frozen=True):
    connector: str
    connection: str | None = None
    """None means every connection of the connector."""
    tools: frozenset[str] | None = None
    """Snake-case operation names; None means all."""


class McpServer(Struct, frozen=True):
    name: str
    url: str | None = None
    headers: dict[str, str] = {}
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    trust_tool_annotations: bool = False
    timeout_seconds: float = 60
    folder: str | None = None
    """Where an editor's server starts. The others start in the current folder."""


class Hook(Struct, frozen=True):
    on: Literal["before_tool", "after_tool", "turn_end"]
    command: str
    tools: frozenset[str] | None = None
    timeout_seconds: int = 60


class Limits(Struct, frozen=True):
    model_calls_per_turn: int = 1000
    context_tokens: int | None = None
    """Overrides the window that the price library lists for the model."""
    model_retries: int = 5
    stall_seconds: float = 300


class Config(Struct, frozen=True, kw_only=True):
    path: Path
    """The file's real path, whether or not it exists."""
    model: str
    workspace: Path
    extra_folders: tuple[Path, ...] = ()
    """Real paths beside the workspace that this run's tools may use."""
    plugin_folders: tuple[Path, ...] = ()
    system_prompt: str | None = None
    system_prompt_file: Path | None = None
    reasoning_effort: str | None = None
    server: str = "auto"
    temporal: str | None = None
    environment: str | None = None
    connectors_mcp: str = "auto"
    connectors_enabled: tuple[ConnectorGrant, ...] | None = None
    mcp_servers: tuple[McpServer, ...] = ()
    approval_always: frozenset[str] = frozenset()
    files: bool = True
    shell: bool = True
    shell_allow: frozenset[str] = frozenset()
    web_fetch: bool = True
    browser: bool = True
    media_store: str = "auto"
    media_endpoint: str | None = None
    hooks: tuple[Hook, ...] = ()
    limits: Limits = Limits()
    otel_endpoint: str | None = None
    otel_content: bool = False
    secret_variables: frozenset[str] = frozenset()
    """Variables that the file expands with ${...}: masked, and kept from tools, like keys."""
