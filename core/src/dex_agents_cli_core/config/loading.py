"""From a configuration file to a Config."""

import os
from pathlib import Path
from typing import Any

import msgspec

from dex_agents_cli_core.config import cache
from dex_agents_cli_core.config.document import (
    MAX_FILE_BYTES,
    check_rules,
    locating_errors,
    parse_source,
    read_bounded,
    read_source,
)
from dex_agents_cli_core.config.grants import parse_grants
from dex_agents_cli_core.config.mcp_servers import expand_mcp_servers, parse_mcp_servers
from dex_agents_cli_core.config.model import Config, Hook, Limits
from dex_agents_cli_core.config.problems import ConfigError
from dex_agents_cli_core.config.settings import check_effort
from dex_agents_cli_core.paths import agents_home
from dex_agents_cli_core.schema_check import quoted

__all__ = [
    "DEFAULT_WORKSPACE",
    "ConfigError",
    "default_config_path",
    "load_config",
    "parse_mcp_servers",
    "read_system_prompt",
    "workspace_path",
]

DEFAULT_WORKSPACE = "~/dex-agent-workspace"


def default_config_path(harness: str) -> Path:
    return agents_home() / f"{harness}.yaml"


def load_config(
    path: Path,
    harness: str,
    default_model: str,
    *,
    workspace: Path | None = None,
    efforts: tuple[str, ...] | None = None,
    expand_variables: bool = True,
) -> Config:
    """A missing file gives the defaults. With `efforts`, reasoning_effort must be one of them."""
    path = _real_path(path)
    source = read_source(path) or b""
    with locating_errors(path, source):
        data = _checked_data(path, source, harness)
        if not expand_variables:
            # For a process that checks settings, and holds none of the servers' secrets.
            data = data | {"mcp_servers": {}}
        config = _build(data, path, default_model, workspace)
        if efforts is not None:
            check_effort(config.reasoning_effort, efforts)
        read_system_prompt(config)
    return config


def read_system_prompt(config: Config) -> str | None:
    """The configured instructions as they are now, or None for the harness's own."""
    if config.system_prompt_file is None:
        return config.system_prompt
    try:
        content = read_bounded(config.system_prompt_file)
        if len(content) <= MAX_FILE_BYTES:
            return content.decode("utf-8-sig").replace("\r\n", "\n")
        fault = f"is larger than {MAX_FILE_BYTES:,} bytes. Shorten it."
    except OSError as error:
        fault = f"cannot be read ({error.strerror}). Check its path and permissions."
    except UnicodeDecodeError:
        fault = "is not UTF-8 text. Save it as UTF-8."
    reason = f"{quoted(str(config.system_prompt_file))} {fault}"
    raise ConfigError("invalid_path", "/system_prompt_file", reason)


def workspace_path(text: str | Path, base: Path) -> Path:
    """The folder need not exist yet."""
    folder = _real_path(text, base)
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not existing.is_dir():
        reason = f"{quoted(str(existing))} is not a folder. Choose another workspace."
        raise ConfigError("invalid_path", "/workspace", reason)
    return folder


def _checked_data(path: Path, source: bytes, harness: str) -> dict[str, Any]:
    if not source:
        return {}
    recalled = cache.recall(path, source)
    data = parse_source(source) if recalled is None else recalled
    check_rules(data, harness)
    if recalled is None:
        # Only now, so that a file refused for holding a password leaves no copy of it.
        cache.remember(path, source, data)
    return data


def _real_path(text: str | Path, base: Path = Path()) -> Path:
    return Path(os.path.realpath(base / os.path.expanduser(text)))


def _build(data: dict[str, Any], path: Path, default_model: str, workspace: Path | None) -> Config:
    dex, connectors, tools, media, telemetry = (
        data.get(key, {}) for key in ("dex", "connectors", "local_tools", "media", "telemetry")
    )
    shell = tools.get("shell", {})
    prompt_file = data.get("system_prompt_file")
    mcp_servers, secret_variables = expand_mcp_servers(data.get("mcp_servers", {}))
    if media.get("store", "auto") != "auto":
        secret_variables |= {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}
    hooks = [{"on": on, **hook} for on, each in data.get("hooks", {}).items() for hook in each]
    return Config(
        path=path,
        model=data.get("model", default_model),
        workspace=_real_path(workspace)
        if workspace
        else workspace_path(data.get("workspace", DEFAULT_WORKSPACE), path.parent),
        system_prompt=data.get("system_prompt") or None,
        system_prompt_file=_real_path(prompt_file, path.parent) if prompt_file else None,
        reasoning_effort=data.get("reasoning_effort"),
        server=dex.get("server", "auto"),
        temporal=dex.get("temporal"),
        environment=dex.get("environment"),
        connectors_mcp=connectors.get("mcp", "auto"),
        connectors_enabled=parse_grants(connectors["enabled"]) if "enabled" in connectors else None,
        mcp_servers=mcp_servers,
        approval_always=frozenset(data.get("approval", {}).get("always", ())),
        files=tools.get("files", True),
        shell=shell.get("enabled", True),
        shell_allow=frozenset(shell.get("allow", ())),
        web_fetch=tools.get("web_fetch", True),
        browser=tools.get("browser", True),
        media_store=media.get("store", "auto"),
        media_endpoint=media.get("endpoint"),
        # Not strict, because JSON Schema counts 5.0 as a whole number.
        hooks=tuple(msgspec.convert(hook, Hook, strict=False) for hook in hooks),
        limits=msgspec.convert(data["limits"], Limits, strict=False)
        if "limits" in data
        else Limits(),
        otel_endpoint=telemetry.get("endpoint"),
        otel_content=telemetry.get("content", False),
        secret_variables=secret_variables,
    )
