"""Starts Claude Code apart from the user's settings and terminal, and tied to our life."""

import asyncio
import json
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from claude_agent_sdk import ClaudeAgentOptions, Transport, __version__
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

from dex_agents_cli_core.harness import ModelError
from dex_agents_cli_core.native import Tie, private_folder

# Any other variable might send it to another provider, turn on telemetry or load code.
_INHERITED = (
    "HOME",
    "PATH",
    "ANTHROPIC_BETAS",
    "ANTHROPIC_CUSTOM_HEADERS",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
)
_DAY_MS = str(24 * 3600 * 1000)
_SWITCHES = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_AGENT_SDK_VERSION": __version__,
    # No plugins, memory, keychain or project files.
    "CLAUDE_CODE_SIMPLE": "1",
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",
    # That line of the system prompt varies from start to start, which would spoil the cache.
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
    # Retries, stalls and compaction are the core's business.
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
    "API_TIMEOUT_MS": _DAY_MS,
    "DISABLE_COMPACT": "1",
    "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": "1000000000",
    # The model gets every tool, under its own name, with all of its description.
    "CLAUDE_AGENT_SDK_MCP_NO_PREFIX": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH": "1000000",
    "CLAUDE_CODE_SKIP_MCP_DEBUG_LOG_FILES": "1",
}
_LONGEST_LINE = 64 * 2**20


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Where Claude Code runs and keeps its state. Those of killed commands are removed first."""
    parent = private_folder("claude-code")
    for folder in parent.iterdir():
        owner = folder.name.partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory("", f"{os.getpid()}-", parent, True) as name:
        yield Path(name)


class TiedProcess(Transport):
    """The SDK's own transport passes on our whole environment, our Ctrl-C, and outlives us."""

    def __init__(self, options: ClaudeAgentOptions, folder: Path, gate: Mapping[str, str]) -> None:
        planner = SubprocessCLITransport("", options)
        planner._cli_path = planner._find_bundled_cli()
        if planner._cli_path is None:
            raise ModelError("request", "claude-agent-sdk has no Claude Code for this platform")
        self._argv, self._folder = planner._build_command(), folder
        own_folders = ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_TMPDIR", "TMPDIR", "XDG_CACHE_HOME")
        self._environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            **dict.fromkeys(own_folders, str(folder)),
            **_SWITCHES,
            **gate,
        }
        self._process: asyncio.subprocess.Process | None = None
        self._tie: Tie | None = None

    async def start(self) -> None:
        self._tie = Tie(grace=0)
        with open(self._folder / "stderr", "wb") as stderr:
            self._process = await asyncio.create_subprocess_exec(
                *self._tie.wrap(self._argv),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                cwd=self._folder,
                env=self._environment,
                umask=0o077,
                start_new_session=True,
                limit=_LONGEST_LINE,
            )
        self._tie.adopt(self._process.pid)

    async def connect(self) -> None:
        """It was started earlier, so that we could do other work while it loads."""

    async def write(self, data: str) -> None:
        # If it has died, the reader says so.
        if self.is_ready() and self._process and self._process.stdin:
            self._process.stdin.write(data.encode())

    async def read_messages(self) -> AsyncIterator[dict[str, Any]]:
        process = self._process
        assert process and process.stdout
        async for line in process.stdout:
            if line.startswith(b"{") and line.endswith(b"\n"):
                yield json.loads(line)
        code = await process.wait()
        said = (self._folder / "stderr").read_text(errors="replace")[-400:].strip()
        raise ModelError("transient", f"Claude Code ended with status {code}. {said}")

    def is_ready(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def end_input(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def close(self) -> None:
        tie, self._tie = self._tie, None
        if tie:
            await tie.aclose()
        await self.end_input()
