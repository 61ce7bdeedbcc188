import os

import pytest

from dex_agents_cli_core.paths import private_folder
from dex_agents_cli_core.tools.atomic import replace_file
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.workspace import Workspace, open_plain_file

CALLS = {
    "read_file": {},
    "search_files": {"pattern": "."},
    "write_file": {"content": "new"},
    "edit_file": {"old_text": "private", "new_text": "new"},
}


@pytest.mark.parametrize("tool", CALLS)
def test_no_path_leaves_the_workspace(bench, tool):
    outside = bench.root / "project-next-door" / "file"
    outside.parent.mkdir()
    outside.write_text("private")
    (bench.workspace / "link").symlink_to(outside)
    (bench.workspace / "folder").symlink_to(outside.parent)
    (bench.workspace / "dangling").symlink_to(bench.root / "absent")
    for path in (
        "../project-next-door/file",
        str(outside),
        "link",
        "folder/file",
        "dangling",
        "~/x",
    ):
        with pytest.raises(ToolError, match="outside the workspace"):
            bench.call(tool, path=path, **CALLS[tool])
    os.link(outside, bench.workspace / "hard")
    with pytest.raises(ToolError, match="hard link"):
        bench.call(tool, path="hard", **CALLS[tool])
    assert outside.read_text() == "private"
    assert bench.call("search_files", pattern="private").text == "No matches."


@pytest.mark.parametrize("tool", CALLS)
def test_a_link_loop_is_no_way_out(bench, tool):
    (bench.root / "file").write_text("private")
    (bench.workspace / "loop").symlink_to("loop")
    (bench.workspace / "out").symlink_to(bench.root)
    for path in ("loop/../out/file", "absent/../loop/../out/file"):
        with pytest.raises(ToolError, match=r"symbolic links|outside the workspace"):
            bench.call(tool, path=path, **CALLS[tool])


@pytest.mark.parametrize("tool", CALLS)
def test_our_own_files_are_refused_inside_the_workspace(bench, tool):
    bench.configure(workspace=bench.root)
    other = private_folder("sessions", "other") / "spill"
    for path in (bench.config.path, other):
        path.write_text("private")
    (bench.root / "alias").symlink_to(bench.config.path)
    for path in ("agents.yaml", "AGENTS.yaml", "alias", str(other), "home/.DEX/new"):
        with pytest.raises(ToolError, match="off limits"):
            bench.call(tool, path=path, **CALLS[tool])
    assert bench.call("search_files", pattern="private").text == "No matches."


def test_a_folder_swapped_for_a_link_after_the_check_is_not_followed(bench):
    (bench.root / "file").write_text("private")
    location = Workspace(bench.context()).locate("folder/file")
    (bench.workspace / "folder").symlink_to(bench.root)
    with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
        open_plain_file(location)
    with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
        replace_file(location.real, b"new", lambda: None)


def test_the_sessions_own_folder_is_usable_and_private(bench):
    path = bench.home / ".dex/agents/sessions/session/note.txt"
    bench.call("write_file", path=str(path), content="mine")
    assert bench.call("read_file", path=str(path)).text == "mine"
    assert (bench.home / ".dex").stat().st_mode & 0o777 == 0o700


def test_an_added_folder_is_usable_under_the_same_rules(bench):
    extra = bench.root / "library"
    extra.mkdir()
    bench.configure(extra_folders=(extra,), path=extra / "agents.yaml")
    bench.call("write_file", path=f"{extra}/f", content="shared")
    assert bench.call("search_files", path=str(extra), pattern="sh").text == f"{extra}/f:1: shared"
    assert bench.propose("write_file", path=f"{extra}/.git/config", content="").caution
    for path, message in (("../other", "outside"), ("agents.yaml", "off limits")):
        with pytest.raises(ToolError, match=message):
            bench.call("write_file", path=f"{extra}/{path}", content="")


def test_a_link_within_the_workspace_is_followed_and_kept(bench):
    target = bench.put("real.txt", "a")
    (bench.workspace / "link").symlink_to("real.txt")
    bench.call("edit_file", path="link", old_text="a", new_text="b")
    assert target.read_text() == "b"
    assert (bench.workspace / "link").is_symlink()


def test_writes_that_could_run_code_or_steer_the_agent_carry_a_caution(bench):
    bench.put(".git", "gitdir: store\n")
    bench.put("store/HEAD", "")
    bench.put("sub/.git/config", "")
    (bench.workspace / "alias").symlink_to("sub/.git")
    bench.configure(system_prompt_file=bench.workspace / "prompt.md")
    for path in (".git", "store/config", "sub/.GIT/hooks/x", "alias/config", "prompt.md"):
        assert bench.propose("write_file", path=path, content="x").caution, path
    for path in (".gitignore", ".github/ci.yml", "src/a.git"):
        assert not bench.propose("write_file", path=path, content="x").caution


@pytest.mark.parametrize("tool", CALLS)
def test_a_pipe_is_an_error_and_never_a_hang(bench, tool):
    os.mkfifo(bench.workspace / "pipe")
    with pytest.raises(ToolError, match="not a regular file"):
        bench.call(tool, path="pipe", **CALLS[tool])
    assert bench.call("search_files", pattern="x").text == "No matches."


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("read_file", {}, "'path' is required"),
        ("read_file", {"path": 3}, "must be a string"),
        ("read_file", {"path": "a", "offset": -1}, "at least 0"),
        ("read_file", {"path": "a", "limit": True}, "must be an integer"),
        ("read_file", {"file": "a"}, "takes: path, offset, limit"),
        ("read_file", {"path": "a\0"}, "NUL"),
        ("read_file", {"path": "\ud800"}, "surrogate"),
        ("read_file", {"path": "x" * 300}, "too long"),
        ("read_file", {"path": "."}, "is a folder"),
        ("read_file", {"path": "absent"}, "absent: No such file"),
        ("list_directory", {"path": "absent"}, "No such file"),
        ("write_file", {"path": "a", "content": "\ud800"}, "surrogate"),
        ("write_file", {"path": "a/", "content": ""}, "names a folder"),
        ("write_file", {"path": "a", "content": "x" * 2**22 + "x"}, "4 MiB"),
        ("edit_file", {"path": "a", "old_text": "a", "new_text": "b"}, "does not exist"),
        ("search_files", {"pattern": "("}, "unclosed group"),
        ("search_files", {"pattern": "a\0"}, "NUL"),
        ("search_files", {"pattern": "a", "glob": "[a"}, "glob"),
        ("search_files", {"pattern": "a", "glob": "x/{a"}, "glob"),
        ("run_shell_command", {"command": " "}, "empty"),
        ("run_shell_command", {"command": "x" * 200_000}, "Write a script"),
        ("run_shell_command", {"command": "ls", "timeout_seconds": 601}, "at most 600"),
        ("read_background_command", {"id": "../x"}, "no background command"),
    ],
)
def test_bad_arguments_name_their_cause(bench, tool, arguments, message):
    with pytest.raises(ToolError, match=message):
        bench.call(tool, **arguments)
