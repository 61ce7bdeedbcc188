import json

import pytest

from dex_agents_cli_testing import benchmark
from dex_agents_cli_testing.benchmark.cli import main
from dex_agents_cli_testing.benchmark.measuring import Row, interleaved
from dex_agents_cli_testing.benchmark.report import END, START

SUBJECT = """
'How it is measured.'
from dex_agents_cli_testing.benchmark.measuring import Row, Table

def rows(quick):
    yield Row("start", 50, 200, "peer", max_ratio=1)
    yield Row("round", 7, 4, "bare", max_excess=2)
    yield Table({"Memory": {"ours": 30.0, "peer": 1200.0}, "Survives": {"ours": "yes"}})
"""


@pytest.fixture(autouse=True)
def subjects(tmp_path, monkeypatch):
    (tmp_path / "sample.py").write_text(SUBJECT)
    (tmp_path / "broken.py").write_text("def rows(quick): raise SystemExit('no peer')")
    (tmp_path / "helper.py").write_text("raise SystemExit('not a subject')")
    monkeypatch.setattr(benchmark, "__path__", [str(tmp_path)])


def test_a_failed_subject_does_not_cost_the_others_their_rows(tmp_path, capsys):
    assert main(["--quick", "--json", str(tmp_path / "out.json")]) == 1

    printed = capsys.readouterr()
    assert "| start | 50 ms | 200 ms (peer) | 0.25 | ratio ≤ 1: met |" in printed.out
    assert printed.err == "broken failed: SystemExit: no peer\n"
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert [(row["ratio"], row["met"]) for row in rows] == [(0.25, True), (1.75, False)]


def test_a_missed_target_fails_only_a_check():
    assert (main(["sample"]), main(["sample", "--check"])) == (0, 1)


def test_measures_take_turns_and_the_warm_up_is_left_out():
    clock = iter(range(100))
    # The order is AB (warm-up), BA, AB, BA.
    assert interleaved(lambda: next(clock), lambda: next(clock), repeats=3) == [4, 5]


def test_a_row_meets_its_target_only_within_every_limit():
    def met(**limits):
        return Row("list", 160, 100, "few", **limits).met

    assert (met(), met(max_value=160), met(max_value=150, max_ratio=2)) == (None, True, False)


def test_only_the_marked_part_of_a_page_is_replaced(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Before\n{START}\nstale\n{END}\nAfter\n")

    for _ in range(2):
        main(["--markdown", str(page)])

    text = page.read_text()
    assert text.startswith(f"Before\n{START}\n") and text.endswith(f"{END}\nAfter\n")
    assert "stale" not in text and "did not finish" in text
    assert text.count("How it is measured.") == text.count("| peer | 1,200 |  |") == 1


def test_a_page_without_markers_is_refused_before_anything_runs(tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text(f"{END}\n{START}\n")

    with pytest.raises(SystemExit, match="2"):
        main(["--markdown", str(page)])

    printed = capsys.readouterr()
    assert not printed.out and "must be a file that holds" in printed.err
    assert page.read_text() == f"{END}\n{START}\n"


def test_the_installed_command_measures_a_real_subject(machine):
    out = machine.root / "out.json"

    machine.run("rounds", "--quick", "--json", out, command="dex-agents-benchmark").expect()

    rows = json.loads(out.read_text())["rows"]
    assert [row["what"][-9:] for row in rows] == [" round 10", "round 100"]
    assert all(row["ours"] > 0 for row in rows)
