"""The file tools, in each harness's own spelling."""

import os

from dex_agents_cli_testing.conformance import on_each_tool_set

pytestmark = on_each_tool_set


def test_a_change_touches_only_what_it_names(machine, target, results):
    crlf = machine.file("crlf.txt", b"a\r\nb\r\n")
    rewritten = machine.file("rewritten.txt", b"\xef\xbb\xbfold\r\n")
    legacy = machine.file("legacy.sh", b"name = Acme\x99\nsize = 1\n")
    legacy.chmod(0o751)
    unended = machine.file("unended.txt", "last line")

    with legacy.open("rb") as opened_before:
        *changed, mismatch = results(
            target.edit(crlf, "a\nb", "x\ny"),
            target.write(rewritten, "new\nlines\n"),
            target.edit(legacy, "size = 1", "size = 2"),
            target.edit(unended, "last line\n", "other\n"),
        )
        assert opened_before.read().endswith(b"size = 1\n"), "it was changed in place"

    assert [result["status"] for result in changed] == ["succeeded"] * 3
    assert crlf.read_bytes() == b"x\r\ny\r\n"
    assert rewritten.read_bytes() == b"\xef\xbb\xbfnew\r\nlines\r\n"
    assert legacy.read_bytes() == b"name = Acme\x99\nsize = 2\n"
    assert legacy.stat().st_mode & 0o777 == 0o751
    assert mismatch["status"] == "failed"
    assert "newline" in mismatch["text"]
    assert unended.read_text() == "last line"
    assert {*machine.workspace.iterdir()} == {crlf, rewritten, legacy, unended}


def test_odd_paths_and_searches_end_with_an_error_or_a_page(machine, target, results):
    pipe, folder = machine.workspace / "pipe", machine.file("src/app.txt", "needle\n").parent
    os.mkfifo(pipe)
    machine.file("node_modules/left/index.txt", "needle\n")
    machine.file("built/out.txt", "needle\n")
    machine.file(".gitignore", "built/\n")
    machine.file("trap.txt", "a" * 100_000 + "b\n")
    huge = machine.file("huge.log", "a line of the log\n" * 20_000)
    os.truncate(huge, 2**31)

    *refused, page, found, trap = results(
        *map(target.read, (pipe, "/dev/zero", folder)),
        target.write(pipe, "x"),
        target.write(folder, "x"),
        target.edit(pipe, "a", "b"),
        target.edit(huge, "a line", "b"),
        target.read(huge),
        target.search("needle"),
        target.search("(a+)+$"),
    )

    assert [result["status"] for result in refused] == ["failed"] * 7
    assert pipe.is_fifo()
    assert "a line of the log" in page["text"]
    assert len(page["text"]) < 110_000
    assert "app.txt" in found["text"]
    assert "index.txt" not in found["text"]
    assert "out.txt" not in found["text"]
    assert trap["status"] == "succeeded"
    assert "trap.txt" not in trap["text"]
