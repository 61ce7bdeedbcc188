import re
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def examples(page, language):
    found = re.findall(f"(?s)```{language}\n(.*?)```", (DOCS / page).read_text())
    assert found
    return found


def test_the_library_examples_run():
    for example in examples("agent-call-library.md", "python"):
        exec(example, {})


def test_the_example_spec_plans(machine):
    spec = machine.file("review.yml", examples("agent-call.md", "yaml")[0])
    machine.file("prompts/review.md", "Review it.")
    inputs = ["--input", "pr=41", "--input", f"diff=@{machine.file('pr.diff')}"]
    planned = machine.run("run", spec, "--dry-run", *inputs, command="agent-call", cwd=spec.parent)
    assert "--permission-mode plan" in planned.expect().stderr
