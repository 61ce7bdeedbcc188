"""The tools that work in the workspace and keep no state."""

from dex_agents_cli_core.tools.base import Tool
from dex_agents_cli_core.tools.files import (
    EditFile,
    ListDirectory,
    ReadFile,
    SearchFiles,
    WriteFile,
)
from dex_agents_cli_core.tools.shell import RunShellCommand


def local_tools() -> list[Tool]:
    return [ReadFile(), ListDirectory(), SearchFiles(), WriteFile(), EditFile(), RunShellCommand()]
