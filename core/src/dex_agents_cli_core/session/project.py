"""The instructions that a project keeps for agents. They are only ever text for the model."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.messages import ToolSpec
from dex_agents_cli_core.paths import dex_home
from dex_agents_cli_core.session.events import Reminder
from dex_agents_cli_core.tools.base import Arguments

NAMES = ("AGENTS.md", "CLAUDE.md")
LONGEST_INSTRUCTIONS = 64_000


def project_prompt(config: Config) -> str:
    return _instructions_in(config.workspace, config)


def new_instructions(
    config: Config, tool: ToolSpec, arguments: Arguments, known: Collection[str]
) -> list[Reminder]:
    """The instructions of the subfolders that this call touched, less the `known` ones."""
    subject = arguments.get(tool.subject or "")
    if tool.group != "files" or not isinstance(subject, str) or "\0" in subject:
        return []
    return [
        Reminder(text, "instructions", str(folder))
        for folder in _subfolders(config.workspace, subject)
        if str(folder) not in known and (text := _instructions_in(folder, config))
    ]


def find_file(folder: Path, name: str) -> Path | None:
    """The file with this name, in any of the letter cases that people use."""
    stem, suffix = os.path.splitext(name)
    spellings = (name, name.lower(), name.upper(), stem.capitalize() + suffix)
    return next((folder / s for s in spellings if os.path.isfile(f"{folder}/{s}")), None)


def read_text_within(file: Path, root: Path, config: Config, limit: int) -> str:
    """Empty if a link leads outside `root`: a cloned project must not read out other files."""
    try:
        real = file.resolve(strict=True)
        is_private = real == config.path or real.is_relative_to(dex_home().resolve())
        if is_private or not real.is_relative_to(root) or not real.is_file():
            return ""
        with open(real, encoding="utf-8-sig", errors="replace") as opened:
            text = opened.read(limit + 1)
    except (OSError, RuntimeError, ValueError):
        return ""
    note = f"\n[The rest of {file.name} is left out.]" if len(text) > limit else ""
    return mask(text[:limit].strip()) + note


def _instructions_in(folder: Path, config: Config) -> str:
    for name in NAMES:
        file = find_file(folder, name)
        if file and (
            text := read_text_within(file, config.workspace, config, LONGEST_INSTRUCTIONS)
        ):
            where = file.relative_to(config.workspace)
            return f"The project's instructions for work under {folder}, from {where}:\n\n{text}"
    return ""


def _subfolders(workspace: Path, path: str) -> Iterator[Path]:
    touched = os.path.normpath(os.path.join(workspace, path))
    folder, prefix = workspace, os.path.join(workspace, "")
    for part in touched.removeprefix(prefix).split("/") if touched.startswith(prefix) else ():
        if not os.path.isdir(f"{folder}/{part}"):
            return
        folder /= part
        yield folder
