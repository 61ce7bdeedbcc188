"""A configuration file as data, checked against every rule that needs nothing but the file."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dex_agents_cli_core.config.grants import parse_grants
from dex_agents_cli_core.config.mcp_servers import check_mcp_servers
from dex_agents_cli_core.config.problems import ConfigError, check_schema
from dex_agents_cli_core.config.urls import LOOPBACK_HOSTS, check_url, is_exposed
from dex_agents_cli_core.schema_check import json_pointer

MAX_FILE_BYTES = 1024 * 1024
_URL_FIELDS = (
    ("dex", "server"),
    ("connectors", "mcp"),
    ("media", "endpoint"),
    ("telemetry", "endpoint"),
)
_PASTING_SLIPS = {
    rb"^ *(?:-|\w+:)?\xc2\xa0": "a no-break space: type a plain one",
    rb"^```": "a Markdown fence: remove it",
    rb"^ *//": "a // comment: YAML's start with #",
}


def read_bounded(path: Path) -> bytes:
    """At most one byte over the limit. A pipe or a device could block, so it is an OSError."""
    if not stat.S_ISREG(path.stat().st_mode) and str(path) != os.devnull:
        raise OSError(0, "Not a regular file")
    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def read_source(path: Path) -> bytes | None:
    try:
        return read_bounded(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        reason = f"cannot read the file ({error.strerror}). Check its path and permissions."
        raise ConfigError("yaml", "", reason, str(path)) from None


def parse_source(source: bytes) -> dict[str, Any]:
    """The slow half of the checks: YAML and the schema."""
    from dex_agents_cli_core.yaml_file import YamlError, parse_yaml

    try:
        parsed = parse_yaml(source, max_bytes=MAX_FILE_BYTES).data
    except YamlError as error:
        raise ConfigError("yaml", error.pointer, error.message, line=error.line) from None
    data: dict[str, Any] = {} if parsed is None else parsed
    check_schema(data, "config")
    return data


def check_rules(data: dict[str, Any], harness: str) -> None:
    """The quick half: what the schema cannot say, in the order that errors are reported."""
    section = harness.removesuffix("-sdk").replace("-", "_")
    if options := data.get(section):
        reason = f"unknown key: dex-agents-{harness} has no options. Remove it."
        raise ConfigError("schema", json_pointer(section, next(iter(options))), reason)
    urls = {
        json_pointer(group, key): url
        for group, key in _URL_FIELDS
        if (url := data.get(group, {}).get(key, "auto")) != "auto"
    }
    for pointer, url in urls.items():
        check_url(url, pointer)
    if is_exposed(urls.get("/dex/server", "")):
        reason = f"http is only for {LOOPBACK_HOSTS}, since a token is sent. Use https."
        raise ConfigError("invalid_url", "/dex/server", reason)
    if temporal := data.get("dex", {}).get("temporal"):
        check_url(f"http://{temporal}", "/dex/temporal")
    check_mcp_servers(data.get("mcp_servers", {}), urls.get("/connectors/mcp"))
    parse_grants(data.get("connectors", {}).get("enabled", []))


@contextmanager
def locating_errors(path: Path, source: bytes) -> Iterator[None]:
    """Add the file and the line to a ConfigError."""
    try:
        yield
    except ConfigError as error:
        from dex_agents_cli_core.yaml_file import find_line

        line = error.line if error.code == "yaml" else find_line(source, error.pointer)
        hint = _pasting_hint(source) if error.code in ("yaml", "schema") else ""
        raise ConfigError(error.code, error.pointer, error.reason + hint, str(path), line) from None


def _pasting_hint(source: bytes) -> str:
    """These slips surface as an error on another line, or as one that does not name them."""
    for pattern, slip in _PASTING_SLIPS.items():
        if found := re.search(pattern, source, re.MULTILINE):
            line = source.count(b"\n", 0, found.start()) + 1
            return f" Line {line} has {slip}."
    return ""
