"""The core's second public module: what a harness builds its framework's own tools from.

It is slow to import, so import it with the framework, never on the way to the prompt.
"""

from dex_agents_cli_core.paths import private_folder
from dex_agents_cli_core.session.conversation import parse_arguments
from dex_agents_cli_core.tasks import first_of
from dex_agents_cli_core.text import clip
from dex_agents_cli_core.ties import Tie
from dex_agents_cli_core.tools.arguments import checked, counted, parameter, parameters
from dex_agents_cli_core.tools.base import Arguments, Tool
from dex_agents_cli_core.tools.changes import Delete, Edit, Write
from dex_agents_cli_core.tools.reading import (
    PAGE_CHARACTERS,
    Page,
    list_folder,
    name_as_text,
    read_file,
)
from dex_agents_cli_core.tools.search import MOST_MATCHES, Match, find_files, search
from dex_agents_cli_core.tools.shell import (
    DEFAULT_SECONDS,
    MOST_SECONDS,
    OUTSIDE_SANDBOX,
    SANDBOX_NOTE,
    capture_command,
    describe_exit,
    propose_command,
    run_command,
)
from dex_agents_cli_core.tools.web_fetch import fetch_page, propose_fetch
from dex_agents_cli_core.tools.workspace import Location, Workspace, open_folder, reporting

__all__ = [
    "DEFAULT_SECONDS",
    "MOST_MATCHES",
    "MOST_SECONDS",
    "OUTSIDE_SANDBOX",
    "PAGE_CHARACTERS",
    "SANDBOX_NOTE",
    "Arguments",
    "Delete",
    "Edit",
    "Location",
    "Match",
    "Page",
    "Tie",
    "Tool",
    "Workspace",
    "Write",
    "capture_command",
    "checked",
    "clip",
    "counted",
    "describe_exit",
    "fetch_page",
    "find_files",
    "first_of",
    "list_folder",
    "name_as_text",
    "open_folder",
    "parameter",
    "parameters",
    "parse_arguments",
    "private_folder",
    "propose_command",
    "propose_fetch",
    "read_file",
    "reporting",
    "run_command",
    "search",
]
