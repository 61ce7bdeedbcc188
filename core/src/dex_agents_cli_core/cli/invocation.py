"""One run of a command: its arguments, and the configuration, journal and agent they lead to."""

import argparse
import asyncio
import importlib
import os
import shlex
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dex_agents_cli_core.cli import flags
from dex_agents_cli_core.config.loading import default_config_path, load_config
from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.diagnostics import start_logging
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.extras import needing
from dex_agents_cli_core.masking import protect
from dex_agents_cli_core.models.seam import HarnessSpec
from dex_agents_cli_core.paths import private_folder
from dex_agents_cli_core.session.journal.base import Journal
from dex_agents_cli_core.session.journal.opening import open_journal
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal

if TYPE_CHECKING:
    from dex_agents_cli_core.session.agent import Agent
    from dex_agents_cli_core.session.session import Listener, Session


@dataclass
class Invocation:
    spec: HarnessSpec
    arguments: argparse.Namespace
    words: list[str]
    """What follows the subcommand's name."""

    def execute(self, subcommand: str) -> int:
        start_logging(self.spec.name)
        if subcommand == "init":
            from dex_agents_cli_core.cli.init import run_init

            run_init(self.config_path, self.spec, yes=self.arguments.yes)
            return 0
        if not self.config_path.exists() and (subcommand == "run" or self.arguments.yes):
            from dex_agents_cli_core.cli.init import prepare_first_run

            if not self.arguments.config or self.arguments.yes or self.is_interactive:
                yes, interactive = self.arguments.yes, self.is_interactive
                prepare_first_run(self.config_path, self.spec, yes=yes, interactive=interactive)
        return asyncio.run(self._run(subcommand))

    @property
    def is_interactive(self) -> bool:
        return self.arguments.prompt is None and os.isatty(0) and os.isatty(1)

    @cached_property
    def config_path(self) -> Path:
        named = self.arguments.config
        return Path(named).expanduser() if named else default_config_path(self.spec.name)

    @cached_property
    def config(self) -> Config:
        if self.arguments.config and not self.config_path.exists():
            raise UsageError(f"There is no file {self.config_path}. Create it with init -c FILE.")
        workspace = self.arguments.workspace
        config = load_config(
            self.config_path,
            self.spec.name,
            self.spec.default_model,
            workspace=None if workspace is None else flags.folder("--workspace", workspace),
            efforts=self.spec.efforts,
        )
        config = flags.extended(config, self.arguments)
        protect(config.secret_variables)
        return config

    @cached_property
    def command(self) -> str:
        """The start of any command that this run prints for the user to copy."""
        words = [_program(self.spec)]
        if self.arguments.config:
            words += ["-c", str(self.config.path)]
        if self.arguments.workspace is not None:
            words += ["-w", str(self.config.workspace)]
        return shlex.join(words)

    @property
    def _resume_flags(self) -> tuple[str, ...]:
        """Those without which a call that waits could not be carried out."""
        config, mcp_config = self.config, self.arguments.mcp_config
        words = [word for path in config.extra_folders for word in ("--add-dir", str(path))]
        words += [word for path in config.plugin_folders for word in ("--plugin-dir", str(path))]
        if mcp_config:
            words += ["--mcp-config", os.path.abspath(os.path.expanduser(mcp_config))]
        return tuple(words)

    async def open_journal(self) -> Journal:
        if self.arguments.no_persist:
            return SqliteJournal(private_folder(), in_memory=True)
        address = self.config.server
        if address.lower().startswith(("http://", "https://")):
            from dex_agents_cli_core.server.shared import journal_address

            address = await journal_address(address)
        return await open_journal(address)

    @asynccontextmanager
    async def agent(self) -> AsyncIterator["Agent"]:
        from dex_agents_cli_core.cli.printing import tell
        from dex_agents_cli_core.connectors.bridge import remote_tools
        from dex_agents_cli_core.media.store import check_store
        from dex_agents_cli_core.session.agent import Agent

        arguments, config = self.arguments, self.config
        options = flags.turn_options(self.spec, arguments)
        protect(self.spec.route(options.model or config.model).key_variables)
        check_store(config)
        if arguments.permissions == "full-auto":
            from dex_agents_cli_core.tools.sandbox import require_sandbox

            require_sandbox()
        try:
            config.workspace.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"Cannot use {config.workspace} as the workspace: {error.strerror}."
            ) from error
        async with AsyncExitStack() as stack:
            journal = await stack.enter_async_context(aclosing(await self.open_journal()))
            agent = Agent(
                self.spec,
                config,
                journal,
                self.command,
                arguments.permissions,
                options,
                frozenset(flags.tool_names("--allow-tool", arguments.allow_tool)),
                frozenset(arguments.allow_command),
                resume_flags=self._resume_flags,
                persists=not arguments.no_persist,
                tracer=self._tracer(stack),
            )
            if not arguments.detach:
                warn = agent.warn if self.is_interactive else tell
                remote = remote_tools(config, warn=warn, interactive=self.is_interactive)
                agent.remote_tools = await stack.enter_async_context(remote)
            yield agent

    def _tracer(self, stack: AsyncExitStack) -> "Callable[[Session], Listener] | None":
        if not (endpoint := self.config.otel_endpoint):
            return None
        with needing("opentelemetry-exporter-otlp-proto-http", "telemetry.endpoint"):
            from dex_agents_cli_core.telemetry import Telemetry

        telemetry = Telemetry(self.spec.name, endpoint, with_content=self.config.otel_content)
        stack.callback(telemetry.close)
        return telemetry.tracer

    async def _run(self, subcommand: str) -> int:
        """TERM and HUP leave tidily. An open turn stays open, as after any crash."""
        task = asyncio.create_task(
            importlib.import_module(f"dex_agents_cli_core.cli.{subcommand}").run(self)
        )
        received = [signal.SIGINT]

        def leave(number: signal.Signals) -> None:
            received.append(number)
            task.cancel()

        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, leave, number)
        try:
            return int(await task)
        except asyncio.CancelledError:
            return 128 + received[-1]


def _program(spec: HarnessSpec) -> str:
    """The bare name, unless a new shell would not find it, as after `uv run` or `uvx`."""
    name, path = f"dex-agents-{spec.name}", os.path.abspath(sys.argv[0])
    on_path = any(os.path.exists(f"{folder}/{name}") for folder in os.get_exec_path())
    return name if (on_path and "UV" not in os.environ) or not path.endswith(name) else path
