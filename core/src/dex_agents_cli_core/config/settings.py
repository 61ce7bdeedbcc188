"""Session settings: they may change the model and its instructions, and only narrow the rest."""

import json
from typing import Any

from msgspec.structs import replace

from dex_agents_cli_core.config.grants import grant_pointer, is_covered, parse_grants
from dex_agents_cli_core.config.model import Config, ConnectorGrant
from dex_agents_cli_core.config.problems import ConfigError, check_schema

MAX_SETTINGS_BYTES = 16 * 1024
_FIELDS = ("model", "system_prompt", "reasoning_effort", "connectors", "approval", "local_tools")


def apply_settings(
    config: Config, settings: dict[str, Any], efforts: tuple[str, ...]
) -> tuple[Config, list[str]]:
    """Return the narrowed configuration and the ignored keys, or refuse the settings whole."""
    if settings == {}:
        return config, []
    try:
        _check_size(settings)
        check_schema(settings, "session-settings")
        grants = _narrow_connectors(config, settings.get("connectors", {}))
        config = _narrow_local_tools(config, settings.get("local_tools", {}))
        check_effort(settings.get("reasoning_effort"), efforts)
    except ConfigError as error:
        raise error.found_in("session settings") from None
    if "system_prompt" in settings:
        instructions = settings["system_prompt"] or None
        config = replace(config, system_prompt=instructions, system_prompt_file=None)
    always = settings.get("approval", {}).get("always", ())
    narrowed = replace(
        config,
        model=settings.get("model", config.model),
        reasoning_effort=settings.get("reasoning_effort", config.reasoning_effort),
        connectors_enabled=grants,
        approval_always=config.approval_always.union(always),
    )
    return narrowed, [key for key in settings if key not in _FIELDS]


def check_effort(effort: str | None, efforts: tuple[str, ...]) -> None:
    if effort is not None and effort not in efforts:
        reason = (
            f"this command does not have that level. Use one of: {', '.join(efforts)}."
            if efforts
            else "this command has no reasoning effort to set. Remove it."
        )
        raise ConfigError("unsupported_reasoning_effort", "/reasoning_effort", reason)


def _check_size(settings: object) -> None:
    try:
        size = len(json.dumps(settings, ensure_ascii=False, separators=(",", ":")).encode())
    except (RecursionError, ValueError):
        reason = "these are nested too deeply, or hold text that is not Unicode."
        raise ConfigError("schema", "", reason) from None
    if size > MAX_SETTINGS_BYTES:
        reason = f"these take {size:,} bytes as JSON. Shorten them to {MAX_SETTINGS_BYTES:,}."
        raise ConfigError("schema", "", reason)


def _narrow_connectors(
    config: Config, connectors: dict[str, Any]
) -> tuple[ConnectorGrant, ...] | None:
    if "enabled" not in connectors:
        return config.connectors_enabled
    grants = parse_grants(connectors["enabled"])
    for index, grant in enumerate(grants):
        if not is_covered(grant, config.connectors_enabled):
            reason = (
                "no entry of the configuration file allows all this. Narrow it, or add it there."
            )
            raise ConfigError("widens_connectors", grant_pointer(index), reason)
    return grants


def _narrow_local_tools(config: Config, tools: dict[str, Any]) -> Config:
    def switch(pointer: str, wanted: bool | None, allowed: bool) -> bool:
        if wanted and not allowed:
            reason = "the configuration file turns this off. Remove it here, or turn it on there."
            raise ConfigError("widens_local_tools", f"/local_tools/{pointer}", reason)
        return allowed if wanted is None else wanted

    shell = tools.get("shell", {})
    narrowed = replace(
        config,
        files=switch("files", tools.get("files"), config.files),
        shell=switch("shell/enabled", shell.get("enabled"), config.shell),
        web_fetch=switch("web_fetch", tools.get("web_fetch"), config.web_fetch),
        browser=switch("browser", tools.get("browser"), config.browser),
        shell_allow=frozenset(shell.get("allow", config.shell_allow)),
    )
    for index, command in enumerate(shell.get("allow", ())):
        if command not in config.shell_allow:
            reason = (
                "the configuration file does not allow this command. Remove it, or add it there."
            )
            raise ConfigError("widens_local_tools", f"/local_tools/shell/allow/{index}", reason)
    return narrowed
