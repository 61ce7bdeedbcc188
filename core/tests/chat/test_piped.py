import pytest


def test_lines_as_windows_saves_them_give_clean_messages(machine, provider, session_id):
    provider.script("One.", "Two.")
    lines = "\ufeff/model gpt-5-mini\r\n\r\n/tmp is full\r\n/usage\r\n中文\r\n/EXIT\r\nunsent"
    finished = machine.run(input=lines).expect()
    assert finished.stdout == "One.\nTwo.\n"
    assert provider.requests[-1].user_texts == ["/tmp is full", "中文"]
    assert provider.requests[-1].model == "gpt-5-mini"
    assert "Model calls" in finished.stderr
    assert finished.stderr.endswith(f"dex-agents-example --resume {session_id()}\n")


def test_a_line_is_never_an_approval(machine, provider, target):
    provider.script(target.shell("touch made"))
    finished = machine.run(input="Go\ny\n").expect(3)
    assert "from line 2 on was not sent" in finished.stderr
    again = machine.run("--continue", input="y\n").expect(3)
    assert "from line 1 on was not sent" in again.stderr
    assert not (machine.workspace / "made").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"caf\xe9", "not UTF-8"),
        ("hello".encode("utf-16-le"), "not UTF-8"),
        (b"x" * 4_000_001, "at most 4,000,000"),
        (b"/permissions bypass", "no command /permissions"),
        (b"/image missing.png", "was not attached"),
    ],
    ids=["latin-1", "utf-16", "huge", "permissions", "image"],
)
def test_a_bad_line_ends_the_input_there(machine, provider, line, cause):
    provider.script("One.")
    finished = machine.run(input=b"first\n" + line + b"\nthird\n").expect(2)
    assert finished.stdout == "One.\n" and len(provider.requests) == 1
    assert "Line 2: " in finished.stderr and cause in finished.stderr
    assert "from line 3 on was not sent" in finished.stderr


def test_a_closed_pipe_ends_the_command_quietly(machine, provider):
    provider.always("word\n" * 50_000)
    script = "yes hello | dex-agents-example | head -1; exit ${PIPESTATUS[1]}"
    finished = machine.run("-c", script, command="bash").expect(141)
    assert finished.stdout == "word\n" and "Traceback" not in finished.stderr
