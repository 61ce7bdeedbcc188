"""A private git object store for one workspace. The user's own repository is never opened."""

import asyncio
import fcntl
import hashlib
import os
import stat
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.paths import agents_home, private_folder
from dex_agents_cli_core.processes import run_process
from dex_agents_cli_core.programs import trusted_programs
from dex_agents_cli_core.session.events import FileVersion

LARGEST_FILE = 50_000_000
GIT_SECONDS = 120

_CONFIG = """\
[core]
repositoryformatversion = 0
sharedRepository = 0600
compression = 1
fsync = objects
fsyncMethod = batch
excludesFile = /dev/null
attributesFile = /dev/null
protectHFS = false
protectNTFS = false
[index]
version = 4
threads = true
"""
# Outranks the workspace's .gitattributes, so that bytes are stored as they are.
_ATTRIBUTES = "* -text -eol -filter -ident -working-tree-encoding\n"


class CheckpointError(CommandError):
    pass


def store_folder(workspace: str) -> Path:
    return agents_home() / "checkpoints" / hashlib.sha256(os.fsencode(workspace)).hexdigest()[:20]


class Store:
    def __init__(self, workspace: Path) -> None:
        self.workspace = os.fsencode(workspace)
        self.folder = store_folder(str(workspace))
        self._program = find_git(workspace)
        if not (self.folder / "HEAD").exists():
            for name in ("objects", "refs", "info"):
                private_folder("checkpoints", self.folder.name, name)
            files = {"config": _CONFIG, "info/attributes": _ATTRIBUTES, "HEAD": "ref: refs/heads/x"}
            for name, content in files.items():
                self.write(name, content.encode())

    def write(self, name: str, content: bytes) -> None:
        spare = self.folder / f"{name}.{os.getpid()}"
        spare.touch(0o600)
        spare.write_bytes(content)
        spare.replace(self.folder / name)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Sessions in one workspace share the index, which is what makes a scan quick."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            for _ in range(GIT_SECONDS * 100):
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.01)
            else:
                raise CheckpointError("Another command is holding this workspace's checkpoints.")
            (self.folder / "index.lock").unlink(missing_ok=True)
            yield
        finally:
            os.close(descriptor)

    async def git(
        self, *words: str, stdin: bytes | None = None, within: str | None = None, worst: int = 0
    ) -> bytes:
        """`worst` is the highest exit code that is no failure."""
        output, errors, tree = bytearray(), bytearray(), within or os.fsdecode(self.workspace)
        environment = {
            "PATH": os.defpath,
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": tree,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "HOME": str(Path.home()),
        }
        ended = await run_process(
            [self._program, *words],
            env=environment,
            cwd=tree,
            stdin=stdin,
            on_stdout=output.extend,
            on_stderr=errors.extend,
            timeout=GIT_SECONDS,
        )
        if ended.timed_out or not 0 <= ended.code <= worst:
            said = errors.decode(errors="replace").strip().partition("\n")[0]
            raise CheckpointError(
                f"git {'took too long' if ended.timed_out else f'failed: {said}'}"
            )
        return bytes(output)

    async def save(self, content: bytes) -> str:
        return (await self.git("hash-object", "-w", "--stdin", stdin=content)).decode().strip()

    async def load(self, blobs: Iterable[str]) -> dict[str, bytes]:
        names = list(set(blobs))
        output = await self.git(
            "cat-file", "--batch", stdin="".join(f"{n}\n" for n in names).encode()
        )
        contents, position = {}, 0
        for name in names:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise CheckpointError("This session's checkpoints are not on this machine.")
            contents[name], position = output[start : start + int(size)], start + int(size) + 1
        return contents

    def read(self, path: bytes) -> tuple[FileVersion, bytes] | None:
        """A file or link of the workspace as it is now. None for nothing, or for a folder."""
        full = os.path.join(self.workspace, path)
        parent = os.path.dirname(full)
        if not os.path.lexists(full) or os.path.realpath(parent) != parent:
            return None
        status = os.lstat(full)
        if stat.S_ISDIR(status.st_mode):
            return None
        if not can_keep(status):
            raise CheckpointError(f"{os.fsdecode(path)} is too large, or not a plain file.")
        if stat.S_ISLNK(status.st_mode):
            content, mode = os.readlink(full), stat.S_IFLNK
        else:
            content, mode = Path(os.fsdecode(full)).read_bytes(), status.st_mode
        blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False)
        return FileVersion(blob.hexdigest(), mode), content


def find_git(workspace: Path) -> str:
    if found := next(trusted_programs("git", workspace), None):
        return found
    raise CheckpointError("Undo needs git, outside the workspace. Install it.")


def can_keep(status: os.stat_result) -> bool:
    is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE
    return is_plain or stat.S_ISLNK(status.st_mode)
