"""Deep Agents' tools, through the installed command."""

import ast
import os
import re

import PIL.Image
import pytest

from dex_agents_cli_testing.provider import Call

OWN = {"ls", "read_file", "glob", "grep", "write_file", "edit_file", "delete", "execute"}


def test_the_tools_are_deep_agents_own_and_follow_the_switches(machine, provider):
    from deepagents.middleware.filesystem import EDIT_FILE_TOOL_DESCRIPTION

    provider.always("Hi")
    machine.ask("Hi")
    machine.configure(local_tools={"files": False, "shell": {"enabled": False}})
    machine.ask("Hi")
    on, off = provider.requests
    assert on.tools.keys() >= OWN | {"write_todos", "task"}
    assert not on.tools.keys() & {"run_shell_command", "search_files", "list_directory"}
    assert on.tools["edit_file"].description == EDIT_FILE_TOOL_DESCRIPTION
    assert "## `write_todos`" in on.system and str(machine.workspace) in on.system
    assert not off.tools.keys() & OWN


def test_files_and_commands_give_deep_agents_results(machine, target, results_of):
    root = machine.workspace
    machine.file("crlf.txt", "")
    (root / "crlf.txt").write_bytes(b"a\r\nb\r\nc\r\n")
    machine.file("empty.txt", "")
    machine.file("pointer.png", "not an image")
    todos = [{"content": "Look", "status": "completed"}]
    results = results_of(
        [
            target.write("new/x.txt", "x x\n"),
            Call(
                "edit_file",
                {
                    "file_path": "new/x.txt",
                    "old_string": "x",
                    "new_string": "y",
                    "replace_all": True,
                },
            ),
            Call("read_file", {"file_path": "crlf.txt", "offset": 1, "limit": 1}),
            target.read(root / "crlf.txt"),
            target.read("empty.txt"),
            target.shell("cat new/x.txt; echo oh >&2; exit 3"),
            Call("execute", {"command": "sleep 60", "timeout": 1}),
            Call("write_todos", {"todos": todos}),
            target.read("pointer.png"),
            Call("read_file", {"path": "crlf.txt"}),
            Call("write_todos", {"todos": [{"content": "Look", "status": "maybe"}]}),
        ]
    )
    assert results[:8] == [
        f"Updated file {root}/new/x.txt",
        f"Successfully replaced 2 instance(s) of the string in '{root}/new/x.txt'",
        "@@ lines 2-2 | next offset 2 @@\nb",
        "@@ lines 1-3 of 3 @@\na\nb\nc",
        "System reminder: File exists but has empty contents",
        "y y\n[stderr] oh\n[Command failed with exit code 3]",
        "Timed out after 1 second, and was ended.\n[Command failed with exit code 124]",
        f"Updated todo list to {todos}",
    ]
    assert "is not an image" in results[8]
    assert "Unknown argument 'path'" in results[9]
    assert "'todos.0.status' is not valid" in results[10]


def test_searches_follow_deep_agents_globs_and_stay_in_the_workspace(machine, target, results_of):
    root = machine.workspace
    for name in ("a.py", "src/b.py", ".github/c.py", "node_modules/d.py"):
        machine.file(name, "a.b\naxb\na.b\n")
    outside = machine.home / "outside.py"
    outside.write_text("a.b\n")
    (root / "out.py").symlink_to(outside)
    (root / "in").symlink_to("src")
    listed, *globs, files, lines, counts, any_case, read, up, slash = results_of(
        [
            Call("ls", {"path": str(root)}),
            *(Call("glob", {"pattern": p}) for p in ("*.py", "**/*.py", "/*.py", "src/*.py")),
            Call("grep", {"pattern": "a.b", "glob": "**/*.py"}),
            Call("grep", {"pattern": "a.b", "path": "a.py", "output_mode": "content"}),
            Call("grep", {"pattern": "a.b", "path": "src", "output_mode": "count"}),
            Call("grep", {"pattern": "A.B", "path": "src", "ignore_case": True}),
            target.read("out.py"),
            target.write("../x", ""),
            target.write("a\\b", ""),
        ]
    )

    def names(text):
        return [path.removeprefix(f"{root}/") for path in ast.literal_eval(text)]

    assert names(listed) == [".github/", "a.py", "in/", "node_modules/", "src/"]
    assert list(map(names, globs)) == [
        [".github/c.py", "a.py", "src/b.py"],
        ["a.py", "src/b.py"],
        ["a.py"],
        ["src/b.py"],
    ]
    assert files == f"{root}/a.py\n{root}/src/b.py"
    assert lines == f"{root}/a.py:\n  1: a.b\n  3: a.b"
    assert counts == f"{root}/src/b.py: 2"
    assert any_case == f"{root}/src/b.py"
    assert "outside the workspace" in read
    assert "traversal" in up and "backslash" in slash


def test_an_image_reaches_the_model(machine, provider, target, results_of):
    PIL.Image.new("RGB", (4, 4), "red").save(machine.workspace / "red.png")
    results_of(target.read("red.png"))
    [image] = provider.requests[-1].images
    assert image.data == (machine.workspace / "red.png").read_bytes()


def test_delete_takes_files_links_and_folders_and_follows_no_link(machine, results_of):
    root = machine.workspace
    kept = machine.home / "kept"
    kept.mkdir()
    (kept / "file").write_text("kept")
    machine.file("one.txt", "1")
    machine.file("large.txt", "x" * 2**21)
    machine.file("tree/deep/two.txt", "2")
    machine.file("stays.txt", "3")
    for link in ("link", "tree/link"):
        (root / link).symlink_to(kept)
    gone = ["one.txt", "large.txt", "link", "tree"]
    paths = ["link/file", ".", "absent", *gone]
    through, whole, absent, *done = results_of([Call("delete", {"file_path": p}) for p in paths])
    assert done == [f"Deleted {root}/{name}" for name in gone]
    assert "outside the workspace" in through
    assert "cannot be deleted" in whole
    assert "No such file" in absent
    assert os.listdir(root) == ["stays.txt"]
    assert (kept / "file").exists()


@pytest.mark.parametrize(("mode", "file"), [("edits", ".env"), ("full-auto", ".git/HEAD")])
def test_deleting_a_folder_asks_and_one_that_changed_stays(machine, provider, mode, file):
    machine.file(f"tree/{file}", "text")
    provider.script(Call("delete", {"file_path": "tree"}), "Done.")
    session = machine.ask("Go", "--permissions", mode, code=3)["sessionId"]
    assert f"tree/{file}" in str(machine.events(session, "call_proposed"))
    newer = machine.file("tree/newer.txt", "work")
    machine.run("sessions", "approve", session).expect()
    machine.run("--resume", session, input="").expect()
    assert "Conflict" in provider.requests[-1].results[0].text
    assert newer.exists()


def test_a_folder_that_holds_the_configuration_is_not_deleted(machine, provider):
    config = machine.file("settings/agent.yaml", machine.config_file.read_text())
    provider.script(Call("delete", {"file_path": "settings"}), "Done.")
    machine.ask("Go", "--permissions", "bypass", "-c", str(config), "-w", str(machine.workspace))
    assert "own configuration" in provider.requests[-1].results[0].text
    assert config.exists()


def test_long_output_is_kept_for_its_own_session_only(machine, provider, target, results_of):
    search = Call("grep", {"pattern": "54321", "path": "/large_tool_results/"})
    output, found = results_of(target.shell("seq 100000"), search)
    path = re.search(r"/\S+/deepagents/large_tool_results/\S+\.txt", output)[0]
    assert found == path
    assert output.endswith("100000\n[Command succeeded with exit code 0]")
    found, read = results_of([search, target.read(path)])
    assert found == "No matches found"
    assert read.startswith("Error:")


def test_a_subagents_write_waits_for_its_own_approval(machine, provider, target):
    task = Call("task", {"description": "Write it.", "subagent_type": "general-purpose"})
    provider.script(task, target.write("note.txt", "hi"))
    machine.ask("Go", code=3)
    assert provider.requests[-1].user_texts == ["Write it."]
    assert "task" not in provider.requests[-1].tools
    assert not (machine.workspace / "note.txt").exists()
