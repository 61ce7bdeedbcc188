"""A session's large results and long messages, kept as files that its tools can read."""

import errno
import hashlib
import logging
import os
import shutil
import stat
import tempfile
import threading
import time
from functools import lru_cache
from pathlib import Path

from dex_agents_cli_core.harness import private_folder, session_folder

LARGE_RESULTS = "large_tool_results"
LONG_MESSAGES = "conversation_history"
KEPT_SECONDS = 30 * 24 * 3600
_OURS = "deepagents"

log = logging.getLogger(__name__)


def artifact_folder(session_id: str, kind: str) -> Path:
    """Creates it if need be. Each level must be a real folder that only this user can open."""
    folder = private_folder()
    for part in (*session_folder(session_id).relative_to(folder).parts, _OURS, kind):
        folder /= part
        if not folder.is_symlink():
            folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
            raise OSError(errno.EPERM, f"{folder} is a link or belongs to another user")
        if status.st_mode & 0o077:
            folder.chmod(0o700)
    return folder


def host_path(session_id: str, path: str) -> str:
    """Where a path under /large_tool_results or /conversation_history really is."""
    for kind in (LARGE_RESULTS, LONG_MESSAGES):
        for prefix in (f"/{kind}", f"{session_folder(session_id)}/{_OURS}/{kind}"):
            if path == prefix or path.startswith(f"{prefix}/"):
                return f"{artifact_folder(session_id, kind)}{path.removeprefix(prefix)}"
    return path


def save_artifact(session_id: str, kind: str, text: str) -> str | None:
    """Named after its content, so a restart gives the model the same path. None if it fails."""
    data = text.encode(errors="replace")
    name = f"{hashlib.sha256(data).hexdigest()[:16]}.txt"
    try:
        folder = artifact_folder(session_id, kind)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(data)
        os.replace(file.name, folder / name)
    except OSError as error:
        log.warning("A long text goes to the model whole, as it could not be saved: %s", error)
        return None
    return f"/{kind}/{name}"


def start_clean_up() -> None:
    """A long-lived process does it once a day."""
    _start_once(session_folder("any").parent, time.strftime("%F"))


@lru_cache(maxsize=1)
def _start_once(sessions: Path, _day: str) -> None:
    threading.Thread(target=remove_old_artifacts, args=[sessions], daemon=True).start()


def remove_old_artifacts(sessions: Path) -> None:
    """Those of every session in which none has changed for 30 days. Follows no link."""
    if sessions.is_symlink():
        return
    for folder in sessions.glob(f"*/{_OURS}"):
        try:
            if not (folder.is_symlink() or folder.parent.is_symlink() or _is_recent(folder)):
                shutil.rmtree(folder)
                log.info("Removed the old artifacts in %s", folder)
        except OSError as error:
            log.warning("Could not remove the old artifacts in %s: %s", folder, error)


def _is_recent(folder: Path) -> bool:
    oldest = time.time() - KEPT_SECONDS
    return any(
        os.lstat(os.path.join(parent, name)).st_mtime > oldest
        for parent, _, files in os.walk(folder)
        for name in (".", *files)
    )
