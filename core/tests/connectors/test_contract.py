"""The `_meta` contract with a Connectors server."""

import pytest
from msgspec.structs import replace

from dex_agents_cli_core.config.model import ConnectorGrant
from dex_agents_cli_core.connectors import servers
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_testing.fake_mcp import CONNECTORS, DEX, RpcError, text_result

WRITE = "non_idempotent_write"


def failing(code, **meta):
    def fail(call):
        raise RpcError(code, "broken", meta and {"_meta": {DEX + k: v for k, v in meta.items()}})

    return fail


@pytest.mark.parametrize(
    ("enabled", "offered", "hint"),
    [
        (None, "abcd", None),
        ([], "", None),
        (["slack"], "abc", None),
        (["slack/home", "hackernews"], "cd", None),
        ([{"slack/work": {"tools": ["list_channels"]}}], "a", None),
        ([{"slack": {"tools": ["postThreadReply", "nope"]}}], "bc", "slack nope"),
        (["gmail", "slack/other"], "", "gmail, slack/other"),
    ],
)
def test_enabled_goes_by_meta_and_not_by_name(bridge, fake, enabled, offered, hint):
    fake.connector_tool("a", "slack/work/listChannels", "read")
    fake.connector_tool("b", "slack/work/postThreadReply", WRITE)
    fake.connector_tool("c", "slack/home/postThreadReply", WRITE)
    fake.connector_tool("d", "hacker-news-daily/main/listStoryIDs", "read")
    settings = {"mcp": fake.url} | ({} if enabled is None else {"enabled": enabled})
    assert "".join(bridge.open(connectors=settings)) == offered
    words = f"There is no Connector tool for {hint}. Authorize it at {fake.origin}/v1/connectors"
    assert bridge.warnings == ([words] if hint else [])


def test_session_settings_narrow_one_session_only(bridge, fake):
    fake.connector_tool("a", "slack/work/x", "read")
    fake.connector_tool("b", "gmail/work/x", "read")
    bridge.open(connectors={"mcp": fake.url})
    narrowed = replace(bridge.config, connectors_enabled=(ConnectorGrant("gmail"),))
    assert (list(bridge.tools(narrowed)), list(bridge.tools())) == (["b"], ["a", "b"])


def test_an_unknown_effect_or_any_approval_asks(bridge, fake):
    fake.connector_tool("odd", "aa/b/odd", "harmless")
    fake.connector_tool("gated", "aa/b/gated", "read", approval=False)
    fake.connector_tool("free", "aa/b/free", "read")
    assert bridge.open(connectors={"mcp": fake.url})["odd"].spec.effect == WRITE
    assert [bool(bridge.propose(name).caution) for name in ("gated", "free")] == [True, False]


def test_a_call_says_what_it_expects_and_carries_its_key(bridge, fake):
    fake.connector_tool("post", "slack/work/postThreadReply", WRITE)
    bridge.open(connectors={"mcp": fake.url})
    assert bridge.propose("post", text="hi").detail.startswith("postThreadReply on slack/work\n")
    bridge.call("post")
    del fake.calls[0].meta["progressToken"]
    assert fake.calls[0].meta == {
        CONNECTORS + "expectedConnector": "slack",
        CONNECTORS + "expectedConnection": "work",
        CONNECTORS + "expectedOperation": "postThreadReply",
        DEX + "idempotencyKey": bridge.context().idempotency_key,
    }


@pytest.mark.parametrize(
    "now", [("slack/home/get", "read"), ("slack/work/delete", "read"), ("slack/work/get", WRITE)]
)
def test_nothing_is_sent_once_the_name_means_something_else(bridge, fake, now):
    fake.connector_tool("t", "slack/work/get", "read")
    bridge.open(connectors={"mcp": fake.url})
    fake.connector_tool("t", *now)
    result = bridge.call("t")
    assert (result.status, result.text.endswith("Nothing was sent.")) == ("failed", True)
    assert fake.calls == []


@pytest.mark.parametrize(
    ("effect", "does", "status", "sent"),
    [
        (WRITE, lambda _: text_result("no", _meta={DEX + "outcome": "rejected"}), "failed", 1),
        (
            WRITE,
            lambda _: text_result("?", isError=True, _meta={DEX + "outcome": "unknown"}),
            "outcome_unknown",
            1,
        ),
        (WRITE, failing(-32603, outcome="rejected"), "failed", 1),
        (WRITE, failing(-32602, outcome="unknown"), "outcome_unknown", 1),
        (WRITE, failing(-32603), "outcome_unknown", 1),
        ("idempotent_write", failing(-32603), "outcome_unknown", 3),
        ("idempotent_write", failing(-32603, outcome="unknown"), "outcome_unknown", 1),
        ("read", failing(-32603), "failed", 3),
    ],
)
def test_outcomes_and_resends(bridge, fake, effect, does, status, sent):
    fake.connector_tool("t", "aa/b/c", effect, does)
    bridge.open(connectors={"mcp": fake.url})
    assert (bridge.call("t").status, len(fake.calls)) == (status, sent)
    assert len({call.meta[DEX + "idempotencyKey"] for call in fake.calls}) == 1


def test_a_rerun_that_cannot_be_sent_is_still_unknown(bridge, fake):
    fake.connector_tool("t", "aa/b/c", "idempotent_write")
    bridge.open(connectors={"mcp": fake.url})
    fake.stop()
    assert bridge.call("t", repeated=True).status == "outcome_unknown"


def test_a_replayed_and_truncated_result_says_so(bridge, fake):
    meta = {CONNECTORS + "replayed": True, CONNECTORS + "truncatedBytes": 1200}
    fake.connector_tool("t", "aa/b/c", WRITE, lambda _: text_result("start", _meta=meta))
    bridge.open(connectors={"mcp": fake.url})
    result = bridge.call("t")
    assert (result.summary, "last 1,200 bytes" in result.text) == ("already done", True)


def test_a_tool_appears_without_an_announcement(bridge, fake, monkeypatch):
    monkeypatch.setattr(servers, "CONNECTORS_POLL_SECONDS", 0.02)
    assert bridge.open(connectors={"mcp": fake.url}) == {}
    fake.connector_tool("t", "aa/b/c", "read")
    bridge.until(lambda: bridge.source.servers.connectors.tools)
    assert list(bridge.tools()) == ["t"]


def test_an_explicit_server_that_is_starting_is_waited_for(bridge, fake):
    def starting(exchange):
        fake.intercept = None
        exchange.answer({}, 503)

    fake.intercept = starting
    fake.connector_tool("t", "aa/b/c", "read")
    assert list(bridge.open(connectors={"mcp": fake.url})) == ["t"]


def test_an_explicit_server_that_is_not_mcp_is_an_error(bridge, fake):
    fake.intercept = lambda exchange: exchange.answer({"hello": 1})
    with pytest.raises(CommandError, match="does not answer") as raised:
        bridge.open(connectors={"mcp": fake.url})
    assert len(str(raised.value)) < 400


def test_auto_has_no_server_beside_an_explicit_dex_server(bridge):
    settings = {"dex": {"server": "postgresql:///unused"}, "connectors": {"enabled": ["slack"]}}
    assert (bridge.open(**settings), bridge.warnings) == ({}, [servers.NO_AUTO_SERVER])
