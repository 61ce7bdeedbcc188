"""The instructions that a project keeps for agents."""

from collections.abc import Collection

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.messages import ToolSpec
from dex_agents_cli_core.session.events import Reminder
from dex_agents_cli_core.tools.base import Arguments


def project_prompt(config: Config) -> str:
    """The part of the system prompt that comes from the workspace. Read once a turn."""
    return ""


def new_instructions(
    config: Config, tool: ToolSpec, arguments: Arguments, known: Collection[str]
) -> list[Reminder]:
    """Instructions of the subfolders that this call touched, other than the `known` paths."""
    return []
