import json
import stat

from dex_agents_cli_testing.provider import Hold, Reply
from dex_agents_cli_testing.waiting import wait_until


def test_keys_typed_before_the_prompt_are_not_lost(machine, provider):
    provider.script("Heard.")
    terminal = machine.terminal()
    terminal.type("early\rand a draft")
    terminal.wait_for("Heard.")
    assert provider.requests[0].user_texts == ["early"]
    terminal.wait_for("› and a draft")


def test_the_prompt_is_drawn_before_anything_heavy_is_loaded(machine):
    terminal = machine.terminal(env={"PYTHONPROFILEIMPORTTIME": "1"}, columns=200)
    wait_until(lambda: b"pygments.lexers" in terminal.raw, "the renderer to load")
    before_prompt = terminal.raw.partition("›".encode())[0]
    for module in (b"pygments.lexers", b"markdown_it", b"session.runner", b"server.bootstrap"):
        assert module not in before_prompt


def test_a_paste_is_one_message_that_can_be_edited(provider, chat):
    provider.script("Got it.")
    terminal = chat()
    terminal.paste("one\ntwo\nthree\n")
    terminal.press("backspace", "alt-enter")
    terminal.type("four\\\rfive")
    terminal.wait_for("five")
    assert not provider.requests
    terminal.press("enter")
    terminal.wait_for("Got it.")
    assert provider.requests[0].user_texts == ["one\ntwo\nthree\nfour\nfive"]


def test_the_name_of_a_paste_is_never_sent_in_its_place(provider, chat):
    provider.script("Got it.")
    first = chat()
    first.paste("a" * 6000)
    first.press("backspace")
    first.type("explain ")
    first.paste("b" * 7000)
    first.press("left", "delete", "enter")
    first.wait_for("Part of [paste 2: 7,000 characters] is gone")
    first.type("]")
    first.press("ctrl-c", "ctrl-d")
    assert first.wait() == 0

    second = chat()
    second.press("up")
    second.wait_for("bbbb")
    second.press("enter")
    second.wait_for("Got it.")
    assert provider.requests[0].user_texts == ["explain " + "b" * 7000]


def test_a_paste_that_shows_only_its_name_is_never_a_command(machine, provider, chat):
    provider.script("Got it.")
    terminal = chat()
    terminal.paste(text := "!touch ran; # " + "x" * 6000)
    terminal.press("enter")
    terminal.wait_for("Got it.")
    assert provider.requests[0].user_texts[0].strip() == text
    assert not (machine.workspace / "ran").exists()


def test_a_megabyte_paste_is_sent_whole_and_a_larger_one_is_kept(machine, provider, chat):
    machine.configure(limits={"context_tokens": 10_000_000})
    provider.context_window = 10_000_000
    provider.script("Got it.")
    text = "".join(f"{n:07} 中\n" for n in range(100_000))
    terminal = chat()
    terminal.paste(text)
    terminal.submit("end")
    terminal.wait_for("Got it.")
    assert provider.requests[0].user_texts == [text + "end"]

    terminal.paste("x" * 4_000_001)
    terminal.press("enter")
    terminal.wait_for("at most 4,000,000")
    terminal.wait_for("4,000,001 characters]")


def test_a_key_that_does_nothing_does_not_hold_up_the_first_message(machine, provider):
    provider.script("Hello.")
    terminal = machine.terminal("Say hello")
    terminal.type("\x1b[15;2~")
    terminal.wait_for("Hello.")
    assert provider.requests[0].user_texts == ["Say hello"]


def test_history_is_private_masked_and_there_for_the_next_chat(machine, provider, chat):
    key = machine.env["OPENAI_API_KEY"]
    provider.always("Noted.")
    first = chat()
    first.submit(f"my key is {key}")
    first.wait_for("Noted.")
    history = machine.agents_home / "history.jsonl"
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    assert json.loads(history.read_text()).startswith("my key is [masked")

    second = chat()
    second.submit("/usage")
    second.wait_for("Model calls")
    second.press("ctrl-r")
    second.wait_for("Earlier messages")
    second.submit("KEY IS")
    second.wait_for("› my key is [masked")


def test_no_persist_leaves_no_history_server_or_resume_line(machine, provider, chat):
    provider.script("Noted.")
    terminal = chat("--no-persist")
    terminal.submit("secret")
    terminal.wait_for("Noted.")
    terminal.press("up")
    terminal.wait_for("› secret", 2)
    terminal.press("ctrl-u", "ctrl-d")
    assert terminal.wait() == 0
    assert "--resume" not in terminal.text
    assert not (machine.agents_home / "history.jsonl").exists()
    machine.assert_no_processes()


def test_commands_and_paths_complete(machine, provider, chat):
    machine.file("src/deep/thing.py")
    provider.script("Seen.")
    terminal = chat()
    terminal.type("/usa")
    terminal.wait_for("Show tokens")
    terminal.press("enter")
    terminal.wait_for("Model calls")
    terminal.type("look at @thin")
    terminal.wait_for("src/deep/thing.py")
    terminal.press("tab")
    terminal.submit("now")
    terminal.wait_for("Seen.")
    assert provider.requests[0].user_texts == ["look at @src/deep/thing.py now"]


def test_enter_steers_a_running_turn_and_tab_queues_the_next(machine, provider, target, chat):
    hold = Hold("start")
    read = target.read(machine.file("a.txt", "a"))
    provider.script(Reply("", [read], hold=hold), "First.", "Second.")
    terminal = chat()
    terminal.submit("Go")
    hold.wait()
    terminal.wait_for("Ctrl-C stops")
    terminal.type("later\tfaster\r")
    terminal.wait_for("↳ next turn: later")
    terminal.wait_for("↳ steering: faster")
    hold.release()
    terminal.wait_for("Second.")
    assert provider.requests[1].user_texts == ["Go", "faster"]
    assert provider.requests[2].user_texts == ["Go", "faster", "later"]
    assert "↳" not in terminal.text


def test_up_takes_a_waiting_message_back_to_be_changed(machine, provider, chat):
    hold = Hold("start")
    provider.script(Reply("First.", hold=hold), "Second.")
    terminal = chat()
    terminal.submit("Go")
    hold.wait()
    terminal.wait_for("Ctrl-C stops")
    terminal.type("delete it all\t")
    terminal.wait_for("↑ takes your message back")
    terminal.press("up")
    terminal.wait_for("› delete it all")
    terminal.press("ctrl-w")
    terminal.type("later\t")
    terminal.wait_for("↳ next turn: delete it later")
    hold.release()
    terminal.wait_for("Second.")
    assert provider.requests[1].user_texts == ["Go", "delete it later"]


def test_up_takes_a_message_back_while_an_approval_waits(provider, target, chat):
    hold = Hold("start")
    provider.script(Reply(calls=[target.shell("touch a")], hold=hold))
    terminal = chat()
    terminal.submit("Go")
    terminal.wait_for("Ctrl-C stops")
    terminal.type("afterwards\t")
    terminal.wait_for("↳ next turn: afterwards")
    hold.release()
    terminal.wait_for("Approve? ›")
    terminal.press("up")
    terminal.wait_for("Tab answers; your draft is kept.")
    assert "\n› afterwards" in terminal.screen
    assert "↳" not in terminal.screen


def test_a_mention_finds_hidden_files_and_those_just_made(machine, chat):
    machine.file(".agents/steps.md")
    terminal = chat()
    terminal.type("@steps")
    terminal.wait_for(".agents/steps.md")
    machine.file("src/brandnew.py")
    terminal.type(" @brandn")
    terminal.wait_for("src/brandnew.py")


def test_ctrl_c_stops_the_turn_and_a_second_one_exits(machine, provider, chat, session_id):
    provider.script(Reply("Half of an answer", hold=Hold("end")))
    terminal = chat()
    terminal.submit("Go")
    terminal.wait_for("Half of an answer")
    terminal.press("ctrl-c")
    terminal.wait_for("Stopped.")
    assert terminal.alive
    terminal.press("ctrl-c")
    assert terminal.wait() == 130
    assert f"dex-agents-example --resume {session_id()}" in terminal.text
    assert machine.events(session_id(), "turn_ended")[0]["status"] == "stopped"
    assert terminal.raw.rfind(b"\x1b[?2004l") > terminal.raw.rfind(b"\x1b[?2004h")


def test_ctrl_z_suspends_and_fg_brings_the_draft_back(machine, provider):
    provider.script("Back.")
    shell = machine.terminal("--norc", command="bash", env={"PS1": "ready$ "})
    shell.submit("dex-agents-example --no-persist")
    shell.wait_for("›")
    shell.type("draft")
    shell.press("ctrl-z")
    shell.wait_for("Stopped")
    shell.submit("fg")
    shell.wait_for("› draft")
    shell.press("enter")
    shell.wait_for("Back.")
