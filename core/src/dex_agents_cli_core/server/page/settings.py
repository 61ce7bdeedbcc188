"""Checks session settings that were typed in the page, against the session's own file."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dex_agents_cli_core.config.loading import load_config
from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.config.problems import ConfigError, check_schema
from dex_agents_cli_core.config.settings import apply_settings
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session.environment import environment_of
from dex_agents_cli_core.session.events import Origin
from dex_agents_cli_core.yaml_file import YamlError, parse_yaml

FIELDS = ("model", "reasoning_effort", "system_prompt")
"""Each has a control of its own. The rest is written as YAML."""


def config_of(origin: Origin) -> Config | None:
    """None if the file is on another machine, or cannot be used."""
    path, workspace = Path(origin.config), Path(origin.workspace)
    try:
        config = load_config(path, origin.harness, "", workspace=workspace, expand_variables=False)
    except UsageError:
        return None
    # Another machine's file can have the same path. It stands in only within one pool.
    is_same = environment_of(origin.harness, config) == origin.environment
    return config if is_same or origin.host == os.uname().nodename else None


def checked_settings(origin: Origin, fields: dict[str, str], tools: str) -> dict[str, Any]:
    """Raises ConfigError, with the line of `tools` where there is one."""
    try:
        document = parse_yaml(tools.encode())
    except YamlError as error:
        raise ConfigError("yaml", error.pointer, error.message, line=error.line) from error
    rest = {} if document.data is None else document.data
    if not isinstance(rest, dict):
        raise ConfigError("schema", "", "write settings as key: value.", line=1)
    settings = rest | fields
    try:
        config = config_of(origin) or _allowing(origin, settings)
        for key in apply_settings(config, settings, origin.efforts)[1]:
            reason = "this is not a setting. There are approval, connectors and local_tools."
            raise ConfigError("schema", f"/{key}", reason)
    except ConfigError as error:
        is_field = error.pointer.removeprefix("/") in fields
        line = None if is_field else document.line_of(error.pointer)
        raise ConfigError(error.code, error.pointer, error.reason, line=line) from error
    return settings


def _allowing(origin: Origin, settings: dict[str, Any]) -> Config:
    """Stands in for a file that cannot be read. The next turn checks against the real one."""
    check_schema(settings, "session-settings")
    commands = settings.get("local_tools", {}).get("shell", {}).get("allow", ())
    config = Config(path=Path(origin.config), model="", workspace=Path(origin.workspace))
    return replace(config, shell_allow=frozenset(commands))
