"""A private folder for a plan's temp files, which may hold secrets."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agent_call.plan import TempFile

# `read` also returns when we die, so the folder goes even after kill -9.
REMOVER_SCRIPT = 'read -r _; exec rm -rf -- "$0"'


@contextmanager
def temp_folder(files: Sequence[TempFile]) -> Iterator[str]:
    import tempfile

    folder = tempfile.mkdtemp(prefix="agent-call-")
    remover = subprocess.Popen(
        ["/bin/sh", "-c", REMOVER_SCRIPT, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    )
    try:
        for file in files:
            path = os.path.join(folder, file.name)
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
                stream.write(file.content.encode())
        yield folder
    finally:
        remover.communicate(b"\n")
