"""Installs what is committed, outside the checkout. It needs uv and a package index."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from dex_agents_cli_testing.conformance import HARNESSES, SCALE, on, only_scaled
from dex_agents_cli_testing.targets import find_target
from dex_agents_cli_testing.waiting import wait_until

ROOT = Path(__file__).parents[3]
UV = shutil.which("uv") or ROOT / ".uv/bin/uv"
BUILTIN = find_target("builtin")
FRAMEWORKS = {
    "builtin": "litellm",
    "claude-sdk": "claude-agent-sdk",
    "openai-sdk": "openai-agents",
    "pydantic-ai": "pydantic-ai-slim",
    "deepagents": "deepagents",
    "google-adk": "google-adk",
}

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def target():
    return BUILTIN


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


@pytest.fixture
def uv(tmp_path):
    """Runs uv on a new, empty environment. The scaled run takes today's versions, as users do."""
    env = os.environ | {"VIRTUAL_ENV": str(tmp_path / "env")}
    if SCALE == 1:
        settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"]
        env["UV_EXCLUDE_NEWER"] = settings["exclude-newer"]

    def run(*arguments, code=0):
        done = subprocess.run(
            [UV, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == code, done.stderr
        return done

    run("venv", "--python", os.environ.get("CONFORMANCE_PYTHON", sys.executable), "env")
    return run


def wheel(uv, project):
    uv("build", "--wheel", "--out-dir", project / "dist", project)
    [built] = project.glob("dist/*.whl")
    return built


def edits_is_killed_and_finishes(machine, scripts):
    machine.env["PATH"] = f"{scripts}{os.pathsep}{os.defpath}"
    target, notes, marks = (
        machine.target,
        machine.file("notes.txt", "milk\n"),
        machine.file("marks"),
    )
    slow = "echo begun >> marks; sleep 600"
    machine.configure(local_tools={"shell": {"allow": [slow]}})
    machine.provider.rounds(target.edit(notes, "milk", "tea"), target.shell(slow), "Finished.")
    terminal = machine.terminal("--session-id", "s")
    terminal.wait_for("›")
    terminal.submit("Change my notes.")
    terminal.wait_for("Approve?")
    assert notes.read_text() == "milk\n"
    terminal.submit("y")
    wait_until(marks.read_text, lambda: terminal.text)

    terminal.kill()

    assert machine.run("--resume", "s").expect().stdout == "Finished.\n"
    assert (notes.read_text(), marks.read_text()) == ("tea\n", "begun\n")


@on([BUILTIN], HARNESSES)
def test_a_wheel_installs_with_our_core_and_no_other_framework(
    new_machine, target, clone, uv, tmp_path
):
    harness, core = wheel(uv, clone / "harnesses" / target.harness), wheel(uv, clone / "core")
    refused = uv("pip", "install", "--dry-run", harness, code=1)
    assert "dex-agents-cli-core" in refused.stderr

    uv("pip", "install", harness, core)

    shutil.rmtree(clone)
    installed = {each["name"] for each in json.loads(uv("pip", "list", "--format=json").stdout)}
    assert installed & {*FRAMEWORKS.values()} == {FRAMEWORKS[target.harness]}
    edits_is_killed_and_finishes(new_machine(warm=True), tmp_path / "env/bin")


@only_scaled
def test_a_git_url_brings_our_core(new_machine, clone, uv, tmp_path):
    uv("pip", "install", f"git+{clone.as_uri()}#subdirectory=harnesses/builtin")

    shutil.rmtree(clone)
    edits_is_killed_and_finishes(new_machine(warm=True), tmp_path / "env/bin")
