import re
import signal

from dex_agents_cli_testing.provider import Failure, Hold, Reply

HOSTILE = "\x1b]0;title\x07 \x1b[2J \x9b31m \u202e"


def test_escape_sequences_never_reach_the_terminal(machine, provider, target, chat):
    machine.file("hostile", HOSTILE)
    text = f"{HOSTILE} &#x202e;\n\n```sh\n{HOSTILE}\n```"
    reply = Reply(text, [target.shell("cat hostile")], reasoning=HOSTILE, chunk_size=1)
    provider.script(reply, Reply(calls=[target.read(HOSTILE)]), "Over.")
    terminal = chat("--permissions", "bypass")
    terminal.submit("Go")
    terminal.wait_for("Over.")
    assert terminal.text.count(r"\x1b]0;title\x07") >= 5
    for sequence in ("\x1b]", "\x1b[2J", "\x9b", "\u202e"):
        assert sequence.encode() not in terminal.raw


def test_chinese_on_a_narrow_terminal_with_no_colour_and_a_resize(provider, chat):
    hold, sentence = Hold("middle"), "这是一个很长的句子，用来测试换行。"
    text = "\n\n".join(f"{n}号{sentence}" for n in range(12)) + "\n\n```python\nx = 1\n```"
    provider.script(Reply(text, hold=hold, chunk_size=3))
    terminal = chat(columns=26, rows=14, env={"NO_COLOR": "1"})
    terminal.submit("你好")
    terminal.wait_for("3号")
    terminal.resize(60, 20)
    hold.release()
    terminal.wait_for("x = 1")
    terminal.wait_for("context")
    terminal.press("ctrl-d")
    assert terminal.wait() == 0
    printed = "".join(terminal.text.partition("你好")[2].partition("x = 1")[0].split())
    assert printed == "".join(f"{n}号{sentence}" for n in range(12))
    assert not re.search(rb"\x1b\[(\d+;)*[349]\d(;\d+)*m", terminal.raw)


def test_output_shows_while_the_command_runs(machine, provider, target, chat):
    command = "seq 1 50; until [ -e go ]; do sleep 0.05; done"
    provider.script(Reply("", [target.shell(command)], reasoning="Pondering."), "Over.")
    terminal = chat("--permissions", "bypass")
    terminal.submit("Go")
    terminal.wait_for(re.compile(r"    50\n\n. Running run_shell_command \d+s"))
    assert b"\x1b[0;2;3mPondering." in terminal.raw
    machine.file("go")
    terminal.wait_for("Over.")
    assert "    50\n  ✓ exit 0" in terminal.text


def test_a_retry_is_visible_and_voids_the_text_so_far(provider, chat):
    provider.script(Reply("A doomed answer.", cut="drop", cut_at="end"), "The real answer.")
    terminal = chat()
    terminal.submit("Go")
    terminal.wait_for("The real answer.")
    assert "retry 1 of" in " ".join(terminal.text.split())
    assert "doomed" not in terminal.text


def test_a_failed_turn_sets_the_exit_code_and_is_offered_again(provider, chat):
    provider.script("Earlier answer.", Failure.quota(), "At last.")
    first = chat()
    first.submit("Earlier")
    first.wait_for("Earlier answer.")
    first.submit("Go")
    first.wait_for("quota")
    first.submit("/exit")
    assert first.wait() == 1

    second = chat("--continue")
    second.wait_for("/retry tries again")
    assert "› Earlier\n\nEarlier answer.\n\n› Go" in second.text
    second.submit("/retry")
    second.wait_for("At last.")
    assert provider.requests[-1].user_texts == ["Earlier", "Go"]
    second.press("ctrl-d")
    assert second.wait() == 0


def test_a_second_chat_follows_gets_the_whole_reply_and_takes_over(provider, chat):
    hold = Hold("middle")
    text = "\n\n".join(f"Paragraph {n}." for n in range(10))
    provider.script(Reply(text, hold=hold), "Mine now.")
    owner = chat()
    owner.submit("Go")
    owner.wait_for("Paragraph 2.")
    follower = chat("--continue")
    follower.wait_for("· following")
    hold.release()
    follower.wait_for(text)
    assert follower.text.count("Paragraph 8.") == 1

    owner.signal(signal.SIGHUP)
    assert owner.wait() == 128 + signal.SIGHUP
    follower.wait_for("now runs the session")
    follower.submit("More")
    follower.wait_for("Mine now.")


def test_a_command_cut_off_by_kill_9_is_shown_as_such_on_resume(machine, provider, target, chat):
    provider.script(target.shell("echo ran >> log; echo started; sleep 600"), "I checked.")
    first = chat("--permissions", "bypass")
    first.submit("Go")
    first.wait_for("    started")
    first.kill()

    second = chat("--continue")
    second.wait_for("I checked.")
    assert "? interrupted, and not run again" in second.text
    assert (machine.workspace / "log").read_text() == "ran\n"
