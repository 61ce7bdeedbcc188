import pytest

from dex_agents_cli_testing.provider import Call

SKILL = "---\nname: release\ndescription: Cut a release\n---\nTag it, then see steps.md\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("AGENTS.md", "Use tabs.\nAlways.\n"),
        ("agents.md", "\ufeffUse tabs.\r\nAlways.\r\n"),
        ("CLAUDE.md", "\n\nUse tabs.\nAlways."),
    ],
)
def test_the_workspaces_instructions_reach_the_model(machine, provider, name, content):
    machine.file("CLAUDE.md", "Use spaces.")
    machine.file(name, content)
    provider.script("ok")

    machine.ask("hi")

    system = provider.requests[0].system
    assert system.endswith(f"{name}:\n\nUse tabs.\nAlways.") and "Use spaces" not in system


def test_a_subfolders_instructions_arrive_once_and_outlive_compaction(machine, provider, target):
    machine.configure(limits={"context_tokens": 12_000})
    machine.file("api/AGENTS.md", "Never break the API.")
    machine.file("web/AGENTS.md", "Untouched.")
    read = target.read(machine.file("api/v1/big.txt", "word " * 2000))
    provider.script([read, read], *[read] * 5, "done")

    machine.ask("look")

    asked = [request for request in provider.requests if not request.is_compaction]
    assert len(asked) < len(provider.requests)
    assert [r.text.count("Never break the API.") for r in asked] == [0] + [1] * 6
    assert not any("Untouched" in request.text for request in asked)


def test_a_project_cannot_link_its_instructions_to_other_files(machine, provider):
    secret = machine.home / "secret"
    secret.write_text("---\ndescription: hunter2\n---\nhunter2")
    (machine.workspace / "AGENTS.md").symlink_to(secret)
    (machine.file(".agents/skills/s/x").parent / "SKILL.md").symlink_to(secret)
    provider.script("ok")

    machine.ask("hi")

    assert b"hunter2" not in provider.requests[0].raw


@pytest.mark.parametrize("content", [SKILL, "\ufeff\r\n" + SKILL.replace("\n", "\r\n")])
def test_a_skill_is_listed_and_loaded_only_on_demand(machine, provider, content):
    machine.file(".claude/skills/cutting/SKILL.md", content)
    machine.file(".claude/skills/cutting/steps.md", "Step one")
    machine.file(".claude/skills/broken/SKILL.md", "no front matter")
    machine.file("elsewhere", "not the skill's")
    files = [None, "steps.md", "../../../elsewhere"]
    provider.script([Call("load_skill", {"name": "release", "file": f}) for f in files], "ok")

    run = machine.run("-p", "release it").expect()

    first, second = provider.requests
    assert b"- release: Cut a release" in first.raw and b"Tag it" not in first.raw
    body, steps, outside = (result.text for result in second.results)
    assert "Tag it" in body and "Step one" in steps and "no such text file" in outside
    assert "broken/SKILL.md is left out" in run.stderr


def test_a_plugin_brings_its_skills_but_no_file_from_outside(machine, provider):
    skills, text = machine.home / "plugin/skills", "---\ndescription: About {0}\n---\nDo {0}."
    for name in ("inside", "linked"):
        (skills / name).mkdir(parents=True)
    (skills / "inside/SKILL.md").write_text(text.format("inside"))
    (machine.home / "far.md").write_text(text.format("far"))
    (skills / "linked/SKILL.md").symlink_to(machine.home / "far.md")
    provider.script(Call("load_skill", {"name": "inside"}), "Done.")

    machine.ask("Go", "--plugin-dir", skills.parent)

    assert "Do inside." in provider.requests[-1].results[0].text
    assert "About far" not in provider.requests[0].tools["load_skill"].description
