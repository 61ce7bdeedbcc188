import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from dex_agents_cli_core.config.loading import (
    ConfigError,
    load_config,
    parse_mcp_servers,
    read_system_prompt,
)
from dex_agents_cli_core.config.model import Config, ConnectorGrant, Hook, Limits, McpServer
from dex_agents_cli_core.schema_check import schema_file

EVERYTHING = """\
model: some/model
system_prompt: |
  Sois bref, s'il te plaît.
  Merci.
reasoning_effort: high
workspace: projects/a
dex: {server: "postgresql://me@db:5432/agents", temporal: "db:7233", environment: pool}
connectors:
  mcp: http://[::1]:9000/mcp
  enabled:
    - hackernews
    - gmail/My Mail:
        tools: [getMessage, send_message]
mcp_servers:
  docs: {url: "https://docs.example/mcp", headers: {Authorization: "Bearer ${DOCS_TOKEN}"}}
  local: {command: srv, args: ["${HOME}", "$${X}"], env: {A: b}, trust_tool_annotations: true}
approval: {always: [read_file]}
local_tools: {files: false, shell: {enabled: false, allow: [ls]}, web_fetch: false, browser: false}
media: {store: s3://images/agents, endpoint: "http://127.0.0.1:9000"}
hooks:
  before_tool: [{command: check, tools: [write_file], timeout_seconds: 5.0}]
  turn_end: [{command: notify}]
limits: {model_calls_per_turn: 7, context_tokens: 1e5, model_retries: 0, stall_seconds: 1.5}
telemetry: {endpoint: "http://collector:4318", content: true}
builtin: {}
pi: {bash_timeout_seconds: 30}
"""


@pytest.fixture(autouse=True)
def docs_token(monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", "hunter2-${HOME}")


def test_every_field_reaches_the_configuration(load, config_file, own_home):
    expected = Config(
        path=config_file,
        model="some/model",
        workspace=config_file.parent / "projects/a",
        system_prompt="Sois bref, s'il te plaît.\nMerci.\n",
        reasoning_effort="high",
        server="postgresql://me@db:5432/agents",
        temporal="db:7233",
        environment="pool",
        connectors_mcp="http://[::1]:9000/mcp",
        connectors_enabled=(
            ConnectorGrant("hackernews"),
            ConnectorGrant("gmail", "My Mail", frozenset({"get_message", "send_message"})),
        ),
        mcp_servers=(
            McpServer(
                "docs", "https://docs.example/mcp", {"Authorization": "Bearer hunter2-${HOME}"}
            ),
            McpServer("local", None, {}, "srv", (str(own_home), "${X}"), {"A": "b"}, True),
        ),
        approval_always=frozenset({"read_file"}),
        files=False,
        shell=False,
        shell_allow=frozenset({"ls"}),
        web_fetch=False,
        browser=False,
        media_store="s3://images/agents",
        media_endpoint="http://127.0.0.1:9000",
        hooks=(
            Hook("before_tool", "check", frozenset({"write_file"}), 5),
            Hook("turn_end", "notify"),
        ),
        limits=Limits(7, 100_000, 0, 1.5),
        otel_endpoint="http://collector:4318",
        otel_content=True,
        secret_variables=frozenset(
            {"DOCS_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}
        ),
    )
    assert load(EVERYTHING) == expected
    assert load(EVERYTHING) == expected, "from the cache"
    for encoding in ("utf-8-sig", "utf-16"):
        assert load(EVERYTHING.replace("\n", "\r\n").encode(encoding)) == expected


def test_a_missing_or_empty_file_gives_the_defaults(load, config_file, own_home):
    workspace = own_home / "dex-agent-workspace"
    defaults = Config(path=config_file, model="default-model", workspace=workspace)
    assert load_config(config_file, "builtin", "default-model") == defaults
    assert list(own_home.iterdir()) == []
    for text in ("", "# nothing\n", "---\n", "{}"):
        assert load(text) == defaults


SERVER = "mcp_servers:\n  s:\n    "


@pytest.mark.parametrize(
    ("text", "line", "code", "pointer", "cause"),
    [
        ("model: a\nmodel: b", 2, "yaml", "/model", "repeated"),
        ("model:\u00a0a\nworkspace: b", 2, "yaml", "", "Line 1 has a no-break space"),
        ("dex:\n\u00a0\u00a0server: auto", 1, "schema", "/dex", "Line 2 has a no-break space"),
        ("```yaml\nmodel: a\n```", 1, "yaml", "", "Markdown fence"),
        ('// mine\n{"model":"a"}', 1, "schema", "", "// comment"),
        ("- a", 1, "schema", "", "mapping"),
        ("\nmodle: a", 2, "schema", "/modle", 'Did you mean "model"'),
        ("Local-Tools: {}", 1, "schema", "/Local-Tools", 'Did you mean "local_tools"'),
        ("api_key: hunter2", 1, "schema", "/api_key", "unknown key"),
        ('"\\e[2J\\n": 1', 1, "schema", "/\x1b[2J\n", "unknown key"),
        ("workspace: ~", 1, "schema", "/workspace", 'write "~"'),
        ("mastra:", 1, "schema", "/mastra", "no value"),
        ("model: ''", 1, "schema", "/model", "model id"),
        ("workspace: 1\nmodel: 2", 1, "schema", "/workspace", "quotes"),
        ("local_tools:\n  files: off", 2, "schema", "/local_tools/files", "true or false"),
        ("local_tools: {shell: false}", 1, "schema", "/local_tools/shell", "{enabled: false}"),
        ("local_tools: {shell: {allow: ls}}", 1, "schema", "/local_tools/shell/allow", "a list"),
        ('approval: {always: ["a\\n"]}', 1, "schema", "/approval/always/0", "tool name"),
        ("approval:\n  always:\n  - a\n  - a", 4, "schema", "/approval/always/1", "repeated"),
        ("system_prompt: a\nsystem_prompt_file: b", 2, "schema", "/system_prompt_file", "one of"),
        ("media: {endpoint: 'http://a'}", 1, "schema", "/media/endpoint", "s3://"),
        ("dex: {temporal: 'a:1'}", 1, "schema", "/dex/temporal", "shared journal"),
        ("limits: {model_retries: -1}", 1, "schema", "/limits/model_retries", "at least 0"),
        ("hooks: {turn_end: [{}]}", 1, "schema", "/hooks/turn_end/0", '"command" is missing'),
        ("builtin:\n  x: 1", 2, "schema", "/builtin/x", "no options"),
        ("connectors: {enabled: [Slack]}", 1, "schema", "/connectors/enabled/0", "lower-case"),
        (
            "connectors: {enabled: [ab: {tools: []}]}",
            1,
            "schema",
            "/connectors/enabled/0/ab/tools",
            "empty",
        ),
        ("mcp_servers: {1a: {command: x}}", 1, "schema", "/mcp_servers/1a", "a letter"),
        (SERVER + "{url: 'https://a', command: x}", 2, "schema", "/mcp_servers/s", "not both"),
        (SERVER + "{command: x, headers: {}}", 3, "schema", "/mcp_servers/s/headers", '"url"'),
        ("dex: {server: 'http://a.example'}", 1, "invalid_url", "/dex/server", "https"),
        (
            "connectors: {mcp: 'https://a'}",
            1,
            "insecure_mcp_server_url",
            "/connectors/mcp",
            "localhost",
        ),
        (SERVER + "url: http://a", 3, "insecure_mcp_server_url", "/mcp_servers/s/url", "https"),
        (
            SERVER + "{url: 'https://a', headers: {X-API-Key: hunter2}}",
            3,
            "literal_credential_header",
            "/mcp_servers/s/headers/X-API-Key",
            "${VARIABLE}",
        ),
        (
            SERVER + "{command: x, env: {A: '${NOT_SET_ANYWHERE}'}}",
            3,
            "unset_variable",
            "/mcp_servers/s/env/A",
            "NOT_SET_ANYWHERE",
        ),
        (
            SERVER + "{command: x, args: ['${A:-b}']}",
            3,
            "invalid_variable",
            "/mcp_servers/s/args/0",
            "no default",
        ),
        (
            "connectors: {enabled: [ab/c: {tools: [getIt, get_it]}]}",
            1,
            "duplicate_tool",
            "/connectors/enabled/0/ab~1c/tools/1",
            "get_it",
        ),
        (
            "connectors: {enabled: [ab/c, ab]}",
            1,
            "duplicate_connection",
            "/connectors/enabled/1",
            "Keep one",
        ),
        (
            "connectors: {enabled: [ab, ab/c]}",
            1,
            "duplicate_connection",
            "/connectors/enabled/1",
            "Keep one",
        ),
        ("reasoning_effort: max", 1, "unsupported_reasoning_effort", "/reasoning_effort", "low"),
        ("system_prompt_file: gone.md", 1, "invalid_path", "/system_prompt_file", "gone.md"),
        ("workspace: agent.yaml/inside", 1, "invalid_path", "/workspace", "not a folder"),
    ],
)
def test_a_mistake_is_one_line_with_its_place_and_fix(
    load, config_file, text, line, code, pointer, cause
):
    with pytest.raises(ConfigError) as caught:
        load(text, efforts=("low",))
    message = str(caught.value)
    assert (caught.value.code, caught.value.pointer) == (code, pointer)
    assert message.startswith(f"{config_file}:{line}: {code} at {json.dumps(pointer)}: ")
    assert cause in message
    assert message.isprintable()
    assert "hunter2" not in message


def test_errors_come_in_the_documented_order(load):
    faults = {
        "duplicate_connection": "connectors:\n  enabled:\n  - slack\n  - slack/a\n",
        "duplicate_tool": "  - gmail: {tools: [a, a]}\n",
        "literal_credential_header": SERVER + "{url: 'https://a', headers: {Cookie: x}}\n",
        "insecure_mcp_server_url": "  b: {url: 'http://b'}\n",
        "invalid_url": "  c: {url: 'https://c:70000'}\n",
        "schema": "nope: 1\n",
        "yaml": "nope: 2\n",
    }
    text = ""
    for code, fault in faults.items():
        text += fault
        with pytest.raises(ConfigError) as caught:
            load(text)
        assert caught.value.code == code


@pytest.mark.parametrize(
    "url",
    [
        *("https://me:hunter2@a", "https://me@a", "https://", "https://a b", "https://a\\b"),
        *("https://1.2.3.256", "https://01.2.3.4", "https://2130706433", "https://0x7f.1"),
        *("https://[::g]", "https://[::1]x", "https://a.XN--e1a.com", "https://é.com"),
        *("https://a:65536", "https://a:0", "https://a:x", "http://localhost.example"),
        *("postgresql://me:hunter2@db/a", "postgresql://db/a?pass%77ord=hunter2"),
        *("postgresql://me:hunter2#x@db/a", "postgresql://me:hunter2/x@db/a"),
    ],
)
def test_a_doubtful_url_is_refused_and_never_repeated_or_kept(load, own_home, url):
    with pytest.raises(ConfigError, match='invalid_url at "/dex/server"') as caught:
        load(f"dex:\n  server: '{url}'")
    assert "hunter2" not in str(caught.value)
    assert list(own_home.iterdir()) == []


@pytest.mark.parametrize(
    "url",
    [
        *("http://LOCALHOST:1", "http://[::1]:8802/", "https://10.0.0.1", "https://a.example./x"),
        *("postgres://a:1,b:2/db", "postgresql:///db?host=/run", "postgresql://me@%2Frun/db"),
    ],
)
def test_a_sound_url_is_kept_as_written(load, url):
    assert load(f"dex:\n  server: '{url}'").server == url


@pytest.mark.parametrize(
    "harness", ["builtin", "claude-sdk", "openai-sdk", "pydantic-ai", "deepagents", "google-adk"]
)
def test_only_the_running_harness_has_its_section_checked(load, harness):
    sections = "builtin claude openai pydantic_ai deepagents google_adk vercel_ai mastra pi"
    text = "".join(f"{name}: {{x: 1}}\n" for name in sections.split())
    assert load(text, "example").model == "default-model"
    with pytest.raises(ConfigError, match=f'schema at "/{harness[:6]}'):
        load(text, harness)


def test_paths_are_real_and_relative_to_the_real_file(load, config_file, own_home, monkeypatch):
    (config_file.parent / "prompt.md").write_bytes(b"\xef\xbb\xbfOne\r\nTwo")
    config = load("system_prompt_file: prompt.md\nworkspace: ~/w")
    assert (read_system_prompt(config), config.workspace) == ("One\nTwo", own_home / "w")
    (own_home / "link.yaml").symlink_to(config_file)
    assert load_config(own_home / "link.yaml", "builtin", "default-model") == config
    monkeypatch.chdir(own_home)
    assert load("workspace: a", workspace=Path("b")).workspace == own_home / "b"


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink(path, path)])
def test_a_path_that_is_no_file_is_refused(config_file, make):
    make(config_file)
    with pytest.raises(ConfigError, match="cannot read the file"):
        load_config(config_file, "builtin", "m")


def test_a_huge_file_is_refused_unread(config_file):
    with config_file.open("wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(ConfigError, match="1,048,576 bytes"):
        load_config(config_file, "builtin", "m")


def test_servers_from_a_flag_follow_the_same_rules(monkeypatch):
    mapping = {"a": {"url": "https://a", "headers": {"X-Token": "${DOCS_TOKEN}"}}}
    servers, variables = parse_mcp_servers(mapping)
    assert (servers[0].headers, variables) == ({"X-Token": "hunter2-${HOME}"}, {"DOCS_TOKEN"})
    monkeypatch.setenv("DOCS_TOKEN", "a\r\nX-Other: b")
    with pytest.raises(ConfigError, match="line break"):
        parse_mcp_servers(mapping)
    with pytest.raises(ConfigError, match="insecure_mcp_server_url"):
        parse_mcp_servers({"a": {"url": "http://a"}})


def test_a_second_start_imports_no_parser(load, config_file):
    load(EVERYTHING)
    script = (
        "import pathlib, sys; from dex_agents_cli_core.config import loading, settings;"
        "config = loading.load_config(pathlib.Path(sys.argv[1]), 'builtin', 'm');"
        "settings.apply_settings(config, {}, ());"
        "print(config.model, {'yaml', 'jsonschema'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, config_file], text=True)
    assert printed == "some/model set()\n"


def test_the_cache_is_private_holds_no_secret_and_may_be_damaged(load, own_home, monkeypatch):
    load(EVERYTHING)
    (entry,) = (own_home / ".dex/agents/config-cache").iterdir()
    assert (entry.stat().st_mode & 0o777, entry.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert b"hunter2" not in entry.read_bytes()
    monkeypatch.setenv("DOCS_TOKEN", "new")
    config = load(EVERYTHING)
    assert config.mcp_servers[0].headers == {"Authorization": "Bearer new"}
    for damaged in (entry.read_bytes().replace(b"false", b"true"), b"", b"\xff\n\xff"):
        entry.write_bytes(damaged)
        assert load(EVERYTHING) == config
    assert load(EVERYTHING.replace("some/", "next/")).model == "next/model"
    entry.unlink()
    entry.mkdir()
    assert load(EVERYTHING) == config


@pytest.mark.parametrize("name", ["config", "session-settings"])
def test_the_schemas_are_valid(name):
    Draft202012Validator.check_schema(json.loads(schema_file(name).read_bytes()))


def test_the_examples_in_the_manual_load(load):
    manual = (Path(__file__).parents[3] / "docs/configuration.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        assert load(example) != load("")
