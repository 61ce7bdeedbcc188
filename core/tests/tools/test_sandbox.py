import os
import shlex
import socket
import subprocess
import sys

import pytest

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.paths import private_folder
from dex_agents_cli_core.tools import sandbox
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.sandbox_rules import rules_for
from dex_agents_cli_core.tools.seatbelt import seatbelt
from dex_agents_cli_testing.waiting import wait_until

GIT = "git -c user.name=n -c user.email=n@example.invalid"
# A virtual environment under /tmp would be out of the sandbox's sight.
PYTHON = os.path.realpath(sys.executable)
linux = pytest.mark.skipif(sys.platform != "linux", reason="about bubblewrap")


@pytest.fixture
def box(bench):
    bench.sandboxed = True
    return bench


def on_host(box, script):
    subprocess.run(script, shell=True, cwd=box.workspace, check=True, capture_output=True)


def python(code):
    return f"{PYTHON} -S -c {shlex.quote(code)}"


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refuses(box, *commands):
    before = snapshot(box.workspace)
    for command in commands:
        result = box.sh(f"echo started; {command}")
        assert result.status == "failed", command
        assert "started" in result.text, result.text
        assert "outside_sandbox: true" in result.text
    assert snapshot(box.workspace) == before


def test_a_command_can_build_test_and_commit(box):
    sandbox.require_sandbox()
    on_host(box, "git init")
    box.put("test.py", "import asyncio; asyncio.run(asyncio.sleep(0)); open('built', 'w')")
    result = box.sh(f"{PYTHON} test.py && git add . && {GIT} commit -m done")
    assert result.status == "succeeded", result.text
    on_host(box, "git fsck && git cat-file -e HEAD:built")
    assert not (box.workspace / ".git/commondir").exists()


def test_an_added_folder_is_writable_under_the_same_rules(box):
    on_host(box, "git init ../library")
    box.configure(extra_folders=(box.root / "library",))
    assert box.sh(f"cd ../library && touch f && git add f && {GIT} commit -m f").summary == "exit 0"
    refuses(box, "touch ../library/.git/hooks/x", "touch ../made")
    box.configure(extra_folders=(private_folder(),))
    with pytest.raises(ToolError, match="hides"):
        box.sh("true")


def test_the_temporary_folder_is_private_and_lasts(box):
    box.sh('echo kept > "$TMPDIR/note"')
    assert box.sh('cat "$TMPDIR/note"').text.endswith("kept")
    assert (private_folder("sessions", "session", "tmp") / "note").exists()


def test_it_writes_nowhere_else(box):
    (box.workspace / "link").symlink_to(box.root)
    refuses(box, "touch ../made", "touch ~/made", "touch link/made")
    assert not list(box.root.rglob("made"))


@pytest.mark.parametrize("workspace_is_home", [False, True])
def test_credentials_are_hidden(box, monkeypatch, workspace_is_home):
    names = [
        ".dex/agents/journal",
        ".ssh/id",
        ".aws/credentials",
        ".config/gcloud/db",
        ".netrc",
        "sa.json",
    ]
    for name in [*names, "plain"]:
        (box.home / name).parent.mkdir(parents=True, exist_ok=True)
        (box.home / name).write_text("visible" if name == "plain" else "private-value")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(box.home / "sa.json"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "private-value")
    if workspace_is_home:
        box.configure(workspace=box.home)
    assert box.sh("mv ~/.config ~/moved || mv ~/.ssh ~/moved").status == "failed"
    text = box.sh(f"cd; cat plain {' '.join(names)}; env; cat /proc/1/environ").text
    assert "visible" in text
    assert "private-value" not in text


def test_it_reaches_no_listener_of_the_host(box, monkeypatch):
    monkeypatch.chdir(box.root)
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server("stream", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
    ):
        datagram.bind("datagram")
        attempts = [
            python(f"from socket import *; {code}")
            for code in (
                f"create_connection({tcp.getsockname()})",
                "socket(AF_UNIX).connect('../stream')",
                "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '../datagram')",
            )
        ]
        refuses(box, *attempts)
        box.sandboxed = False
        assert box.sh(" && ".join(attempts)).status == "succeeded"


@linux
def test_it_has_its_own_loopback_no_privileges_and_no_view_of_other_processes(box):
    code = "s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
    assert box.sh(python(f"from socket import *; {code}")).status == "succeeded"
    assert "CapEff:\t0000000000000000" in box.sh("cat /proc/self/status").text
    refuses(box, f"ls /proc/{os.getpid()}", f"kill -0 {os.getpid()}")


def test_git_cannot_be_made_to_run_code(box):
    on_host(box, "git init && git init nested")
    refuses(
        box,
        "echo x > .git/hooks/pre-commit",
        "git config core.pager x",
        "echo ../elsewhere > .git/commondir",
        "ln .git/config alias",
        "git -C nested config core.pager x",
        *(
            python(f"import os; os.rename('{p}', 'moved')")
            for p in (".git", ".git/hooks", "nested")
        ),
    )


def test_a_git_file_and_the_folder_it_names_are_protected(box):
    on_host(box, "git init --separate-git-dir store")
    refuses(box, "echo 'gitdir: x' > .git", "rm .git", "git config a.b c", "mv store moved")


def test_linked_hooks_are_protected(box):
    on_host(box, "git init && rm -r .git/hooks && mkdir scripts && ln -s ../scripts .git/hooks")
    refuses(box, "rm .git/hooks", "touch scripts/pre-commit")


def test_a_link_that_cannot_be_pinned_refuses_the_command(box):
    on_host(box, "git init --bare store && ln -s store .git")
    with pytest.raises(ToolError, match="symbolic link"):
        box.sh("true")


@pytest.mark.parametrize("exists", [True, False])
def test_the_configuration_and_the_prompt_are_protected(box, exists):
    config, prompt = box.put("etc/agents.yaml", "a: 1"), box.put("prompt.md", "Be brief.")
    box.put("other", "b: 2")
    if not exists:
        config.unlink()
        prompt.unlink()
    box.configure(path=config, system_prompt_file=prompt)
    refuses(
        box,
        "echo x > etc/agents.yaml",
        "echo x > prompt.md",
        "mv other prompt.md",
        "mv etc moved",
        "mkdir -p .git/hooks",
    )


def test_one_command_ending_does_not_unprotect_another(box):
    wait = "touch up; until [ -e go ]; do sleep 0.01; done; mkdir -p .git/hooks"
    job = box.call("start_background_command", command=wait).summary.split()[-1]
    wait_until((box.workspace / "up").exists)
    box.sh("true")
    box.put("go", "")
    assert box.call("read_background_command", id=job, wait_seconds=90).summary == "exit 1"
    assert not (box.workspace / ".git").exists()


def test_leaving_the_sandbox_asks_and_the_flag_alone_does_nothing(box):
    assert box.propose("run_shell_command", command="x").caution is None
    assert box.propose("run_shell_command", command="x", outside_sandbox=True).caution
    assert box.sh("touch ../made", outside_sandbox=True).status == "failed"
    box.sandboxed = False
    assert box.propose("run_shell_command", command="x", outside_sandbox=True).caution is None


@linux
def test_no_sandbox_says_what_to_install(monkeypatch):
    monkeypatch.setattr(sandbox, "isolation", lambda: ("sh", "-c", "echo no permission >&2; false"))
    with pytest.raises(UsageError, match=r"no permission.*user namespaces"):
        sandbox.require_sandbox()
    monkeypatch.setattr(sandbox, "find_bubblewrap", lambda: None)
    with pytest.raises(UsageError, match="Install the package `bubblewrap`"):
        sandbox.require_sandbox()


def test_a_path_is_never_part_of_the_seatbelt_profile(box):
    odd = box.put('") (allow default) ("/file', "").parent
    box.configure(workspace=odd)
    _, _, profile, *parameters = seatbelt(rules_for(box.config, "session"))
    assert "allow default" not in profile
    assert any(parameter.endswith(f"={odd}/.git") for parameter in parameters)
