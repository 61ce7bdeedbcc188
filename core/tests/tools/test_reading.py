import asyncio
import io
import re

import pytest
from PIL import Image

from dex_agents_cli_core.tools import search
from dex_agents_cli_core.tools.base import ToolError


def test_pages_join_up_to_the_whole_file(bench):
    content = "".join(f"{number} é漢 {'x' * (number % 90)}\n" for number in range(12_000))
    bench.put("big", content)
    offset, seen = 0, ""
    while offset is not None:
        text = bench.call("read_file", path="big", offset=offset).text
        more = re.search(r"\n\[Lines .* offset=(\d+)\.\]$", text)
        page = text[: more.start()] if more else text
        assert len(page) <= 100_000
        offset, seen = int(more[1]) if more else None, seen + page
    assert seen == content


def test_offset_and_limit(bench):
    bench.put("f", b"\xef\xbb\xbfa\nb\nc")
    assert bench.call("read_file", path="f", limit=None).text == "a\nb\nc"
    assert bench.call("read_file", path="f", offset=1, limit=1.0).text.startswith("b\n\n[Lines 2")
    assert bench.call("read_file", path="f", offset=2, limit=5).text == "c"
    with pytest.raises(ToolError, match="has 3 lines"):
        bench.call("read_file", path="f", offset=9)
    bench.put("empty", "")
    assert bench.call("read_file", path="empty").text == "[The file is empty.]"


def test_a_two_gigabyte_file_gives_one_page(bench):
    with bench.put("huge", "x" * 200_000).open("r+b") as file:
        file.truncate(2**31)
    assert "is cut at 100,000" in bench.call("read_file", path="huge").text
    with pytest.raises(ToolError, match="4 MiB"):
        bench.call("edit_file", path="huge", old_text="x", new_text="y")
    assert bench.call("search_files", pattern="y").text == "No matches."


def test_binary_files_are_named_as_such(bench):
    bench.put("program", b"\x7fELF\0\0")
    with pytest.raises(ToolError, match="binary"):
        bench.call("read_file", path="program")


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_an_image_comes_back_as_an_image(bench, kind):
    data = io.BytesIO()
    Image.new("RGB", (4, 4)).save(data, kind)
    bench.put("picture", data.getvalue())
    [image] = bench.call("read_file", path="picture").images
    assert image.media_type.startswith("image/")
    bench.put("broken", data.getvalue()[:14])
    with pytest.raises(ToolError, match="broken"):
        bench.call("read_file", path="broken")


def test_a_cut_never_shows_part_of_a_key(bench, key):
    bench.put("page", "x" * 99_990 + key)
    bench.put("line", "y" * 490 + key)
    assert key[:5] not in bench.call("read_file", path="page").text
    assert key[:5] not in bench.call("search_files", pattern="y").text


def test_listing_is_sorted_marked_and_capped(bench):
    bench.put("b/file", "")
    bench.put("a\nx", "")
    (bench.workspace / "c").symlink_to("/")
    assert bench.call("list_directory").text == "a\\nx\nb/\nc@"
    for number in range(1004):
        bench.put(f"b/{number}", "")
    lines = bench.call("list_directory", path="b").text.split("\n")
    assert lines[1000:] == ["[5 more are not shown.]"]


@pytest.mark.parametrize("repository", [True, False])
def test_search_skips_what_is_ignored(bench, repository):
    (bench.root / ".gitignore").write_text("*\n")
    bench.put(".gitignore", "build/\n*.gen.py\n")
    skipped = ["node_modules/m/i.js", "build/b.py", "src/x.gen.py"] + [".git/config"] * repository
    for name in [*skipped, "src/a.py", "top.py", ".github/ci.yml"]:
        bench.put(name, "one\r\nneedle\r\n")
    bench.put("blob", b"\0needle")

    def found(**arguments):
        return bench.call("search_files", pattern="needle$", **arguments).text.split("\n")

    assert found() == [f"{name}:2: needle" for name in (".github/ci.yml", "src/a.py", "top.py")]
    assert found(glob="*.py") == ["src/a.py:2: needle", "top.py:2: needle"]
    assert found(glob="src/**/*.{py,js}") == found(path="src") == ["src/a.py:2: needle"]
    assert (
        found(path="src", glob="./*.py") == found(path="src", glob="src/*.py") == found(path="src")
    )
    assert found(path="node_modules") == ["node_modules/m/i.js:2: needle"]
    assert found(path="build/b.py") == ["build/b.py:2: needle"]
    walked = asyncio.run(search.find_files(bench.context(), glob="**/*.py"))
    assert walked.items == ["src/a.py", "top.py"]


def test_search_survives_explosive_patterns_and_odd_files(bench):
    bench.put("long", "a" * 100_000 + "!\n")
    bench.put("-odd\nname", "--version\n")
    bench.put("late", b"--version\n" + b"x\n" * 200_000 + b"\0")
    assert bench.call("search_files", pattern="(a+)+$").text == "No matches."
    lines = bench.call("search_files", pattern="--version").text.split("\n")
    assert lines == ["-odd\\nname:1: --version", "late:1: --version"]


def test_search_says_when_it_stopped_early(bench, monkeypatch):
    bench.put("many", "match\n" * 100_000)
    lines = bench.call("search_files", pattern="match").text.split("\n")
    assert lines[200:] == ["[Stopped at 200 results. Narrow the search.]"]
    stuck = bench.put("stuck", "#!/bin/sh\nsleep 600\n")
    stuck.chmod(0o755)
    monkeypatch.setattr(search, "find_ripgrep", lambda: str(stuck))
    monkeypatch.setattr(search, "SECONDS", 0.05)
    assert "Stopped after" in bench.call("search_files", pattern="match").text
