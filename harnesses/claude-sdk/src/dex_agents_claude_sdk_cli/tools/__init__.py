"""Claude Code's tools, by their own names and arguments, carried out under the core's rules.

Each is given arguments that were already checked against its schema.
"""

from dex_agents_claude_sdk_cli.tools.bash import Bash
from dex_agents_claude_sdk_cli.tools.files import EditFile, ReadFile, WriteFile
from dex_agents_claude_sdk_cli.tools.search import Glob, Grep
from dex_agents_claude_sdk_cli.tools.web import WebFetch

TOOLS = {
    tool.spec.name: tool
    for tool in (ReadFile(), Grep(), Glob(), WriteFile(), EditFile(), Bash(), WebFetch())
}
