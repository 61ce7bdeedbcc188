import signal
import sys

import pytest

from dex_agents_cli_testing.waiting import wait_until

pytest_plugins = ["pytester"]

PROMPT = """
import os, prompt_toolkit
for number in range(40):
    print("line", number)
for _ in range(2):
    print(repr(prompt_toolkit.prompt("> ")), os.get_terminal_size().columns)
raise SystemExit(3)
"""


def test_a_command_sees_only_the_machines_environment(new_machine, monkeypatch):
    monkeypatch.setenv("REAL_SECRET", "x")
    machine = new_machine()
    script = 'echo "$HOME,$REAL_SECRET,$OPENAI_API_KEY,$EXTRA"; cat; exit 4'

    done = machine.run(
        "-c", script, command="sh", input="in", env={"OPENAI_API_KEY": None, "EXTRA": "1"}
    )

    assert done.expect(4).stdout == f"{machine.home},,,1\nin"
    with pytest.raises(AssertionError, match="exit code 4, not 0"):
        done.expect()


def test_a_machine_ends_its_own_orphans_and_no_others(new_machine):
    ours, other = new_machine(), new_machine()
    bystander = other.spawn("600", command="sleep")
    ours.run("-c", "sleep 600 &", command="sh").expect()
    # In the middle of its exec, a process shows no environment.
    wait_until(lambda: [p for p in ours.processes() if p.cmdline() == ["sleep", "600"]])
    with pytest.raises(AssertionError, match="sleep"):
        ours.assert_no_processes(timeout=0)

    ours.close()

    ours.assert_no_processes(timeout=0)
    assert bystander.alive


def test_waiting_for_text_fails_as_soon_as_the_command_has_ended(machine):
    for start in (machine.spawn, machine.terminal):
        with pytest.raises(AssertionError, match=r"(?s)ended without.*goodbye"):
            start("goodbye", command="echo").wait_for("hello")


def test_the_terminal_drives_a_real_prompt(machine):
    terminal = machine.terminal("-c", PROMPT, command=sys.executable, rows=10)
    terminal.wait_for(">")
    terminal.paste("one\n你好")
    terminal.press("enter")
    terminal.wait_for(r"'one\n你好' 100")
    terminal.wait_for(">", count=2)
    terminal.resize(40, 6)
    terminal.submit("two")

    assert terminal.wait() == 3
    assert terminal.text.endswith("> two\n'two' 40")
    assert terminal.text.startswith("".join(f"line {number}\n" for number in range(40)))
    assert "line 0" not in terminal.screen


def test_the_terminal_reports_the_cursor_and_the_signal(machine):
    script = r"stty raw -echo; printf 'ab\033[6n'; head -c 6 | tr -d '\033'; exec sleep 600"
    terminal = machine.terminal("-c", script, command="sh")
    terminal.wait_for("ab[1;3R")
    terminal.kill()
    assert terminal.wait() == -signal.SIGKILL


def test_an_unclaimed_refusal_fails_the_test(pytester):
    pytester.makepyfile("def test_it(provider): provider.refusals.append('chat: unpaired')")
    result = pytester.runpytest("--timeout=0")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*The provider refused:", "* chat: unpaired"])
