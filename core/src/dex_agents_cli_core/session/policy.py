"""May this call run, must it ask, or is it refused?"""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.messages import ToolSpec
from dex_agents_cli_core.session.events import Mode
from dex_agents_cli_core.tools.base import Proposal
from dex_agents_cli_core.tools.names import is_permitted, is_restricted

MODES: tuple[Mode, ...] = get_args(Mode)
"""From the strictest to the loosest."""


class Verdict(NamedTuple):
    action: Literal["run", "ask", "refuse"]
    reason: str = ""


class Policy(Struct, frozen=True):
    mode: Mode
    config: Config
    grants: Collection[tuple[str, str | None]]
    allowed_tools: Collection[str]
    allowed_commands: Collection[str]

    def judge(self, tool: ToolSpec, command: str | None, proposal: Proposal) -> Verdict:
        is_read = tool.effect == "read"
        if self.mode == "read-only" and not is_read:
            return Verdict("refuse", "This run is read-only.")
        if is_restricted(tool, self.config.approval_always):
            return Verdict("ask", proposal.caution or "approval.always names this tool")
        if self.mode == "bypass":
            return Verdict("run")
        if proposal.caution:
            return Verdict("ask", proposal.caution)
        allowed = (
            is_read
            or is_permitted(tool, self.allowed_tools)
            or (tool.name, None) in self.grants
            or (tool.name, command) in self.grants
            or (tool.group == "files" and self.mode in ("edits", "full-auto"))
            or (tool.group == "shell" and self.mode == "full-auto")
            or (tool.group == "shell" and command in self.config.shell_allow)
            or (tool.group == "shell" and is_listed(command or "", self.allowed_commands))
        )
        return Verdict("run" if allowed else "ask")


def is_listed(command: str, rules: Collection[str]) -> bool:
    """`START:*` stands for START with any arguments, but not with more for the shell to do."""
    starts = tuple(f"{rule.removesuffix(':*')} " for rule in rules if rule.endswith(":*"))
    is_plain = not re.search(r"[;&|<>`$(){}\\\x00-\x1f]", command)
    return command in rules or (is_plain and f"{command} ".startswith(starts))


def stricter(*modes: Mode) -> Mode:
    return min(modes, key=MODES.index)
