import re

from PIL import Image

from dex_agents_cli_testing.provider import Call
from dex_agents_cli_testing.waiting import wait_until


def idle(terminal, answer):
    terminal.wait_for(answer)
    wait_until(lambda: "Ctrl-C stops" not in terminal.screen, "the turn to end")


def test_model_and_effort_beat_the_flags_and_are_checked(provider, chat):
    provider.script("Hello.")
    terminal = chat("--model", "gpt-4.1")
    terminal.submit("/effort extreme")
    terminal.wait_for("one of: low, medium, high")
    terminal.submit("/model gpt-5-mini")
    terminal.submit("/effort HIGH")
    terminal.wait_for("gpt-5-mini high · ask")
    terminal.submit("/etc/hosts is odd")
    terminal.wait_for("Hello.")
    request = provider.requests[0]
    assert (request.model, request.effort) == ("gpt-5-mini", "high")
    assert request.user_texts == ["/etc/hosts is odd"]


def test_an_image_goes_with_the_next_message_only(machine, provider, chat):
    Image.new("RGB", (8, 8)).save(machine.home / "my shot.png")
    (machine.home / "fake.png").write_text("no image")
    provider.script("A square.", "Yes.")
    terminal = chat()
    terminal.submit("/image fake.png")
    terminal.wait_for("not a PNG")
    terminal.submit(r"/image ~/my\ shot.png")
    terminal.wait_for("Attached my shot.png (image/png,")
    terminal.submit("What is it?")
    idle(terminal, "A square.")
    terminal.submit("Sure?")
    terminal.wait_for("Yes.")
    assert [len(request.images) for request in provider.requests] == [1, 1]


def test_compact_passes_on_its_focus_and_a_typo_is_not_sent(provider, chat):
    provider.script("Hello.")
    terminal = chat()
    terminal.submit("/hlep")
    terminal.wait_for("no command /hlep")
    terminal.submit("Hi")
    idle(terminal, "Hello.")
    terminal.submit("/compact the greeting")
    terminal.wait_for("Summarized")
    assert provider.requests[0].user_texts == ["Hi"]
    assert provider.requests[1].is_compaction and "the greeting" in provider.requests[1].text


def test_fork_new_and_the_pickers_move_between_sessions(provider, chat):
    provider.always(lambda request: f"Heard {'+'.join(request.user_texts)}.")
    terminal = chat()
    terminal.submit("apple")
    idle(terminal, "Heard apple.")
    terminal.submit("/fork")
    original = terminal.wait_for(re.compile(r"To go back: /sessions (\S+)"))[1]
    terminal.submit("pear")
    idle(terminal, "Heard apple+pear.")
    terminal.submit("/new")
    terminal.submit("plum")
    idle(terminal, "Heard plum.")
    terminal.submit("/sessions")
    terminal.wait_for("Resume a session")
    terminal.submit(original)
    terminal.wait_for(f"Session {original}")
    terminal.submit("fig")
    idle(terminal, "Heard apple+fig.")

    picker = chat("--resume")
    picker.submit("plum")
    picker.wait_for("Heard plum.")


def test_undo_shows_the_change_asks_first_and_can_be_taken_back(machine, provider, target, chat):
    notes = machine.file("notes.txt", "milk\n")
    provider.script(target.shell("echo tea > notes.txt"), "Changed.")
    terminal = chat("--permissions", "bypass")
    terminal.submit("Change it")
    idle(terminal, "Changed.")
    terminal.submit("/diff")
    terminal.wait_for("1 + tea")

    terminal.submit("/undo")
    terminal.wait_for("▸ Cancel")
    assert "1 + milk" in terminal.text
    terminal.press("enter")
    terminal.wait_for("Nothing was changed.")
    assert notes.read_text() == "tea\n"

    terminal.submit("/rewind")
    terminal.wait_for("▸ “Change it”")
    terminal.press("enter")
    terminal.wait_for("▸ Cancel")
    terminal.press("down", "enter")
    terminal.wait_for("› Change it", 2)
    assert notes.read_text() == "milk\n"

    terminal.submit("/redo")
    terminal.wait_for("▸ Cancel")
    terminal.press("down", "enter")
    terminal.wait_for("went back to before the undo")
    assert notes.read_text() == "tea\n"


def test_undo_returns_the_words_and_keeps_a_commands_output_attached(provider, chat):
    provider.script("One.", "Two.")
    terminal = chat()
    terminal.submit("!echo $((6 * 7))")
    terminal.submit("go on")
    idle(terminal, "One.")
    terminal.submit("/undo")
    terminal.wait_for("Go back to before “go on”?")
    terminal.press("down", "enter")
    terminal.wait_for("/redo reverses this")
    terminal.submit(" now")
    terminal.wait_for("Two.")
    [sent] = provider.requests[1].user_texts
    assert sent.startswith("go on now\n\n<user-ran>") and "42" in sent


def test_an_attached_image_goes_with_ctrl_c_or_a_new_session(machine, provider, chat):
    Image.new("RGB", (4, 4)).save(machine.home / "a.png")
    provider.script("One.", "Two.")
    terminal = chat()
    terminal.submit("/image a.png")
    terminal.wait_for("1 image")
    terminal.press("ctrl-c")
    terminal.wait_for("Nothing is attached now.")
    terminal.submit("first")
    idle(terminal, "One.")
    terminal.submit("/image a.png\r/new\rsecond")
    terminal.wait_for("Two.")
    assert not any(request.images for request in provider.requests)


def test_leaving_names_a_background_command_and_jobs_stops_it(provider, chat):
    provider.script(Call("start_background_command", {"command": "sleep 300"}), "Started.")
    first = chat("--permissions", "bypass")
    first.submit("Go")
    idle(first, "Started.")
    first.press("ctrl-d")
    assert first.wait() == 0
    assert "Still running: sleep 300" in first.text

    second = chat("--continue")
    second.submit("/jobs")
    second.wait_for("▸ None")
    second.press("down", "enter")
    second.wait_for("Stopped sleep 300")
    second.submit("/jobs")
    second.wait_for("No background command is running.")


def test_what_a_hook_tells_the_model_is_shown(machine, provider, target, chat):
    machine.configure(hooks={"after_tool": [{"command": "echo bad syntax; false"}]})
    provider.script(target.read(machine.file("a")), "Done.")
    terminal = chat()
    terminal.submit("Go")
    terminal.wait_for("Done.")
    assert "bad syntax" in " ".join(terminal.text.split())


def test_web_prints_a_link_to_this_session(machine, provider, chat, session_id):
    provider.script("Hello.")
    terminal = chat(columns=160)
    terminal.submit("Hi")
    terminal.wait_for("Hello.")
    terminal.submit("/web")
    terminal.wait_for(f"http://127.0.0.1:{machine.web_port}/?session={session_id()}#code=")


def test_a_server_that_cannot_start_costs_one_line(provider, chat):
    provider.script("Hello.")
    terminal = chat(env={"DEX_AGENTS_WEB_PORT": "none"})
    terminal.wait_for("No session page:")
    terminal.submit("Hi")
    terminal.wait_for("Hello.")
    terminal.press("ctrl-d")
    assert terminal.wait() == 0
