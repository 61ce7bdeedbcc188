import re

import pytest
from PIL import Image

from dex_agents_cli_testing.waiting import wait_until

SHIFT_TAB = "\x1b[Z"


def test_the_output_of_your_own_command_goes_with_the_next_message_only(machine, provider, chat):
    key = machine.env["OPENAI_API_KEY"]
    machine.file("notes", f"\x1b[31mred\x1b[0m \x1b]0;title\x07 {key}\n")
    provider.script("First.", "Second.")
    terminal = chat()
    terminal.submit("!cat notes; exit 4")
    terminal.wait_for("exit 4 · the model sees this")
    assert r"red \x1b]0;title" in terminal.text and key not in terminal.text
    assert not provider.requests
    terminal.submit("Why?")
    terminal.wait_for("First.")
    terminal.submit("Sure?")
    terminal.wait_for("Second.")
    first, second = provider.requests[-1].user_texts
    assert first.startswith("Why?") and "$ cat notes; exit 4\nred " in first
    assert key not in first and second == "Sure?"
    assert "› Why? [!cat notes; exit 4]" in terminal.text


def test_ctrl_c_stops_your_own_command_and_not_the_next(chat):
    terminal = chat()
    terminal.submit("!echo $((6 * 7)); exec sleep 600")
    terminal.wait_for("42")
    terminal.press("ctrl-c")
    terminal.wait_for("ended by signal")
    terminal.submit("!sleep 0.1")
    terminal.wait_for("✓ exit 0")


@pytest.mark.parametrize("text", ["!touch ran\nand more", "![a](b); touch ran", " !touch ran"])
def test_text_that_only_looks_like_a_command_is_a_message(machine, provider, chat, text):
    provider.script("Read it.")
    terminal = chat()
    terminal.paste(text)
    terminal.press("enter")
    terminal.wait_for("Read it.")
    assert not (machine.workspace / "ran").exists()


def test_shift_tab_never_reaches_a_mode_that_runs_commands_unasked(chat):
    terminal = chat("--permissions", "bypass")
    for mode in ("ask", "read-only", "edits", "ask"):
        terminal.type(SHIFT_TAB)
        wait_until(lambda mode=mode: f"· {mode}" in terminal.screen, mode)


def test_ctrl_g_brings_the_editors_text_back_as_a_draft(provider, chat):
    provider.script("Got it.")
    terminal = chat(env={"VISUAL": """sh -c 'echo " and more" >> "$0"'"""})
    terminal.type("Some")
    terminal.press("ctrl-g")
    terminal.wait_for("› Some and more")
    terminal.submit("!")
    terminal.wait_for("Got it.")
    assert provider.requests[0].user_texts == ["Some and more!"]


def test_a_first_message_init_and_other_agents_names_for_commands(provider, chat):
    provider.script("Hello.", "Written.")
    terminal = chat("fix the bug")
    terminal.wait_for("Hello.")
    wait_until(lambda: "Ctrl-C stops" not in terminal.screen, "the turn to end")
    terminal.submit("/cost")
    terminal.wait_for(re.compile("Model calls +1"))
    terminal.submit("/clear")
    terminal.wait_for("New session.")
    terminal.submit("/init")
    terminal.wait_for("Written.")
    terminal.submit("/quit")
    assert terminal.wait() == 0
    assert provider.requests[0].user_texts == ["fix the bug"]
    (asked,) = provider.requests[1].user_texts
    assert "AGENTS.md" in asked


def test_starting_in_a_project_without_naming_it_is_pointed_out(machine, chat):
    project = machine.home / "project"
    (project / ".git").mkdir(parents=True)
    assert "start with -w ." in chat(cwd=project).text
    assert "start with -w ." not in chat("-w", ".", cwd=project).text


def test_a_missing_key_names_a_model_whose_key_is_set(machine):
    terminal = machine.terminal("-y", command="dex-agents-builtin", env={"OPENAI_API_KEY": None})
    assert terminal.wait() == 2
    assert "-m anthropic/" in terminal.text.replace("\n", "")


def test_a_skill_is_a_command_unless_its_name_is_taken(machine, provider, chat):
    for name in ("cut-release", "quit"):
        machine.file(f".claude/skills/{name}/SKILL.md", f"---\ndescription: About {name}\n---\nGo.")
    provider.script("Released.")
    terminal = chat()
    terminal.type("/cut")
    terminal.wait_for("About cut-release")
    terminal.submit("-release as 2.0")
    terminal.wait_for("Released.")
    terminal.submit("/quit")
    assert terminal.wait() == 0
    assert [r.user_texts for r in provider.requests] == [["Use the skill cut-release: as 2.0"]]


def test_the_way_to_read_only_lets_no_waiting_edit_run(machine, provider, target, chat):
    provider.script(target.write(machine.workspace / "new", "text"), "Over.")
    terminal = chat()
    terminal.submit("Go")
    terminal.wait_for("Approve?")
    terminal.type(SHIFT_TAB)
    terminal.wait_for("· read-only")
    terminal.press("ctrl-d")
    terminal.wait()
    assert not (machine.workspace / "new").exists()


@pytest.mark.parametrize("dropped", ["'{}/my shot.PNG' ", r"{}/my\ shot.PNG "])
def test_an_image_dropped_on_the_prompt_is_attached_by_enter(machine, chat, dropped):
    Image.new("RGB", (8, 8)).save(machine.home / "my shot.PNG")
    terminal = chat()
    terminal.paste(dropped.format(machine.home))
    terminal.press("enter")
    terminal.wait_for("Attached my shot.PNG")
