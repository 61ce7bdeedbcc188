"""Finds the programs that run unasked and outside the sandbox."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def trusted_programs(name: str, workspace: Path) -> Iterator[str]:
    """The system's own, then those on PATH, but none that a tool could have written."""
    system = os.defpath.split(":")
    for folder in filter(os.path.isabs, [*system, *os.get_exec_path()]):
        found = shutil.which(name, path=folder)
        if found and (folder in system or not Path(folder).resolve().is_relative_to(workspace)):
            yield found
