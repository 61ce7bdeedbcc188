QUESTIONS = ("Model [", "System prompt", "Connectors", "Workspace", "file tools", "shell commands")


def test_init_asks_in_a_terminal_and_writes_the_answers(machine):
    machine.config_file.unlink()
    terminal = machine.terminal("init")
    answers = ("", "Be brief.", "none", "", "", "n", "", "n")
    for question, answer in zip((*QUESTIONS, "web pages", "browser"), answers, strict=True):
        terminal.wait_for(question)
        terminal.submit(answer)
    assert terminal.wait() == 0
    written = machine.config_file.read_text()
    for line in ("system_prompt: Be brief.", "enabled: []", "enabled: false", "browser: false"):
        assert line in written


def test_the_first_run_asks_and_an_interrupt_writes_nothing(machine):
    machine.config_file.unlink()
    terminal = machine.terminal()
    terminal.wait_for("Model [")
    terminal.press("ctrl-c")
    assert terminal.wait() == 130
    assert "Traceback" not in terminal.text
    assert not machine.config_file.exists()


def test_without_a_terminal_only_yes_writes_the_file(machine):
    machine.config_file.unlink()
    assert "dex-agents-example init" in machine.run(input="").expect(0).stderr
    assert "--yes" in machine.run("init").expect(2).stderr
    assert not machine.config_file.exists()
    machine.run("init", "--yes").expect(0)
    assert machine.config_file.read_text().startswith("model: ")


def test_a_mistake_exits_2_with_one_line(machine):
    machine.config_file.write_text("local_tools:\n  files: true\n  web_fech: false\n")
    (line,) = machine.run("-p", "hello").expect(2).stderr.splitlines()
    assert line.endswith(
        f'{machine.config_file}:3: schema at "/local_tools/web_fech": '
        'unknown key. Did you mean "web_fetch"?'
    )
    assert not machine.provider.requests
