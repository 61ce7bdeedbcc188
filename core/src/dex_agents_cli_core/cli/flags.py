"""Reads the flags that name files or shape a turn."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.config.settings import check_effort
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.models.seam import HarnessSpec
from dex_agents_cli_core.session.events import TurnOptions

LARGEST_FILE = 16_000_000


def folder(flag: str, text: str) -> Path:
    path = Path(os.path.realpath(os.path.expanduser(text)))
    if not text or not path.is_dir():
        raise UsageError(f"{flag}: {text!r} is not a folder.")
    return path


def tool_names(flag: str, values: Sequence[str]) -> tuple[str, ...]:
    if scoped := next((value for value in values if "(" in value), None):
        advice = " Use --allow-command." if flag == "--allow-tool" else ""
        raise UsageError(f"{flag} takes whole tools, and not a part such as {scoped!r}.{advice}")
    return tuple(name for value in values for name in value.replace(",", " ").split())


def read_file(flag: str, path: str | int) -> bytes:
    try:
        with open(os.path.expanduser(path) if isinstance(path, str) else path, "rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"{flag}: cannot read {path}: {error.strerror}.") from error
    if len(content) > LARGEST_FILE:
        raise UsageError(f"{flag}: the input is larger than {LARGEST_FILE:,} bytes.")
    return content


def as_text(flag: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{flag}: not UTF-8 text (byte {error.start}). Save it as UTF-8."
        ) from error


def extended(config: Config, arguments: argparse.Namespace) -> Config:
    folders = tuple(folder("--add-dir", text) for text in arguments.add_dir)
    plugins = tuple(folder("--plugin-dir", text) for text in arguments.plugin_dir)
    config = replace(config, extra_folders=folders, plugin_folders=plugins)
    if not arguments.mcp_config:
        return config
    from dex_agents_cli_core.config.loading import ConfigError, parse_mcp_servers

    try:
        added, secrets = parse_mcp_servers(_data("--mcp-config", arguments.mcp_config))
    except ConfigError as error:
        raise error.found_in(arguments.mcp_config) from None
    servers = {server.name: server for server in (*config.mcp_servers, *added)}
    secrets |= config.secret_variables
    return replace(config, mcp_servers=tuple(servers.values()), secret_variables=secrets)


def turn_options(spec: HarnessSpec, arguments: argparse.Namespace) -> TurnOptions:
    check_effort(arguments.effort, spec.efforts)
    schema = only_tools = None
    if arguments.output_schema:
        from dex_agents_cli_core.output_schema import OutputSchema

        schema = _data("--output-schema", arguments.output_schema)
        if not isinstance(schema, dict):
            raise UsageError("--output-schema: the file must hold a JSON object.")
        OutputSchema(schema)
    if arguments.tools is not None:
        only_tools = tool_names("--tools", [arguments.tools])
    return TurnOptions(
        model=arguments.model,
        reasoning_effort=arguments.effort,
        system_prompt=_inline_or_file(arguments, "system_prompt"),
        append_system_prompt=_inline_or_file(arguments, "append_system_prompt"),
        only_tools=only_tools,
        denied_tools=tool_names("--deny-tool", arguments.deny_tool),
        max_model_calls=arguments.max_turns,
        max_cost_usd=arguments.max_cost,
        output_schema=schema,
    )


def _inline_or_file(arguments: argparse.Namespace, name: str) -> str | None:
    inline: str | None = getattr(arguments, name)
    path, flag = getattr(arguments, f"{name}_file"), f"--{name.replace('_', '-')}"
    if path and inline is not None:
        raise UsageError(f"Use either {flag} or {flag}-file.")
    return as_text(f"{flag}-file", read_file(f"{flag}-file", path)) if path else inline


def _data(flag: str, path: str) -> Any:
    from dex_agents_cli_core.yaml_file import YamlError, parse_yaml

    try:
        return parse_yaml(read_file(flag, path)).data
    except YamlError as error:
        raise UsageError(f"{flag}: {path}:{error.line or 1}: {error.message}") from error
