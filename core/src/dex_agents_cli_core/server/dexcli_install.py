"""Finds the `dexcli` executable, or downloads it from the mirror that the user named."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from dex_agents_cli_core.config.urls import LOOPBACK_HOSTS, is_loopback
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.masking import protect, tool_environment
from dex_agents_cli_core.paths import dex_home
from dex_agents_cli_core.programs import trusted_programs

PINNED = "1.47.0"
EXECUTABLES = ("dexcli", "dex-server-zd")
MIRROR = "DEX_AGENTS_DEXCLI_DOWNLOAD_URL"
LARGEST_FILE = 1 << 30


def find_dexcli(workspace: Path) -> str | None:
    if named := os.environ.get("DEXCLI", "").strip():
        if found := shutil.which(os.path.expanduser(named)):
            return os.path.abspath(found)
        raise UsageError(f"DEXCLI names {named}, which is not an executable. Fix or unset it.")
    folder = dex_home() / "bin" / f"dexcli-{PINNED}"
    if not folder.exists():
        if found := next(filter(_is_recent, trusted_programs("dexcli", workspace)), None):
            return found
        if not (mirror := os.environ.get(MIRROR, "").strip()):
            return None
        _install(mirror.rstrip("/"), folder)
    _check_unchanged(folder)
    return str(folder / "dexcli")


def _is_recent(executable: str) -> bool:
    protect()
    try:
        said = subprocess.run(
            [executable, "--version"],
            env=tool_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    found = re.search(rb"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", said.stdout + said.stderr)
    pinned = [*map(int, PINNED.split("."))]
    return found is not None and [*map(int, found.groups())] >= pinned


def _check_unchanged(folder: Path) -> None:
    try:
        recorded = json.loads((folder / "install.json").read_bytes())["sha256"]
        if all(recorded[name] == _sha256(folder / name) for name in EXECUTABLES):
            return
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise CommandError(f"{folder} has changed since its download. Delete it to download it again.")


def _install(mirror: str, folder: Path) -> None:
    system = os.uname()
    chip = {"x86_64": "amd64", "aarch64": "arm64"}.get(system.machine, system.machine)
    name = f"dexcli_v{PINNED}_{system.sysname.lower()}_{chip}.tar.gz"
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".download-") as temporary:
        checksums, archive, unpacked = (Path(temporary, n) for n in ("sums", name, "unpacked"))
        _download(f"{mirror}/cli-v{PINNED}/checksums.txt", checksums, 1 << 20)
        line = rf"^([0-9a-fA-F]{{64}})  (?:\./)?{re.escape(name)}\s*$"
        listed = re.search(line, checksums.read_text("utf-8-sig", "replace"), re.MULTILINE)
        if not listed:
            raise CommandError(f"The dexcli release lists no checksum for {name}.")
        _download(f"{mirror}/cli-v{PINNED}/{name}", archive, LARGEST_FILE)
        if (digest := _sha256(archive)) != listed[1].lower():
            raise CommandError(f"{name} does not match its checksum, so it was not installed.")
        _unpack(archive, unpacked)
        sums = {each: _sha256(unpacked / each) for each in EXECUTABLES}
        record = {"version": PINNED, "archive": name, "archiveSha256": digest, "sha256": sums}
        with _create(unpacked / "install.json", 0o600) as file:
            file.write(json.dumps(record).encode())
        unpacked.rename(folder)


def _download(url: str, target: Path, limit: int) -> None:
    import httpx

    def check(request: httpx.Request) -> None:
        scheme = request.url.scheme
        if scheme != "https" and not (scheme == "http" and is_loopback(str(request.url))):
            raise UsageError(
                f"{MIRROR}, and wherever it redirects, must be https, or http on {LOOPBACK_HOSTS}."
            )

    failed = f"Could not download {url.rpartition('/')[2]} from {MIRROR}"
    try:
        with (
            httpx.Client(follow_redirects=True, timeout=30, event_hooks={"request": [check]}) as to,
            to.stream("GET", url) as response,
            _create(target, 0o600) as file,
        ):
            if response.status_code != 200:
                raise CommandError(f"{failed}: status {response.status_code}.")
            for chunk in response.iter_bytes():
                if file.tell() + len(chunk) > limit:
                    raise CommandError(f"{failed}: it is over {limit:,} bytes.")
                file.write(chunk)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise CommandError(f"{failed}: {error}") from error


def _unpack(archive: Path, folder: Path) -> None:
    import tarfile

    folder.mkdir(mode=0o700)
    try:
        with tarfile.open(archive, "r:gz") as tar:
            members = {m.name.removeprefix("./"): m for m in tar if m.isreg()}
            for name in EXECUTABLES:
                member = members.get(name)
                if not (member and member.size <= LARGEST_FILE):
                    raise CommandError(f"{archive.name} holds no executable named {name}.")
                source = tar.extractfile(member)
                assert source is not None
                with _create(folder / name, 0o700) as file:
                    shutil.copyfileobj(source, file)
    except (tarfile.TarError, EOFError) as error:
        raise CommandError(f"{archive.name} is damaged: {error}.") from error


def _create(path: Path, mode: int) -> IO[bytes]:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
