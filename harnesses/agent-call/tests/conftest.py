import json

import pytest


@pytest.fixture
def agent_call(machine):
    """Runs the installed command in the workspace, on a spec that holds these `run` keys."""

    def run(*args, code=0, env=None, **keys):
        spec = machine.root / "spec.json"
        spec.write_text(json.dumps({"run": {"prompt": "Say hello."} | keys}))
        launch = {"command": "agent-call", "cwd": machine.workspace, "env": env or {}}
        finished = machine.run("run", spec, *args, **launch)
        return finished if code is None else finished.expect(code)

    return run


@pytest.fixture
def fake(machine):
    """Puts a shell script on the machine's PATH under an agent's name."""
    folder = machine.root / "bin"
    folder.mkdir()
    machine.env["PATH"] = f"{folder}:{machine.env['PATH']}"

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return install
