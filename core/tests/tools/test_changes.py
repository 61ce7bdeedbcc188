import asyncio
import dataclasses
import os
import random
import subprocess
import sys

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.changes import Delete
from dex_agents_cli_core.tools.diffs import unified_diff
from dex_agents_cli_core.tools.editing import replaced

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux file APIs")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "new\na\nb\nc", b"new\r\na\r\nb\nc\r\n"),
        (b"Brand\x99\nold\n", "old", "new", b"Brand\x99\nnew\n"),
        (b"\xef\xbb\xbfold", "old", "new", b"\xef\xbb\xbfnew"),
    ],
)
def test_an_edit_changes_only_what_it_names(bench, before, old, new, after):
    path = bench.put("f", before)
    bench.call("edit_file", path="f", old_text=old, new_text=new)
    assert path.read_bytes() == after


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(*[st.text("ab\n", max_size=size) for size in (20, 4, 6)], st.sampled_from(["\n", "\r\n"]))
def test_an_edit_is_str_replace_in_the_files_own_line_ends(text, old, new, ending):
    assume(old and old != new)
    text = f"{text}{old}{text}\n"
    after, times = replaced(text.replace("\n", ending).encode(), old, new, replace_all=True)
    assert after.decode() == text.replace(old, new).replace("\n", ending)
    assert times == text.count(old)


@pytest.mark.parametrize(
    ("before", "old", "message"),
    [
        ("a\nb", "b\n", "no final newline"),
        ("a a a", "a", "occurs 3 times"),
        ("aaa", "aa", "occurs 2 times"),
        ("\tif x:", "    if x:", "other spaces, tabs"),
        ("a", "", "empty"),
        ("a", "z", "not in the file"),
    ],
)
def test_a_mismatch_is_named(bench, before, old, message):
    bench.put("f", before)
    with pytest.raises(ToolError, match=message):
        bench.propose("edit_file", path="f", old_text=old, new_text="new")


def test_replace_all_cannot_blow_a_file_up(bench):
    bench.put("f", "a" * 10_000)
    with pytest.raises(ToolError, match="4 MiB"):
        bench.propose("edit_file", path="f", old_text="a", new_text="b" * 10**6, replace_all=True)


def test_a_rewrite_keeps_the_files_conventions(bench):
    path = bench.put("f", b"\xef\xbb\xbfa\r\n")
    bench.call("write_file", path="f", content="x\ny\n")
    assert path.read_bytes() == b"\xef\xbb\xbfx\r\ny\r\n"


@linux
def test_a_write_keeps_mode_owner_and_attributes_and_is_one_step(bench):
    path = bench.put("run.sh", "old")
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    path.chmod(0o2751)
    os.setxattr(path, "user.note", b"kept")
    before = path.stat()
    with path.open() as opened_earlier:
        bench.call("write_file", path="run.sh", content="new")
        assert opened_earlier.read() == "old"
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )
    assert os.getxattr(path, "user.note") == b"kept"
    assert os.listdir(bench.workspace) == ["run.sh"]


@linux
def test_a_kill_during_a_write_leaves_the_old_file_and_nothing_else(bench):
    path = bench.put("f", "old")
    script = (
        "import os, sys; from dex_agents_cli_core.tools.atomic import replace_file;"
        "replace_file(sys.argv[1], b'new', lambda: os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -9
    assert (os.listdir(bench.workspace), path.read_text()) == (["f"], "old")


def test_proposing_shows_a_diff_and_changes_nothing(bench):
    proposal = bench.propose("write_file", path="new/deep/f", content="a\nb")
    assert proposal.detail == (
        "--- /dev/null\n+++ b/new/deep/f\n@@ -0,0 +1,2 @@\n+a\n+b\n\\ No newline at end of file\n"
    )
    assert not os.listdir(bench.workspace)
    bench.call("write_file", guard=proposal.guard, path="new/deep/f", content="a\nb")
    assert (bench.workspace / "new/deep/f").read_text() == "a\nb"


def test_an_old_approval_neither_repeats_nor_destroys(bench):
    path = bench.put("f", "a")
    edit = {"path": "f", "old_text": "a", "new_text": "aa"}
    guard = bench.propose("edit_file", **edit).guard
    for _ in range(2):
        assert bench.call("edit_file", guard=guard, **edit).status == "succeeded"
        assert path.read_text() == "aa"
    path.write_text("a newer")
    with pytest.raises(ToolError, match="Conflict"):
        bench.call("edit_file", guard=guard, **edit)
    assert path.read_text() == "a newer"


def test_an_approval_does_not_follow_a_link_made_since(bench):
    write = {"path": "hooks/pre-commit", "content": "x"}
    guard = bench.propose("write_file", **write).guard
    (bench.workspace / ".git/hooks").mkdir(parents=True)
    (bench.workspace / "hooks").symlink_to(".git/hooks")
    with pytest.raises(ToolError, match="Conflict"):
        bench.call("write_file", guard=guard, **write)


def test_delete_obeys_the_guard(bench):
    path, change, context = bench.put("f", "a\n"), Delete("f"), bench.context()
    context = dataclasses.replace(context, guard=asyncio.run(change.propose(context)).guard)
    path.write_text("b\n")
    with pytest.raises(ToolError, match="Conflict"):
        asyncio.run(change.commit(context))
    path.write_text("a\n")
    asyncio.run(change.commit(context))
    assert not path.exists()


def test_the_mask_is_never_stored_in_place_of_a_key(bench, key):
    path = bench.put(".env", f"KEY={key}\nMODE=a\n")
    seen = bench.call("read_file", path=".env").text
    with pytest.raises(ToolError, match="placeholder"):
        bench.call("write_file", path=".env", content=seen.replace("=a", "=b"))
    with pytest.raises(ToolError, match="placeholder"):
        bench.sh(f"cat > .env <<END\n{seen}END")
    edit = {"path": ".env", "old_text": "MODE=a", "new_text": "MODE=b"}
    assert key not in bench.propose("edit_file", **edit).detail
    bench.call("edit_file", **edit)
    assert path.read_text() == f"KEY={key}\nMODE=b\n"


@pytest.mark.parametrize("size", [0, 1, 30, 400, 3000, 60_000])
def test_git_applies_the_diff_that_is_shown(bench, size):
    chance = random.Random(size)
    old = [f"{chance.randrange(size // 3 + 2)}\n" for _ in range(size)]
    new = [line * chance.choices([0, 1, 2], [1, 30, 1])[0] for line in old] + ["end"]
    before, after = "".join(old).encode(), "".join(new).encode()
    path = bench.put("f", before)
    diff = unified_diff("f", before, after)
    subprocess.run(["git", "apply"], input=diff.encode(), cwd=bench.workspace, check=True)
    assert path.read_bytes() == after
    assert diff.count("\n") < size + 10
