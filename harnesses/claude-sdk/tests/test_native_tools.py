"""What Claude Code's tool names and arguments mean here. The core tests the rules beneath them."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dex_agents_cli_testing.provider import Call
from dex_agents_cli_testing.waiting import wait_until


@pytest.fixture
def results(machine, provider):
    """Run calls in one turn, and return what the model is told of each."""

    def run(*calls, flags=("--permissions", "bypass")):
        provider.script(calls, "Done.")
        machine.ask("Go.", *flags)
        return [result.text for result in provider.requests[-1].results]

    return run


def grep(pattern, **more):
    return Call("Grep", {"pattern": pattern, **more})


def test_read_numbers_lines_from_one_and_pages(machine, results):
    machine.file("three.txt", "a\r\n\r\nc\r\n")
    machine.file("long.txt", ("x" * 49 + "\n") * 5000)
    machine.file("empty.txt")

    def read(name, **more):
        return Call("Read", {"file_path": name, **more})

    whole, middle, past, long, empty = results(
        read("three.txt"),
        read("three.txt", offset=2, limit=1),
        read("three.txt", offset=10),
        read("long.txt", limit=5000),
        read("empty.txt"),
    )

    assert whole == "1\ta\n2\t\n3\tc"
    assert middle == "2\t\n[More may follow: read on with offset=3.]"
    assert past == "offset=10 is past the end: the file has 3 lines."
    assert [line.partition("\t")[0] for line in long.split("\n")[:-1]] == [
        str(number) for number in range(1, 2001)
    ]
    assert long.endswith("offset=2001.]")
    assert empty == "[The file is empty.]"


def test_grep_and_glob_take_claude_codes_arguments(machine, results):
    machine.file("src/a.py", "one\nNeedle 1\nthree\nneedle 2\nneedle 3\n")
    machine.file("src/deep/b.py", "hay\n")
    machine.file("notes.md", "a needle\n")
    content = {"output_mode": "content", "path": "src"}
    expected = [
        (grep("needle"), "notes.md\nsrc/a.py"),
        (grep("needle", type="py"), "src/a.py"),
        (grep("needle", glob="*.md"), "notes.md"),
        (grep("needle", type="py", glob="*.md"), "No matches."),
        (grep("needle", output_mode="count", **{"-i": True}), "notes.md:1\nsrc/a.py:3"),
        (grep("needle", output_mode="count", path="src/a.py"), "src/a.py:2"),
        (
            grep("Needle", **content, **{"-C": 1}),
            "src/a.py-1-one\nsrc/a.py:2:Needle 1\nsrc/a.py-3-three",
        ),
        (grep("Needle", **content, **{"-B": 1, "-n": False}), "src/a.py-one\nsrc/a.py:Needle 1"),
        (grep(r"\d", **content, offset=2, **{"-o": True}), "src/a.py:5:3"),
        (
            grep("needle", **content, head_limit=1),
            "src/a.py:4:needle 2\n[1 more: go on with offset=1.]",
        ),
        (grep("one.+Needle", **content, multiline=True), "src/a.py:1:one\nsrc/a.py:2:Needle 1"),
        (grep("absent"), "No matches."),
        (Call("Glob", {"pattern": "**/*.py"}), "src/a.py\nsrc/deep/b.py"),
        (Call("Glob", {"pattern": "deep/*", "path": "src"}), "src/deep/b.py"),
        (Call("Glob", {"pattern": f"{machine.workspace}/src/*.py"}), "src/a.py"),
        (Call("Glob", {"pattern": f"{machine.workspace}/**/b.py"}), "src/deep/b.py"),
    ]

    assert results(*(call for call, _ in expected)) == [text for _, text in expected]


def test_a_workspace_that_holds_our_files_does_not_show_them(machine, target, results):
    key = machine.env["ANTHROPIC_API_KEY"]
    (machine.home / "mine.yaml").write_text(f"model: {key}\n")

    *searches, read, write = results(
        grep("model", output_mode="content"),
        grep("model", glob="*.yaml", output_mode="count"),
        Call("Glob", {"pattern": "**/*"}),
        target.read(machine.config_file),
        target.write(machine.agents_home / "new.txt", "text"),
        flags=("--permissions", "bypass", "-w", machine.home),
    )

    assert searches == ["mine.yaml:1:model: [masked:ANTHROPIC_API_KEY]", "mine.yaml:1", "mine.yaml"]
    assert "off limits" in read
    assert "off limits" in write


def test_bash_is_bash_with_no_key_and_a_timeout_in_milliseconds(machine, target, results):
    shell, environment, slow, background = results(
        target.shell("echo {a,b}c"),
        target.shell("env"),
        Call("Bash", {"command": "sleep 600", "timeout": 300, "description": "Wait"}),
        Call("Bash", {"command": "touch ran", "run_in_background": True}),
    )

    assert "ac bc" in shell
    assert "ANTHROPIC_API_KEY" not in environment
    assert "CLAUDE_CODE" not in environment
    assert slow.startswith("Timed out after 1 second")
    assert "start_background_command" in background
    assert not (machine.workspace / "ran").exists()


def test_bash_leaves_the_sandbox_only_by_asking(machine, provider, target):
    outside = machine.home / "outside"
    leave = Call("Bash", {"command": f"touch {outside}", "dangerouslyDisableSandbox": True})
    provider.script(target.shell(f"touch inside; touch {outside}; exit 1"), leave)

    machine.ask("Go.", "--permissions", "full-auto", code=3)

    assert "dangerouslyDisableSandbox: true" in provider.requests[-1].results[0].text
    assert (machine.workspace / "inside").exists()
    assert not outside.exists()


def test_web_fetch_asks_before_a_private_address_and_uses_no_second_model(machine, provider):
    visits = []

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>Opening hours</h1>")

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        provider.script(Call("WebFetch", {"url": url, "prompt": "When?"}), "Done.")
        parked = machine.ask("Go.", code=3)
        assert visits == []
        machine.run("sessions", "approve", parked["sessionId"]).expect()
        machine.run("--resume", parked["sessionId"]).expect()
        server.shutdown()

    assert visits == ["/"]
    assert len(provider.requests) == 2
    assert "Opening hours" in provider.requests[-1].results[0].text


def test_hooks_know_the_tools_by_these_names(machine, target, results):
    machine.configure(hooks={"before_tool": [{"command": "echo No.; exit 1", "tools": ["Bash"]}]})

    blocked, _ = results(target.shell("touch ran"), target.write("written", "text"))

    assert "A hook blocked this call" in blocked
    assert [path.name for path in machine.workspace.iterdir()] == ["written"]


def test_undo_takes_back_what_they_did_and_what_claude_code_saw(machine, provider, target):
    note = machine.file("note.txt", "old")
    provider.script([target.edit(note, "old", "new"), target.shell("touch made")], "Made.", "Anew.")
    chat = machine.terminal("--permissions", "bypass")
    chat.wait_for("›")
    chat.submit("first")
    chat.wait_for("Made.")
    wait_until(lambda: "Ctrl-C stops" not in chat.screen, "the turn to end")

    chat.submit("/undo")
    chat.wait_for("The files and the conversation")
    chat.submit("files and the")
    wait_until(lambda: note.read_text() == "old", "the undo")
    chat.wait_for("went back")
    chat.press("ctrl-u")
    chat.submit("second")
    chat.wait_for("Anew.")

    assert not (machine.workspace / "made").exists()
    assert provider.requests[-1].text == "second"
