"""Where the commands keep their own files."""

from pathlib import Path


def dex_home() -> Path:
    return Path.home() / ".dex"


def agents_home() -> Path:
    return dex_home() / "agents"


def private_folder(*parts: str) -> Path:
    """Create a folder under ~/.dex/agents that only this user can open."""
    folder = agents_home()
    if not folder.is_dir():
        dex_home().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    for part in parts:
        folder /= part
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def session_folder(session_id: str) -> Path:
    """Spill files and artifacts: the one part of ~/.dex that the session's tools may use."""
    return agents_home() / "sessions" / session_id


def media_file(sha256: str) -> Path:
    return agents_home() / "media" / "sha256" / sha256
