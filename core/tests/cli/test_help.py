import re
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "command-line.md"


def test_the_manual_holds_the_current_help(machine):
    shown = machine.run("--help", command="dex-agents-builtin", env={"COLUMNS": "100"}).expect()

    def words(text):
        # Python 3.13 stopped repeating a flag's value after its short form.
        return " ".join(re.sub(r"(-\w) [\[A-Z\]]+, --", r"\1, --", text).split())

    assert words(shown.stdout) in words(PAGE.read_text())
