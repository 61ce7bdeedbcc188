import re

from dex_agents_cli_testing.provider import Call, Hold, Reply
from dex_agents_cli_testing.waiting import wait_until


def prompted(terminal, label="Approve? ›"):
    wait_until(lambda: label in terminal.screen, lambda: f"{label} on:\n{terminal.text}")


def test_an_edit_shows_a_coloured_diff_and_enter_alone_does_not_approve(
    machine, provider, target, chat
):
    notes = machine.file("notes.txt", "milk\neggs\n")
    provider.script(target.edit(notes, "eggs", "tea"), "Changed.")
    terminal = chat()
    terminal.submit("Change it")
    prompted(terminal)
    assert "? edit_file notes.txt\n  1   milk" in terminal.text
    assert "2 - eggs" in terminal.text and "2 + tea" in terminal.text
    assert b"\x1b[0;31m- eggs" in terminal.raw and b"\x07" in terminal.raw

    terminal.press("enter")
    terminal.wait_for("Type y or n")
    prompted(terminal)
    assert notes.read_text() == "milk\neggs\n"

    terminal.submit("Y")
    terminal.wait_for("Changed.")
    assert notes.read_text() == "milk\ntea\n"


def test_a_long_command_is_shown_whole_with_hidden_characters_spelled_out(provider, target, chat):
    words = " ".join(f"w{n:04}" for n in range(500))
    provider.script(target.shell(f"echo {words} \x1b[2K\u202e\u200b\rrm x"), "Fine.")
    terminal = chat(columns=60, rows=20)
    terminal.submit("Go")
    prompted(terminal)

    shown = "".join(line[4:].ljust(55) for line in re.findall("^  [│┆] .*", terminal.text, re.M))
    assert shown.rstrip() == rf"echo {words} \x1b[2K\u202e\u200b\rrm x"
    assert "scroll up" in terminal.screen

    terminal.submit("n, too long")
    terminal.wait_for("Fine.")
    assert provider.requests[-1].results[0].text.endswith("They said: too long")


def test_a_draft_keeps_the_keys_and_comes_back_after_the_answer(machine, provider, target, chat):
    hold, made = Hold("start"), machine.workspace / "made"
    provider.script(Reply("", [target.shell("touch made")], hold=hold), "Made.")
    terminal = chat()
    terminal.submit("Go")
    hold.wait()
    terminal.type("read")
    terminal.wait_for("› read")
    hold.release()
    terminal.wait_for("Tab answers")
    terminal.type("y")
    terminal.wait_for("› ready")
    assert not made.exists()

    terminal.press("tab")
    prompted(terminal)
    terminal.submit("y")
    terminal.wait_for("Made.")
    assert made.exists() and "› ready" in terminal.screen


def test_a_yes_typed_ahead_answers_nothing(machine, provider, target, chat):
    provider.script([target.shell("touch one"), target.shell("touch two")], "Done.")
    terminal = chat()
    terminal.submit("Go")
    prompted(terminal)
    terminal.type("y\ry\r")
    terminal.wait_for("│ touch two")
    prompted(terminal)
    assert [path.name for path in machine.workspace.iterdir()] == ["one"]

    terminal.submit("n")
    terminal.wait_for("Done.")
    assert provider.requests[-1].user_texts == ["Go"]


def test_always_covers_the_exact_command_or_the_whole_tool(provider, target, chat):
    commands = ["echo one", "echo one", "echo two", "echo three"]
    provider.script(*map(target.shell, commands), "Done.")
    terminal = chat()
    terminal.submit("Go")
    prompted(terminal)
    terminal.submit("a")
    terminal.wait_for("│ echo two")
    prompted(terminal)
    terminal.submit("t")
    terminal.wait_for("Done.")
    assert terminal.text.count("? run_shell_command") == 2
    assert terminal.text.count("✓ exit 0") == 4


def test_calls_that_must_always_ask_wait_together_and_can_be_answered_elsewhere(
    machine, provider, target, chat, session_id
):
    machine.configure(approval={"always": ["read_file"]})
    provider.script([target.read(machine.file(name, name)) for name in "ab"], "Read.")
    terminal = chat()
    terminal.submit("Go")
    terminal.wait_for("2 waiting")
    prompted(terminal)
    assert "a always" not in terminal.screen.replace("\xa0", " ")
    terminal.submit("a")
    terminal.wait_for("Type y or n")
    prompted(terminal)
    terminal.submit("y")
    terminal.wait_for("? read_file", 2)
    prompted(terminal)

    machine.run("sessions", "approve", session_id()).expect()
    terminal.wait_for("Read.")
    wait_until(lambda: "Approve?" not in terminal.text, "the approval to go away")
    assert [result.is_error for result in provider.requests[-1].results] == [False, False]


def test_a_looser_mode_releases_the_waiting_call(machine, provider, target, chat):
    provider.script(target.write(machine.workspace / "new.txt", "hi"), "Written.")
    terminal = chat()
    terminal.submit("Go")
    prompted(terminal)
    terminal.submit("/permissions edits")
    terminal.wait_for("Written.")
    assert (machine.workspace / "new.txt").read_text() == "hi"
    terminal.wait_for("gpt-5.2 · edits")


def test_a_question_takes_a_number_and_an_empty_line_declines(provider, chat):
    choices = {"choices": ["red", "绿色"], "allows_free_text": False}
    first, second = {"question": "Colour?", **choices}, {"question": "Why?"}
    provider.script(Call("ask_user", first), Call("ask_user", second), "Thanks.")
    terminal = chat()
    terminal.submit("Go")
    prompted(terminal, "Answer ›")
    terminal.submit("7")
    terminal.wait_for("from 1 to 2")
    prompted(terminal, "Answer ›")
    terminal.submit("2")
    terminal.wait_for("? Why?")
    prompted(terminal, "Answer ›")
    terminal.press("enter")
    terminal.wait_for("Thanks.")
    answers = [result.text for result in provider.requests[-1].results]
    assert answers[0] == "绿色" and "declined" in answers[1]


def test_an_approval_survives_kill_9_and_a_subagent_s_is_indented(machine, provider, target, chat):
    provider.script(Call("task", {"description": "Make it"}), target.shell("touch made"))
    first = chat()
    first.submit("Go")
    prompted(first)
    first.kill()

    provider.script("Made it.", "All done.")
    second = chat("--continue")
    prompted(second)
    assert "  │ ? run_shell_command" in second.text
    second.submit("y")
    second.wait_for("All done.")
    assert (machine.workspace / "made").exists()
