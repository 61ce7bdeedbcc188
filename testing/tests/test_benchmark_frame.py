import json

import pytest

from dex_agents_cli_testing import benchmark
from dex_agents_cli_testing.benchmark.cli import main
from dex_agents_cli_testing.benchmark.measuring import interleaved

SUBJECT = """
from dex_agents_cli_testing.benchmark.measuring import Row

def rows(quick):
    yield Row("start", 50, 200, "peer", max_ratio=1)
    yield Row("round", 7, 4, "bare", max_excess=2)
"""


@pytest.fixture(autouse=True)
def subjects(tmp_path, monkeypatch):
    (tmp_path / "sample.py").write_text(SUBJECT)
    (tmp_path / "broken.py").write_text("def rows(quick): raise OSError('no peer')")
    (tmp_path / "helper.py").write_text("raise SystemExit('not a subject')")
    monkeypatch.setattr(benchmark, "__path__", [str(tmp_path)])


def test_a_failed_subject_does_not_cost_the_others_their_rows(tmp_path, capsys):
    assert main(["--quick", "--json", str(tmp_path / "out.json")]) == 1

    printed = capsys.readouterr()
    assert "| start | 50 ms | 200 ms (peer) | 0.25 | ratio ≤ 1: met |" in printed.out
    assert printed.err == "broken failed: OSError: no peer\n"
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert [(row["ratio"], row["met"]) for row in rows] == [(0.25, True), (1.75, False)]


def test_a_missed_target_fails_only_a_check():
    assert (main(["sample"]), main(["sample", "--check"])) == (0, 1)


def test_measures_take_turns_and_the_warm_up_is_left_out():
    clock = iter(range(100))
    # The order is AB (warm-up), BA, AB, BA.
    assert interleaved(lambda: next(clock), lambda: next(clock), repeats=3) == [4, 5]
