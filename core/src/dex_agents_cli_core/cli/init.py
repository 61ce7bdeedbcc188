"""The first run and the `init` subcommand."""

import os
import sys
from itertools import count
from pathlib import Path
from typing import Any

from dex_agents_cli_core.config.document import (
    check_rules,
    locating_errors,
    parse_source,
    read_source,
)
from dex_agents_cli_core.config.loading import DEFAULT_WORKSPACE, default_config_path
from dex_agents_cli_core.config.problems import ConfigError
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.models.seam import HarnessSpec


def prepare_first_run(path: Path, spec: HarnessSpec, *, yes: bool, interactive: bool) -> None:
    """Called when the configuration file is missing."""
    if yes or interactive:
        _initialize(path, spec, yes=yes)
    else:
        _say(f"No configuration file; using the defaults. To make one: {_init_command(path, spec)}")


def run_init(path: Path, spec: HarnessSpec, *, yes: bool) -> None:
    """`yes` takes every answer's default, which in a valid file is what the file says."""
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        command = _init_command(path, spec)
        raise UsageError(f"init needs a terminal to ask in. For the defaults: {command} --yes")
    _initialize(path, spec, yes=yes)


def _initialize(path: Path, spec: HarnessSpec, *, yes: bool) -> None:
    from dex_agents_cli_core.config.writing import changed, edited_source, fresh_source

    path = Path(os.path.realpath(os.path.expanduser(path)))
    source = read_source(path)
    existing = None if source is None else _existing_data(path, source, spec)
    data = _defaults(spec) if existing is None else existing
    changes = {}
    if not yes:
        from dex_agents_cli_core.cli.init_questions import ask_questions

        _say(f"Setting up {path}. Enter keeps the value in brackets.")
        changes = ask_questions(data, spec)
    if read_source(path) != source:
        raise CommandError(f"{path} changed meanwhile, so nothing was written. Run init again.")
    if existing is not None and not changes:
        _say(f"Kept {path} as it is.")
        return
    edited = edited_source(source, changes) if source and existing is not None else None
    _save(
        path, edited or fresh_source(changed(data, changes)), keep_old=bool(source and not edited)
    )


def _existing_data(path: Path, source: bytes, spec: HarnessSpec) -> dict[str, Any]:
    try:
        with locating_errors(path, source):
            data = parse_source(source)
            check_rules(data, spec.name)
    except ConfigError as error:
        # Starting afresh over one typo would silently drop approvals and tools that are off.
        raise UsageError(f"{error} Then run init again, or move the file away first.") from None
    return data


def _defaults(spec: HarnessSpec) -> dict[str, Any]:
    shell = {"enabled": True, "allow": []}
    tools = {"files": True, "shell": shell, "web_fetch": True, "browser": True}
    return {"model": spec.default_model, "workspace": DEFAULT_WORKSPACE, "local_tools": tools}


def _save(path: Path, content: bytes, *, keep_old: bool) -> None:
    from dex_agents_cli_core.config.writing import write_atomically

    try:
        for folder in reversed(path.parents):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
        if keep_old:
            names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
            backup = next(name for name in names if not os.path.lexists(name))
            write_atomically(backup, path.read_bytes())
            _say(f"The file's comments and layout could not be kept. The old file is {backup}.")
        write_atomically(path, content)
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from None
    _say(f"Wrote {path}.")


def _init_command(path: Path, spec: HarnessSpec) -> str:
    import shlex

    is_default = os.path.realpath(path) == os.path.realpath(default_config_path(spec.name))
    return shlex.join(
        [f"dex-agents-{spec.name}", "init", *(() if is_default else ("-c", str(path)))]
    )


def _say(line: str) -> None:
    print(line, file=sys.stderr)
