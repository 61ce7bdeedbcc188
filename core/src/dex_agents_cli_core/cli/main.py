"""Runs one subcommand, and turns whatever ends it into one line and an exit code."""

import errno
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from dex_agents_cli_core.cli.arguments import instead_of, parse_arguments
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.models.seam import HarnessSpec

INTERRUPTED = 128 + signal.SIGINT

SUBCOMMANDS = ("run", "init", "sessions", "connectors", "server", "worker", "acp", "doctor")
"""Each but `init` is a module beside this one, with `async def run(invocation) -> int`."""


def run_command(spec: HarnessSpec) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        code = _dispatch(spec)
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = INTERRUPTED
    except BrokenPipeError:
        code = 128 + signal.SIGPIPE
    except Exception as error:
        hung_up = isinstance(error, OSError) and error.errno == errno.EIO and not error.filename
        code = 128 + signal.SIGHUP if hung_up else _report(spec, error)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Everything is committed by now, and unloading a framework takes up to a second.
    os._exit(code)


def _dispatch(spec: HarnessSpec) -> int:
    arguments = parse_arguments(spec, sys.argv[1:])
    name, *words = arguments.words or ["run"]
    if arguments.version:
        from importlib.metadata import version

        print(f"dex-agents-{spec.name} {version('dex-agents-cli-core')}")
        return 0
    if not words and len(name.split()) > 1 and arguments.prompt is None:
        # With a space in it, this is no mistyped command.
        name, arguments.first_message = "run", name
    if name not in SUBCOMMANDS:
        advice = instead_of(name) or "To send a message, use -p TEXT."
        raise UsageError(f"There is no command {name!r}. {advice}")
    if words and name not in ("sessions", "server"):
        raise UsageError(f"{name} takes no argument {words[0]!r}. To send a message, use -p TEXT.")
    if arguments.prompt is not None and not arguments.detach:
        from dex_agents_cli_core.models.warm.launch import start_early

        start_early(spec)
    from dex_agents_cli_core.cli.invocation import Invocation

    return Invocation(spec, arguments, words).execute(name)


def _report(spec: HarnessSpec, error: Exception) -> int:
    from dex_agents_cli_core.masking import mask
    from dex_agents_cli_core.text import printable

    if not isinstance(error, CommandError):
        import logging

        from dex_agents_cli_core.diagnostics import log_file, start_logging

        start_logging(spec.name)
        logging.getLogger(__name__).error("The command failed", exc_info=error)
        error = CommandError(f"{type(error).__name__}: {error}. Details: {log_file(spec.name)}")
    with suppress(OSError):
        print(f"dex-agents-{spec.name}: {printable(mask(str(error)))}", file=sys.stderr)
    return error.exit_code
