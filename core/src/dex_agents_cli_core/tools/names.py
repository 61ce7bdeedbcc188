"""Which tools a rule that names one applies to."""

from collections.abc import Collection, Sequence

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.messages import ToolSpec

SPELLINGS = {
    "Read": ("Read", "read_file"),
    "LS": ("LS", "list_directory", "ls"),
    "Glob": ("Glob", "glob"),
    "Grep": ("Grep", "grep", "search_files"),
    "Write": ("Write", "write_file"),
    "Edit": ("Edit", "edit_file"),
    "Bash": ("Bash", "execute", "run_shell_command"),
    "WebFetch": ("WebFetch", "fetch_web_page"),
    "Task": ("Task", "Agent", "task"),
}
"""What the harnesses call each tool, by Claude Code's name for it."""
_SAME = {name: names for names in SPELLINGS.values() for name in names}
_ALSO_DONE_BY = {"start_background_command": SPELLINGS["Bash"], "delete": SPELLINGS["Write"]}
TYPO_LIKENESS = 0.85


def is_permitted(tool: ToolSpec, rules: Collection[str]) -> bool:
    """For a rule that loosens, which must mean this very tool."""
    if tool.group == "connector":
        # Its alias stands for every connection.
        return _matches((tool.name,), rules)
    others = tool.aliases if tool.group == "mcp" else _SAME.get(tool.name, ())
    return _matches((tool.name, *others), rules)


def is_restricted(tool: ToolSpec, rules: Collection[str]) -> bool:
    """For a rule that tightens, which another spelling or a like tool must not escape."""
    if not rules:
        return False
    names = (tool.name, *tool.aliases, *_SAME.get(tool.name, ()), *_ALSO_DONE_BY.get(tool.name, ()))
    return _matches([name.lower() for name in names], [rule.lower() for rule in rules])


def unmatched(rules: Collection[str], tools: Sequence[ToolSpec]) -> list[str]:
    """The tightening rules that hold nothing back. Raises UsageError for a mistyped local tool."""
    idle = [
        rule
        for rule in sorted(rules)
        if rule not in _SAME and not any(is_restricted(tool, [rule]) for tool in tools)
    ]
    local = [tool.name for tool in tools if tool.group not in ("mcp", "connector")]
    for rule in (rule for rule in idle if "__" not in rule):
        from difflib import get_close_matches

        if meant := get_close_matches(rule, [*local, *_SAME], 1, TYPO_LIKENESS):
            raise UsageError(f"A rule names the tool {rule}, but it is spelled {meant[0]}.")
    return idle


def _matches(names: Sequence[str], rules: Collection[str]) -> bool:
    """A rule that ends in `*` stands for every name that starts that way."""
    starts = tuple(rule[:-1] for rule in rules if rule.endswith("*"))
    return any(name in rules or name.startswith(starts) for name in names)
