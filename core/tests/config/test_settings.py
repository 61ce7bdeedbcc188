import pytest
from msgspec.structs import replace

from dex_agents_cli_core.config.grants import is_granted, operation_name
from dex_agents_cli_core.config.problems import ConfigError
from dex_agents_cli_core.config.settings import apply_settings

EFFORTS = ("low", "high")


@pytest.fixture
def config(load):
    return load("""
system_prompt_file: agent.yaml
connectors: {enabled: [hackernews, slack/work, gmail/home: {tools: [getMessage, send_message]}]}
approval: {always: [a]}
local_tools: {browser: false, shell: {allow: [ls, pwd]}}
""")


def enabled(*entries):
    return {"connectors": {"enabled": list(entries)}}


def test_settings_replace_add_and_narrow(config):
    settings = {
        "model": "other",
        "system_prompt": "Be brief.",
        "reasoning_effort": "low",
        "approval": {"always": ["b"]},
        "local_tools": {"files": False, "web_fetch": True, "shell": {"allow": ["ls"]}},
        "workspace": "/",
        "hooks": {"turn_end": [{"command": "x"}]},
        **enabled(),
    }
    narrowed, ignored = apply_settings(config, settings, EFFORTS)
    assert ignored == ["workspace", "hooks"]
    assert narrowed == replace(
        config,
        model="other",
        system_prompt="Be brief.",
        system_prompt_file=None,
        reasoning_effort="low",
        approval_always=frozenset("ab"),
        files=False,
        shell_allow=frozenset({"ls"}),
        connectors_enabled=(),
    )
    assert apply_settings(config, {"note": None}, EFFORTS) == (config, ["note"])


@pytest.mark.parametrize(
    ("settings", "code", "pointer"),
    [
        (enabled("slack/work", "jira"), "widens_connectors", "/connectors/enabled/1"),
        (enabled("slack"), "widens_connectors", "/connectors/enabled/0"),
        (enabled("slack/home"), "widens_connectors", "/connectors/enabled/0"),
        (enabled("gmail/home"), "widens_connectors", "/connectors/enabled/0"),
        (enabled({"gmail/home": {"tools": ["x"]}}), "widens_connectors", "/connectors/enabled/0"),
        (enabled("slack/work", "slack/work"), "duplicate_connection", "/connectors/enabled/1"),
        ({"local_tools": {"browser": True}}, "widens_local_tools", "/local_tools/browser"),
        (
            {"local_tools": {"shell": {"allow": ["ls", "rm"]}}},
            "widens_local_tools",
            "/local_tools/shell/allow/1",
        ),
        ({"reasoning_effort": "max"}, "unsupported_reasoning_effort", "/reasoning_effort"),
        ({"connectors": {"mcp": "auto"}}, "schema", "/connectors/mcp"),
        ({"approval": {"always": ["a\n"]}}, "schema", "/approval/always/0"),
        ({"model": None}, "schema", "/model"),
        ([], "schema", ""),
    ],
)
def test_settings_that_widen_or_are_malformed_are_refused(config, settings, code, pointer):
    with pytest.raises(ConfigError, match=r"^session settings: ") as caught:
        apply_settings(config, settings, EFFORTS)
    assert (caught.value.code, caught.value.pointer) == (code, pointer)


def test_the_size_limit_counts_bytes(config):
    assert apply_settings(config, {"a": "é" * 8188}, EFFORTS)[1] == ["a"]
    with pytest.raises(ConfigError, match="16,385 bytes"):
        apply_settings(config, {"a": "é" * 8188 + "x"}, EFFORTS)


def test_grants_follow_the_narrowed_list(config, load):
    settings = enabled("hackernews/a", {"gmail/home": {"tools": ["get_message"]}})
    narrowed, _ = apply_settings(config, settings, EFFORTS)
    calls = [
        ("hackernews", "a", "getItem"),
        ("gmail", "home", "getMessage"),
        ("hackernews", "b", "getItem"),
        ("gmail", "home", "sendMessage"),
        ("slack", "home", "listChannels"),
    ]
    assert [is_granted(config, *call) for call in calls] == [True] * 4 + [False]
    assert [is_granted(narrowed, *call) for call in calls] == [True] * 2 + [False] * 3
    assert all(is_granted(load(""), *call) for call in calls)
    assert apply_settings(load(""), enabled("jira"), EFFORTS)[0].connectors_enabled


@pytest.mark.parametrize(
    ("operation", "name"),
    [
        ("getMessage", "get_message"),
        ("listStoryIDs", "list_story_ids"),
        ("getOAuth2Token", "get_o_auth2_token"),
        ("readIDsFromCache", "read_ids_from_cache"),
        ("getHTTPUser", "get_http_user"),
    ],
)
def test_operation_names_are_snake_case(operation, name):
    assert operation_name(operation) == operation_name(name) == name
