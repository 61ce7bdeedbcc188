import re
import tracemalloc
from pathlib import Path

import pytest

from dex_agents_cli_core.tools import output
from dex_agents_cli_core.tools.base import ToolError


def spill_of(result):
    return Path(re.search(r" in (/\S+\.txt)\]", result.text)[1])


def test_exit_code_and_both_streams(bench):
    result = bench.sh("pwd; echo oops >&2; exit 3")
    assert result.text == f"Exit code: 3\nstdout:\n{bench.workspace}\nstderr:\noops"
    assert (result.status, result.summary) == ("failed", "exit 3")
    assert "oops\n" in "".join(bench.reports)
    assert "signal 9" in bench.sh("kill -9 $$").text


def test_five_million_lines_give_head_tail_and_a_file_to_page(bench):
    result = bench.sh("seq -f %.0f 2500000; yes | head -n 2499999; echo last")
    assert result.text.startswith("Exit code: 0\nstdout:\n1\n2\n")
    assert result.text.endswith("y\nlast")
    spill = spill_of(result)
    assert f"[{spill.stat().st_size - 30_000:,} characters omitted" in result.text
    assert spill.stat().st_mode & 0o777 == 0o600
    page = bench.call("read_file", path=str(spill), offset=2_000_000, limit=1)
    assert page.text.startswith("2000001\n")
    found = bench.call("search_files", path=str(spill), pattern="^1234567$")
    assert found.text == f"{spill}:1234567: 1234567"


def test_endless_output_is_bounded_everywhere(bench, monkeypatch, sleepers):
    monkeypatch.setattr(output, "SPILL_BYTES", 2**20)
    tracemalloc.start()
    result = bench.sh(f"{sleepers.command} & yes", timeout_seconds=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.text.startswith("Timed out after 1 second")
    assert peak < 10 * 2**20
    assert len(result.text) < 31_000
    assert spill_of(result).stat().st_size < 2 * 2**20
    assert max(map(len, bench.reports)) < 4100
    assert not sleepers.alive()


@pytest.mark.parametrize("source", ["/dev/urandom", "/dev/zero"])
def test_bytes_that_are_not_text_can_be_paged(bench, source):
    result = bench.sh(f"head -c 1000000 {source}")
    assert "\0" not in result.text
    assert "More follow" in bench.call("read_file", path=str(spill_of(result))).text


def test_output_survives_a_spill_that_cannot_be_written(bench):
    (bench.home / ".dex").write_text("in the way")
    result = bench.sh("seq 100000")
    assert "could not be saved" in result.text
    assert result.text.endswith("100000")


def test_nothing_waits_for_a_person(bench, monkeypatch):
    for name in ("GIT_EDITOR", "EDITOR", "PAGER", "GIT_PAGER", "GIT_ASKPASS"):
        monkeypatch.setenv(name, "sleep 600")
    assert bench.sh("cat; read line").summary == "exit 1"
    assert bench.sh("cat /dev/tty").summary == "exit 1"
    git = "git -c user.name=n -c user.email=n@example.invalid"
    assert "supply the message" in bench.sh(f"git init; {git} commit --allow-empty").text
    assert "first" in bench.sh(f"{git} commit -qm first --allow-empty; git --paginate log").text
    asking = "printf 'protocol=https\\nhost=example.invalid\\n' | git credential fill"
    assert "prompts disabled" in bench.sh(asking).text


def test_no_key_reaches_a_command_or_comes_back(bench, key, monkeypatch):
    monkeypatch.setenv("COPY_OF_KEY", key)
    monkeypatch.setenv("PGPASSWORD", "pw")
    bench.sh("env > env.txt")
    assert not re.search(f"{key}|PGPASSWORD", (bench.workspace / "env.txt").read_text())
    bench.put("key", key)
    result = bench.sh("head -c 9 key; sleep 0.15; tail -c +10 key; seq 20000; cat key")
    for text in (result.text, spill_of(result).read_text(), "".join(bench.reports)):
        assert "[masked:OPENAI_API_KEY]" in text
        assert key[:9] not in text


def test_a_workspace_that_is_gone_is_named(bench):
    bench.workspace.rmdir()
    with pytest.raises(ToolError, match="could not start: No such file"):
        bench.sh("true")
