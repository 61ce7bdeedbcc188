"""The bundled Connectors in the real server, with the makers' libraries and fake services."""

import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from dex_agents_cli_testing.fake_mcp import CONNECTORS, DEX
from dex_agents_cli_testing.fake_services import GOOGLE_CLIENT, SLACK_TOKEN
from dex_agents_cli_testing.provider import Hold

POST = "slack_post_channel_message"
HELLO = {"channel": "C1", "text": "hello"}
REJECTED, UNKNOWN = {"outcome": "rejected"}, {"outcome": "unknown"}
MAIL = (
    "From: =?utf-8?q?Ren=C3=A9e?= <renee@example.com>\r\nSubject: Lunch\r\n"
    "Message-ID: <1@example.com>\r\nContent-Type: text/html; charset=iso-8859-1\r\n\r\n"
    "<p>At the <b>café</b>?</p>"
).encode("latin-1")


def names(bundled):
    return [tool["name"] for tool in bundled.rpc("tools/list")["result"]["tools"]]


def test_hacker_news(bundled, services):
    assert bundled.read("hackernews_list_story_ids", feed="best", limit=3) == {"ids": [1, 2, 3]}
    assert services.routes == ["/v0/beststories.json"]
    services.rate_limits = [0]
    assert bundled.read("hackernews_get_item", id=7)["title"] == "Story 7"
    assert bundled.call("hackernews_get_item", id=999)[1] == REJECTED
    assert len(bundled.read("hackernews_get_user", id="someone")["submitted"]) == 50
    assert bundled.call("hackernews_get_user", id="../item/1")[1] == REJECTED
    first = bundled.read("hackernews_search_stories", query="a&b", limit=3, sort=None)
    last = bundled.read("hackernews_search_stories", query="a&b", limit=3, page=first["nextPage"])
    assert [story["id"] for story in first["stories"] + last["stories"]] == [1, 2, 3, 4, 5]
    assert (last["nextPage"], last["stories"][0]["title"]) == (None, "a&b 4")
    assert bundled.call("hackernews_search_stories", query="x" * 30_000)[1]["truncatedBytes"] > 0


def test_slack_pages_waits_and_expires(bundled, services):
    bundled.add_slack()
    first = bundled.read("slack_list_channels", limit=3)
    services.rate_limits = [0, 0]
    last = bundled.read("slack_list_channels", limit=3, cursor=first["nextCursor"])
    assert [row["id"] for row in last["channels"]] == ["C3", "C4"]
    assert last["nextCursor"] is None
    assert len(bundled.read("slack_list_channel_messages", channel="C1")["messages"]) == 5
    thread = bundled.read("slack_list_thread_messages", channel="C1", thread_ts="2.1")
    assert thread["messages"][0]["text"] == "reply to 2.1 0"
    bundled.read("slack_post_thread_reply", key="a", thread_ts="2.1", **HELLO)
    assert services.posted[0]["thread_ts"] == "2.1"
    refused = ("Slack refused: channel_not_found.", REJECTED)
    assert bundled.call(POST, "b", channel="C9", text="x") == refused

    services.rate_limits = [600]
    assert "Try again in 600 s" in bundled.call(POST, "c", **HELLO)[0]
    services.slack_tokens.clear()
    assert "Authorize it again" in bundled.call(POST, "d", **HELLO)[0]
    assert bundled.statuses() == {"slack/default": "Expired"}
    services.slack_tokens.add(SLACK_TOKEN)
    bundled.page("test", "slack", name="default").raise_for_status()
    assert (bundled.statuses(), len(services.posted)) == ({"slack/default": "Ready"}, 1)


def test_gmail_reads_sends_and_expires(bundled, services):
    services.inbox = {"m1": MAIL, "m2": MAIL, "m3": b"Subject: Other\r\n\r\nno"}
    bundled.add_gmail()
    first = bundled.read("gmail_search_messages", query="Lunch", limit=1)
    services.access_tokens.clear()
    services.rate_limits = [0]
    last = bundled.read("gmail_search_messages", query="Lunch", cursor=first["nextCursor"])
    assert ([row["id"] for row in last["messages"]], last["nextCursor"]) == (["m2"], None)
    assert bundled.read("gmail_search_messages", query="absent")["messages"] == []
    message = bundled.read("gmail_get_message", id="m1")
    assert (message["from"], message["text"]) == ("Renée <renee@example.com>", "At the **café**?")

    bundled.read("gmail_send_message", key="a", to=["a@example.com"], subject="Été", body="Hi")
    bundled.read("gmail_reply_to_message", key="b", id="m1", to=message["from"], body="Yes")
    (new, _), (reply, thread) = services.sent
    assert (new["To"], new["Subject"], new.get_content().strip()) == ("a@example.com", "Été", "Hi")
    assert (reply["To"], reply["Subject"], thread) == ("renee@example.com", "Re: Lunch", "tm1")
    assert reply["In-Reply-To"] == reply["References"] == "<1@example.com>"

    stranger = {"id": "m1", "to": "else@example.com", "body": ""}
    assert bundled.call("gmail_reply_to_message", "c", **stranger)[1] == REJECTED
    two_lines = {"to": ["a@example.com"], "subject": "x\nBcc: b@example.com", "body": ""}
    assert bundled.call("gmail_send_message", "d", **two_lines)[1] == REJECTED
    services.access_tokens.clear()
    services.refresh_tokens.clear()
    assert bundled.call("gmail_get_message", id="m1")[1] == REJECTED
    assert (bundled.statuses(), len(services.sent)) == ({"gmail/default": "Expired"}, 2)


def test_no_library_sends_a_write_again(bundled, services):
    bundled.add_slack()
    bundled.add_gmail()
    mail = {"to": ["a@example.com"], "subject": "s", "body": "b"}
    for services.after_write in ("drop", "error"):
        assert bundled.call(POST, f"slack {services.after_write}", **HELLO)[1] == UNKNOWN
        assert bundled.call("gmail_send_message", services.after_write, **mail)[1] == UNKNOWN
    assert (len(services.posted), len(services.sent)) == (2, 2)
    services.stop()
    assert bundled.call(POST, "down", **HELLO)[1] == REJECTED
    assert bundled.call("gmail_send_message", "down too", **mail)[1] == REJECTED


def test_a_key_runs_its_write_once_even_if_the_server_is_killed(bundled, services, machine):
    bundled.add_slack()
    assert bundled.call(POST, **HELLO)[1] == REJECTED
    elsewhere = {CONNECTORS + "expectedConnection": "other"}
    assert bundled.call(POST, "first", elsewhere, **HELLO)[1] == REJECTED
    text, _ = bundled.call(POST, "first", **HELLO)
    assert bundled.call(POST, "first", channel="C2", text="other")[1] == REJECTED

    services.after_write = hold = Hold()
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(bundled.call, POST, "second", **HELLO)
        hold.wait()
        assert bundled.call(POST, "second", **HELLO)[1] == UNKNOWN
        for process in machine.processes():
            process.kill()
        assert isinstance(pending.exception(), httpx.TransportError)
    hold.release()
    machine.assert_no_processes()
    bundled.start()

    assert bundled.call(POST, "first", **HELLO) == (text, {"replayed": True})
    assert bundled.call(POST, "second", **HELLO)[1] == UNKNOWN
    assert len(services.posted) == 2


def test_connections_are_checked_private_and_named(bundled, machine):
    for form, cause in [
        ({"values": {"token": "xoxb-wrong"}}, "refused the credentials: invalid_auth"),
        ({"values": {"token": "a\nb"}}, "must be one line"),
        ({"name": "a/b"}, "no slash"),
    ]:
        assert cause in bundled.page("authorize", "slack", **form).json()["error"]
    assert not bundled.file.exists()

    bundled.page("authorize", "slack", name="work", values={"token": f" {SLACK_TOKEN}\r\n"})
    assert POST in names(bundled)
    with pytest.raises(httpx.HTTPStatusError):
        bundled.add_slack("work")
    bundled.add_slack("h" * 60)
    assert "slack_work__post_channel_message" in names(bundled)
    assert max(map(len, names(bundled))) == 64
    bundled.read("slack_work__post_channel_message", key="k", **HELLO)

    modes = {stat.S_IMODE(path.stat().st_mode) for path in bundled.file.parent.iterdir()}
    assert (modes, stat.S_IMODE(bundled.file.parent.stat().st_mode)) == ({0o600}, 0o700)
    files = [path for path in machine.home.rglob("*") if path.is_file()]
    assert [path for path in files if SLACK_TOKEN.encode() in path.read_bytes()] == [bundled.file]
    assert SLACK_TOKEN not in bundled.http.get("/v1/connectors/api").text
    assert not (machine.home / ".dex" / "connectors").exists()
    for path in ("/mcp", "/v1/connectors/api", "/api/v2/connector-connections"):
        assert httpx.get(bundled.http.base_url.join(path)).status_code == 401

    for name in ("work", "h" * 60):
        bundled.page("remove", "slack", name=name).raise_for_status()
    assert not bundled.file.exists()
    assert bundled.rpc("tools/call", name=POST)["error"]["data"]["_meta"][DEX + "outcome"]

    bundled.file.write_text("{broken")
    assert "Repair or remove it" in bundled.page("authorize", "hackernews").json()["error"]
    assert bundled.file.read_text() == "{broken"


def test_a_sign_in_works_once_and_only_with_its_state(bundled, services):
    consent = bundled.page("authorize", "gmail", values=GOOGLE_CLIENT).json()["signIn"]
    back = httpx.get(consent).headers["location"]
    httpx.get(re.sub(r"state=[^&]+", "state=guess", back))
    assert bundled.statuses() == {}
    httpx.get(back)
    assert bundled.statuses() == {"gmail/default": "Ready"}
    bundled.page("remove", "gmail", name="default")
    assert httpx.get(back).headers["location"].endswith("failed=expired")

    services.consents = False
    query = bundled.add_gmail().url.query.decode()
    problems = bundled.http.get(f"/v1/connectors/api?{query}").json()["problems"]
    assert (problems, bundled.statuses()) == (["Gmail was not connected: access_denied"], {})


def test_a_connector_is_one_file(stopped, machine):
    manual = (Path(__file__).parents[3] / "docs" / "connectors.md").read_text()
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    folder = stopped.file.parent
    folder.mkdir(mode=0o700)
    (folder / "notes.py").write_text(example)
    (folder / "broken.py").write_text("import nowhere")
    lacking = example.replace('"notes"', '"lacking"') + 'connector.needs = {"nowhere": "some-sdk"}'
    (folder / "lacking.py").write_text(lacking)
    bundled = stopped.start()

    bundled.page("authorize", "notes", values={"file": str(machine.file("notes.txt"))})
    bundled.read("notes_add_note", key="k", text="buy milk")
    assert bundled.read("notes_list_notes", limit=5) == ["buy milk"]
    assert bundled.call("notes_list_notes", limit=0)[1] == REJECTED
    assert re.search("Run: .*pip install .*some-sdk", bundled.page("authorize", "lacking").text)
    assert "broken.py did not load" in json.dumps(bundled.http.get("/v1/connectors/api").json())
