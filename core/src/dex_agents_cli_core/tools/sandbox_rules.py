"""What a sandboxed command may not read or change, whichever system enforces it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.paths import dex_home, private_folder
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.workspace import git_folders, inside

HIDDEN_AT_HOME = (
    ".ssh .gnupg .netrc .pgpass .git-credentials .npmrc .pypirc .password-store .vault-token "
    ".aws .azure .boto .s3cfg .gsutil .oci .kube .docker .terraform.d .pulumi/credentials.json "
    ".cargo/credentials.toml .gem/credentials .cache/huggingface/token .local/share/keyrings "
    ".claude .claude.json .codex .gemini .mozilla Library/Keychains Library/Cookies"
)
HIDDEN_IN_CONFIG = "gcloud gh git/credentials doctl rclone op containers google-chrome chromium"
HIDDEN_ELSEWHERE = ("/run/user", "/run/secrets", "/run/credentials")
VARIABLES_THAT_NAME_CREDENTIALS = (
    "GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE "
    "AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR KUBECONFIG DOCKER_CONFIG GH_CONFIG_DIR "
    "GNUPGHOME PGPASSFILE"
)
# Both YAML and git's configuration read this as nothing.
COMMENT = b"# Holds this name while a sandboxed command runs. Safe to delete.\n"


@dataclass
class Rules:
    """All paths are real ones."""

    writable: tuple[str, ...]
    temporary: str
    hidden: set[str] = field(default_factory=set)
    read_only: dict[str, bytes | None] = field(default_factory=dict)
    """Each with harmless content to stand in if it does not exist. None is an empty folder."""

    def pinned(self) -> set[str]:
        """Folders that may be written in but not renamed, which would move what they hold."""
        paths = (*self.writable, *self.hidden, *self.read_only)
        parents = {str(parent) for path in paths for parent in Path(path).parents}
        return set(filter(self._writable, parents))

    def protect(self, path: str | Path, stand_in: bytes | None = None) -> None:
        for step in (Path(path), *Path(path).parents):
            holder = os.path.realpath(step.parent) if step.is_symlink() else ""
            if holder and self._writable(holder):
                raise ToolError(
                    f"The sandbox cannot protect {step}, because it is a symbolic link. Ask to "
                    "run the command outside the sandbox."
                )
        real = os.path.realpath(path)
        if self._writable(real):
            self.read_only[real] = stand_in

    def _writable(self, real: str) -> bool:
        """The innermost rule decides."""
        closed = (*self.hidden, *self.read_only)
        around = [path for path in (*closed, *self.writable) if inside(real, path)]
        return bool(around) and max(around, key=len) not in closed


def rules_for(config: Config, session_id: str) -> Rules:
    writable = tuple(map(os.path.realpath, (config.workspace, *config.extra_folders)))
    if any(inside(folder, os.path.realpath(dex_home())) for folder in writable):
        raise ToolError("The sandbox hides ~/.dex, so it cannot work in a folder there.")
    temporary = os.path.realpath(private_folder("sessions", session_id, "tmp"))
    rules = Rules(writable, temporary, _hidden())
    for folder in writable:
        _protect_git(rules, folder)
    rules.protect(config.path, COMMENT)
    if config.system_prompt_file:
        rules.protect(config.system_prompt_file, COMMENT)
    return rules


def _hidden() -> set[str]:
    home = str(Path.home())
    settings = {f"{home}/.config", os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"}
    named = ":".join(os.environ.get(name, "") for name in VARIABLES_THAT_NAME_CREDENTIALS.split())
    paths = [
        str(dex_home()),
        *HIDDEN_ELSEWHERE,
        *(f"{home}/{name}" for name in HIDDEN_AT_HOME.split()),
        *(f"{folder}/{name}" for folder in settings for name in HIDDEN_IN_CONFIG.split()),
        *named.split(":"),
    ]
    real = {os.path.realpath(path) for path in paths if os.path.isfile(path) or os.path.isdir(path)}
    return {path for path in real if not any(inside(path, other) for other in real - {path})}


def _protect_git(rules: Rules, top: str) -> None:
    dot_git = os.path.join(top, ".git")
    if os.path.islink(dot_git) or not os.path.exists(os.path.join(dot_git, "HEAD")):
        rules.protect(dot_git)
    for folder in git_folders(top):
        # `commondir` would send git to another folder for its hooks and configuration.
        sensitive = {
            "hooks": None,
            "config": COMMENT,
            "config.worktree": COMMENT,
            "commondir": b"./\n",
        }
        sensitive |= {
            name: None for name in ("modules", "worktrees") if Path(folder, name).exists()
        }
        if any(Path(folder, name).is_symlink() for name in sensitive):
            rules.protect(folder)
        for name, stand_in in sensitive.items():
            rules.protect(os.path.join(folder, name), stand_in)
    for checkout in _nested_checkouts(top):
        if checkout not in rules.writable:
            rules.protect(os.path.realpath(os.path.join(checkout, ".git")))


def _nested_checkouts(workspace: str) -> list[str]:
    """Submodules, and repositories one level down. A full walk would slow every command."""
    with os.scandir(workspace) as entries:
        folders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    listing = Path(workspace, ".gitmodules")
    if listing.is_file():
        with listing.open(errors="replace") as file:
            paths = re.findall(r"^\s*path\s*=\s*(.*\S)", file.read(2**20), re.MULTILINE)
        folders += [os.path.join(workspace, path) for path in paths]
    return [folder for folder in folders if os.path.exists(os.path.join(folder, ".git"))]
