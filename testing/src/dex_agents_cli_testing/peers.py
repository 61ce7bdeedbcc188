"""Other makers' agent CLIs: installs them in a folder, and points each at the scripted provider.

    python -m dex_agents_cli_testing.peers FOLDER [COMMAND...]

installs what is missing, then runs COMMAND in a network namespace that has only loopback, with
DEX_AGENTS_PEERS set to FOLDER. Linux only: it needs `unshare` and `ip`.
"""

import json
import os
import platform
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.provider import KEYS, Call

FOLDER_VARIABLE = "DEX_AGENTS_PEERS"
MODEL = "gpt-5.2"

_KEY = KEYS["OPENAI_API_KEY"]
_ARCHITECTURE = "arm64" if platform.machine() == "aarch64" else "x64"
_DROID = f"@factory/cli-linux-{_ARCHITECTURE}"
_PACKAGES = {
    "@openai/codex": "0.177.4",
    "@earendil-works/pi-coding-agent": "1.11.0",
    "opencode-ai": "1.19.5",
    "@github/copilot": "1.0.102",
    "@qwen-code/qwen-code": "0.35.1",
    _DROID: "0.225.2",
}


@dataclass(frozen=True)
class Peer:
    name: str
    """Also its command."""
    model: str
    """As its model flag takes it."""
    headless: tuple[str, ...]
    """The arguments that go before a prompt."""
    configure: Callable[[Path, str], dict[str, str]]
    """Given a home and the provider's address, writes its settings and returns its variables."""
    read: Callable[[str | Path], Call]
    shell: Callable[[str], Call]

    def set_up(self, machine: Machine, folder: Path) -> None:
        """From now on `machine.run(..., command=peer.name)` runs this peer on the provider."""
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError(f"Peers run only on loopback. Use: python -m {__name__} FOLDER ...")
        folders = (folder / "bin", folder / "node/bin", folder / "node_modules/.bin")
        machine.env["PATH"] = os.pathsep.join([*map(str, folders), machine.env["PATH"]])
        machine.env |= self.configure(machine.home, machine.provider.url)


def _write(path: Path, content: str | dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _claude(home: Path, _url: str) -> dict[str, str]:
    approved = {"approved": [KEYS["ANTHROPIC_API_KEY"][-20:]]}
    settings = {"hasCompletedOnboarding": True, "customApiKeyResponses": approved}
    _write(home / ".claude.json", settings)
    return {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def _codex(home: Path, url: str) -> dict[str, str]:
    _write(
        home / ".codex/config.toml",
        f'model = "{MODEL}"\nmodel_provider = "scripted"\nanalytics.enabled = false\n'
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}/v1"\n'
        'env_key = "OPENAI_API_KEY"\n',
    )
    return {}


def _pi(home: Path, url: str) -> dict[str, str]:
    models = [{"id": MODEL, "reasoning": True, "contextWindow": 1_000_000}]
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": _KEY}
    _write(
        home / ".pi/agent/models.json", {"providers": {"scripted": provider | {"models": models}}}
    )
    _write(home / ".pi/agent/settings.json", {"defaultProvider": "scripted", "defaultModel": MODEL})
    return {"PI_OFFLINE": "1"}


def _opencode(home: Path, url: str) -> dict[str, str]:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": _KEY},
        "models": {MODEL: {"reasoning": True}},
    }
    settings = {
        "model": f"scripted/{MODEL}",
        "provider": {"scripted": provider},
        "agent": {"title": {"disable": True}},
    }
    _write(home / ".config/opencode/opencode.json", settings)
    return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}


def _copilot(_home: Path, url: str) -> dict[str, str]:
    return {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": _KEY,
        "COPILOT_MODEL": MODEL,
    }


def _qwen(home: Path, _url: str) -> dict[str, str]:
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "privacy": {"usageStatisticsEnabled": False},
        "memory": {"enableManagedAutoMemory": False},
    }
    _write(home / ".qwen/settings.json", settings)
    return {"OPENAI_MODEL": MODEL}


def _droid(home: Path, url: str) -> dict[str, str]:
    model = {
        "model": MODEL,
        "baseUrl": f"{url}/v1",
        "apiKey": _KEY,
        "provider": "generic-chat-completion-api",
    }
    _write(home / ".factory/settings.json", {"customModels": [model]})
    return {"FACTORY_API_KEY": "fk-dummy"}


def _call(tool: str, argument: str, prefix: str = "", **more: str) -> Callable[[Any], Call]:
    return lambda value: Call(tool, {argument: f"{prefix}{value}", **more})


PEERS = {
    peer.name: peer
    for peer in (
        Peer(
            "claude",
            "claude-opus-5-5",
            ("-p",),
            _claude,
            _call("Read", "file_path"),
            _call("Bash", "command"),
        ),
        Peer(
            "codex",
            MODEL,
            ("exec", "--skip-git-repo-check"),
            _codex,
            _call("exec_command", "cmd", "cat "),
            _call("exec_command", "cmd"),
        ),
        Peer(
            "pi", f"scripted/{MODEL}", ("-p",), _pi, _call("read", "path"), _call("bash", "command")
        ),
        Peer(
            "opencode",
            f"scripted/{MODEL}",
            ("run",),
            _opencode,
            _call("read", "filePath"),
            _call("bash", "command", description="Run it"),
        ),
        Peer(
            "copilot",
            MODEL,
            ("-p",),
            _copilot,
            _call("view", "path"),
            _call("bash", "command", description="Run it"),
        ),
        Peer(
            "qwen",
            MODEL,
            (),
            _qwen,
            _call("read_file", "file_path"),
            _call("run_shell_command", "command"),
        ),
        Peer(
            "droid",
            f"custom:{MODEL}",
            ("exec",),
            _droid,
            _call("Read", "file_path"),
            _call(
                "Execute",
                "command",
                summary="Run it",
                riskLevel="medium",
                riskLevelReason="It writes",
            ),
        ),
    )
}


def installed_folder() -> Path | None:
    """The peers' folder, if this process was started by this module's command."""
    return Path(folder) if (folder := os.environ.get(FOLDER_VARIABLE)) else None


def install(folder: Path) -> None:
    """Uses npm, and micromamba for a current Node.js where there is one."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    if not (folder / "node").exists() and shutil.which("micromamba"):
        create = ["micromamba", "create", "-qy", "-p", str(folder / "node"), "-c", "conda-forge"]
        subprocess.run([*create, "nodejs>=24"], check=True)
    modules = folder / "node_modules"
    if missing := [f"{n}@{v}" for n, v in _PACKAGES.items() if not (modules / n).exists()]:
        path = f"{folder / 'node/bin'}{os.pathsep}{os.environ['PATH']}"
        npm = ["npm", "install", "--no-audit", "--no-fund", "--prefix", str(folder)]
        subprocess.run([*npm, *missing], check=True, env=os.environ | {"PATH": path})
    sdk = find_spec("claude_agent_sdk")
    assert sdk and sdk.origin, "Claude Code comes from the claude-agent-sdk package"
    programs = {
        "claude": Path(sdk.origin).parent / "_bundled/claude",
        "droid": modules / _DROID / "bin/droid",
    }
    for name, program in programs.items():
        (folder / "bin" / name).unlink(missing_ok=True)
        (folder / "bin" / name).symlink_to(program)


def on_loopback_only(argv: Sequence[str]) -> list[str]:
    unshare = ["unshare", "--net"]
    if user := os.geteuid():
        # Root only to bring the interface up: PostgreSQL refuses to run as root.
        unshare.append("--map-root-user")
        argv = ["unshare", f"--map-user={user}", f"--map-group={os.getegid()}", *argv]
    return [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *argv]


def main(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0].startswith("-"):
        sys.exit(__doc__)
    folder = Path(arguments[0]).resolve()
    install(folder)
    if arguments[1:]:
        argv = on_loopback_only(arguments[1:])
        os.execvpe(argv[0], argv, os.environ | {FOLDER_VARIABLE: str(folder)})


if __name__ == "__main__":
    main(sys.argv[1:])
