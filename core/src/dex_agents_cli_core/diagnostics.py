"""Sends every library's logging and warnings to a private file, never to the terminal."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.paths import agents_home, private_folder

LARGEST_LOG = 10_000_000


def log_file(name: str) -> Path:
    return agents_home() / f"{name}.log"


class _PrivateLog(logging.Handler):
    """Opens the file for each record, so that many commands can share and rotate it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            private_folder()
            with open(self._path, "ab", opener=lambda p, f: os.open(p, f, 0o600)) as log:
                log.write(mask(self.format(record)).encode(errors="replace") + b"\n")
                if log.tell() > LARGEST_LOG:
                    self._path.replace(self._path.with_suffix(".log.1"))


def start_logging(name: str) -> None:
    logging.basicConfig(
        handlers=[_PrivateLog(log_file(name))],
        format="%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s",
        force=True,
    )
    logging.getLogger("dex_agents_cli_core").setLevel(logging.INFO)
    logging.captureWarnings(True)
