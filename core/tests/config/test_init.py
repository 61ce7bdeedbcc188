import os
import sys

import pytest
from msgspec.structs import replace
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input

from dex_agents_cli_core.cli.init import prepare_first_run, run_init
from dex_agents_cli_core.config.loading import default_config_path, load_config
from dex_agents_cli_core.config.model import ConnectorGrant
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.harness import HarnessSpec, openai_route

EXISTING = """\
# My agent
model: good/old  # the cheap one
system_prompt: |
  Line one.
  # Line two.
connectors:
  enabled:
    - gmail/home:
        tools: [get_message]
# Careful
approval: {always: [read_file]}
local_tools:
  browser: false
limits:
  model_retries: 2
"""


def route(model):
    if not model.startswith("good/"):
        raise UsageError("Write the model as good/NAME.")
    return openai_route(model)


SPEC = HarnessSpec("builtin", "good/default", "unused:unused", route)


@pytest.fixture
def init(config_file, monkeypatch):
    """Type the answers, press Enter at the remaining questions, and load the result."""

    def init(*answers):
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
        with create_pipe_input() as keyboard, create_app_session(input=keyboard):
            keyboard.send_text("\r".join(answers) + "\r" * 12)
            run_init(config_file, SPEC, yes=False)
        return load_config(config_file, "builtin", "default-model")

    return init


def test_yes_writes_the_defaults_privately(own_home):
    path = default_config_path("builtin")
    defaults = load_config(path, "builtin", "good/default")
    prepare_first_run(path, SPEC, yes=True, interactive=False)
    assert load_config(path, "builtin", "unused") == defaults
    modes = [each.stat().st_mode & 0o777 for each in (path, path.parent, own_home / ".dex")]
    assert modes == [0o600, 0o700, 0o700]


def test_bad_answers_are_asked_again(init, own_home, monkeypatch, capsys):
    monkeypatch.chdir(own_home)
    (own_home / "file").touch()
    config = init(
        *("bad", "good/new"),
        "no: #1 — café",
        *("slack, slack/work", "Slack", "slack/work, hackernews"),
        *("file", "here"),
        *("maybe", "N", "yes", "", "n"),
        'ls, "cut -d, -f1", ls',
    )
    assert (config.model, config.system_prompt) == ("good/new", "no: #1 — café")
    grants = (ConnectorGrant("slack", "work"), ConnectorGrant("hackernews"))
    assert (config.connectors_enabled, config.workspace) == (grants, own_home / "here")
    assert (config.files, config.shell, config.web_fetch, config.browser) == (0, 1, 1, 0)
    assert config.shell_allow == {"ls", "cut -d, -f1"}
    shown = capsys.readouterr().err
    for complaint in ("good/NAME", "same connection", "lower-case", "not a folder", "y or n"):
        assert complaint in shown


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_answered_field_changes(init, load, config_file, newline):
    text = EXISTING.replace("\n", newline)
    load(text)
    init("good/new")
    assert config_file.read_bytes() == text.replace("good/old", "good/new").encode()


def test_the_existing_values_are_the_defaults(init, load, config_file):
    before = load(EXISTING)
    assert init() == before
    run_init(config_file, SPEC, yes=True)
    assert config_file.read_text() == EXISTING
    grants = (*before.connectors_enabled, ConnectorGrant("slack"))
    after = init("", "-", "gmail/home, slack")
    assert after == replace(before, system_prompt=None, connectors_enabled=grants)
    assert init("", "", "all").connectors_enabled is None
    assert "# Careful\napproval" in config_file.read_text()
    assert "Line two" not in config_file.read_text()


def test_a_file_of_comments_keeps_them(init, load, config_file):
    load("# model: later")
    init("good/new")
    assert config_file.read_text() == "model: good/new\n# model: later\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_with_a_byte_order_mark_loses_nothing(init, load, config_file, encoding):
    load(EXISTING.encode(encoding))
    init("good/new")
    assert config_file.read_text() == EXISTING.replace("good/old", "good/new")


def test_an_alias_keeps_its_value_and_the_old_file_is_saved(init, load, config_file):
    text = "local_tools: &none {}\nlimits: *none\n"
    before = load(text)
    assert init("", "", "", "", "n") == replace(before, files=False)
    assert config_file.with_name("agent.yaml.1.bak").read_text() == text


def test_a_linked_file_stays_linked(init, config_file, own_home):
    (own_home / "real.yaml").write_text(EXISTING)
    config_file.symlink_to(own_home / "real.yaml")
    init("good/new")
    assert "good/new" in (own_home / "real.yaml").read_text()


def test_a_broken_file_is_reported_and_left_alone(config_file):
    config_file.write_text(EXISTING + "modle: x\n")
    with pytest.raises(UsageError, match=r':16: schema at "/modle"'):
        run_init(config_file, SPEC, yes=True)
    assert config_file.read_text() == EXISTING + "modle: x\n"


@pytest.mark.parametrize(("key", "ending"), [("\x03", KeyboardInterrupt), ("\x04", CommandError)])
def test_cancelling_writes_nothing(init, config_file, key, ending):
    with pytest.raises(ending):
        init("good/new", key)
    assert not config_file.exists()


def test_a_failed_write_keeps_the_old_file(init, load, config_file, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    load(EXISTING)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(CommandError, match="No space left"):
        init("good/new")
    assert [each.read_text() for each in config_file.parent.glob("*agent.yaml*")] == [EXISTING]
