"""Finds out which agents are installed."""

import os
import re
from collections.abc import Iterable

import msgspec

from agent_call.agents import BUILTIN_AGENTS, adapter_for
from agent_call.plan import Adapter
from agent_call.process import run_agent

VERSION_SECONDS = 30
VERSION_BYTES = 64 * 1024


class AgentAvailability(msgspec.Struct, frozen=True):
    agent: str
    available: bool
    version: str | None = None
    command: tuple[str, ...] | None = None
    """The command that answered."""


def detect_agents(adapters: Iterable[Adapter] | None = None) -> list[AgentAvailability]:
    """Run each agent's `--version`, all at once. By default, those of every built-in agent."""
    from concurrent.futures import ThreadPoolExecutor

    chosen = map(adapter_for, BUILTIN_AGENTS) if adapters is None else adapters
    with ThreadPoolExecutor(len(BUILTIN_AGENTS)) as executor:
        return list(executor.map(_detect, chosen))


def _detect(adapter: Adapter) -> AgentAvailability:
    for command in (adapter.command, *adapter.other_commands):
        try:
            raw = run_agent(
                [*command, "--version"],
                os.environ,
                timeout=VERSION_SECONDS,
                max_output_bytes=VERSION_BYTES,
            )
        except OSError:
            continue
        version = (raw.stdout.strip() or raw.stderr.strip()).partition("\n")[0].strip()
        pattern = adapter.version_pattern if command == adapter.command else ""
        if raw.exit_code == 0 and re.search(pattern, version):
            return AgentAvailability(adapter.name, True, version, command)
    return AgentAvailability(adapter.name, False)
