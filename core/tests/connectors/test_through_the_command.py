import base64
import io
import json
import os
import signal
import threading

import PIL.Image
import pytest

from dex_agents_cli_testing.provider import Call, Hold
from dex_agents_cli_testing.targets import ONE_PER_HARNESS, find_target
from dex_agents_cli_testing.waiting import wait_until

BYPASS = ("--permissions", "bypass")
AWKWARD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"point": {"type": "object", "properties": {"x": {"type": ["number", "null"]}}}},
    "oneOf": [
        {"properties": {"kind": {"const": "at"}, "at": {"$ref": "#/$defs/point"}}},
        {"properties": {"kind": {"const": 2}, "id": {"type": ["string", "integer"]}, "any": {}}},
        {"properties": {"list": {"type": "array"}, "$top": {"type": "object"}}},
    ],
}


def post(text):
    return Call("slack_post_channel_message", {"channel": "C1", "text": text})


def offered(request):
    return [tool.name for tool in request.conversation.tools]


def statuses(machine, session):
    return [
        e["result"].get("status", "succeeded") for e in machine.events(session, "tool_finished")
    ]


@pytest.mark.parametrize("target", ONE_PER_HARNESS, ids=str)
def test_a_read_runs_an_approved_write_runs_once_and_a_rejected_one_never(
    bundled, services, machine, provider
):
    machine.env["DEX_AGENTS_WARM"] = "1"  # The framework loads once for all four runs.
    bundled.add_slack()
    provider.rounds(Call("slack_list_channels"), post("approved"), post("rejected"), "Done.")
    session = machine.ask("Post twice.", code=3)["sessionId"]
    assert "room-4" in provider.requests[-1].results[0].text
    assert services.posted == []

    services.after_write = hold = Hold()
    machine.run("sessions", "approve", session).expect()
    killed = machine.spawn("--resume", session)
    hold.wait()
    killed.kill()
    hold.release()

    machine.run("--resume", session).expect(3)
    machine.run("sessions", "reject", session).expect()
    machine.run("--resume", session).expect()
    assert [message["text"] for message in services.posted] == ["approved"]
    assert statuses(machine, session) == ["succeeded", "outcome_unknown", "rejected"]


@pytest.mark.parametrize(
    "target",
    [
        find_target("builtin", "gemini"),
        find_target("deepagents", "gemini"),
        find_target("claude-sdk"),
    ],
    ids=str,
)
def test_awkward_schemas_and_names_pass_the_strictest_providers(machine, provider, fake):
    PIL.Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    image = {"type": "image", "mimeType": "image/png"}
    image["data"] = base64.b64encode(png.getvalue()).decode()
    fake.tool("files.v2/" + "long" * 30, lambda _: {"content": [image]}, inputSchema=AWKWARD)
    machine.configure(mcp_servers={"s": fake.over_http})
    provider.script(
        lambda request: Call(next(n for n in offered(request) if "s__files" in n), {"id": 3}), "Ok."
    )
    machine.ask("Go.", *BYPASS)
    assert fake.calls[0].arguments == {"id": 3}
    assert len(provider.requests[-1].images) == 1


def test_a_shortened_name_is_the_same_after_resume(machine, provider, fake):
    fake.tool("long" * 30)
    machine.configure(mcp_servers={"s": fake.over_stdio})
    provider.script(lambda request: Call(offered(request)[-1]), "Done.")
    session = machine.ask("Go.", code=3)["sessionId"]
    machine.run("sessions", "approve", session).expect()
    assert len(fake.starts) == 1
    machine.run("--resume", session).expect()
    assert [call.name for call in fake.calls] == ["long" * 30]
    machine.assert_no_processes()


def test_an_approval_is_for_the_connection_that_it_showed(machine, provider, fake):
    fake.connector_tool("post", "slack/work/post", "non_idempotent_write")
    machine.configure(connectors={"mcp": fake.url})
    provider.script(Call("post"), "Done.")
    session = machine.ask("Go.", code=3)["sessionId"]
    machine.run("sessions", "approve", session).expect()
    fake.connector_tool("post", "slack/home/post", "non_idempotent_write")
    machine.run("--resume", session).expect()
    assert (statuses(machine, session), fake.calls) == (["failed"], [])


def test_an_idempotent_write_is_sent_again_with_its_key_after_a_kill(machine, provider, fake):
    def kill_the_first_caller(call):
        if len(fake.calls) == 1:
            wait_until(lambda: running)[0].signal(signal.SIGKILL)
            wait_until(lambda: not running[0].alive)
        return "done"

    running = []
    fake.connector_tool("read_file", "drive/work/put", "idempotent_write", kill_the_first_caller)
    machine.configure(connectors={"mcp": fake.url})
    provider.rounds(Call("connector_read_file"), "Done.")
    running.append(machine.spawn("-p", "Go.", "--session-id", "one", *BYPASS))
    running[0].wait()
    machine.run("--resume", "one", *BYPASS).expect()
    first, second = (call.meta["io.superdurable.dex/idempotencyKey"] for call in fake.calls)
    assert (first, statuses(machine, "one")) == (second, ["succeeded"])


def test_a_stdio_server_gets_no_provider_key_and_dies_with_us(machine, provider, fake, target):
    fake.tool("t", lambda call: call.print_error("token secret-12345\n") or "has secret-12345")
    env = {"TOKEN": "${MY_TOKEN}", "IGNORE_END_OF_INPUT": "1"}
    machine.configure(mcp_servers={"s": fake.over_stdio | {"env": env}})
    hold = Hold()
    provider.script(Call("s__t"), lambda _: hold.reached.set() or (hold.released.wait() and "Ok."))
    running = machine.spawn("-p", "Go.", *BYPASS, env={"MY_TOKEN": "secret-12345"})
    hold.wait()
    log = machine.agents_home / "example.log"
    wait_until(lambda: log.exists() and "s stderr: token [masked:MY_TOKEN]" in log.read_text())
    running.signal(signal.SIGKILL)
    hold.release()

    machine.assert_no_processes()
    environment = fake.starts[0]["environment"]
    assert environment["TOKEN"] == "secret-12345"
    assert not {target.key_variable, "MY_TOKEN"} & environment.keys()
    assert provider.requests[-1].results[0].text == "has [masked:MY_TOKEN]"


def test_reads_of_one_reply_run_together(machine, provider, fake):
    together = threading.Barrier(8, timeout=90)
    fake.connector_tool("get", "aa/b/get", "read", lambda call: f"{together.wait()} arrived")
    machine.configure(connectors={"mcp": fake.url})
    provider.script([Call("get")] * 8, "Done.")
    machine.ask("Go.")
    assert len({result.text for result in provider.requests[-1].results}) == 8


def test_a_default_run_loads_and_starts_nothing(machine, provider):
    machine.configure(connectors=None)
    provider.script("Hello.")
    finished = machine.run("-p", "Hi.", env={"PYTHONPROFILEIMPORTTIME": "1"}).expect()
    modules = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "dex_agents_cli_core.connectors.bridge" in modules
    unwanted = {
        "mcp",
        "dex_agents_cli_core.connectors.link",
        "dex_agents_cli_core.server.bootstrap",
    }
    assert not modules & unwanted
    machine.assert_no_processes()


def test_an_explicit_server_that_does_not_answer_stops_the_command(machine, provider, fake):
    fake.stop()
    machine.configure(connectors={"mcp": fake.url})
    finished = machine.run("-p", "Hi.").expect(1)
    [line] = finished.stderr.splitlines()
    assert f"{fake.url} does not answer" in line
    assert provider.requests == []


def test_naming_hacker_news_is_enough_and_slack_gets_a_hint(stopped, machine, provider):
    machine.configure(connectors={"enabled": ["hackernews", "slack"]})
    provider.script(Call("hackernews_get_item", {"id": 5}), "Read.")
    finished = machine.run("-p", "Go.").expect()
    assert "Story 5" in provider.requests[-1].results[0].text
    assert f"slack. Authorize it at {stopped.http.base_url}/v1/connectors\n" in finished.stderr


def test_connections_come_and_go_in_mid_session(stopped, services, machine, provider):
    def say(text):
        chat.send(f"{text}\n")
        chat.wait_for(f"Heard {text}")
        return offered(provider.requests[-1])

    provider.always(lambda request: f"Heard {request.user_texts[-1]}")
    chat = machine.spawn(*BYPASS, stdin=True)
    before = say("one")
    stopped.start().add_slack()
    added = set(say("two")) - set(before)
    assert {name.partition("_")[0] for name in added} == {"slack"}

    [server] = [each for each in machine.processes() if "server" in " ".join(each.cmdline())]
    os.kill(server.pid, signal.SIGKILL)
    provider.script(post("after a restart"))
    say("three")
    assert len(services.posted) == 1

    stopped.start().page("remove", "slack", name="default")
    assert say("four") == before


def test_the_subcommand_lists_connections_and_tools(bundled, machine, fake):
    bundled.add_slack("work")
    fake.tool("red\x1b[31m")
    enabled = [{"slack": {"tools": ["listChannels", "postThreadReply"]}}, "gmail"]
    machine.configure(connectors={"enabled": enabled}, mcp_servers={"s": fake.over_http})
    text = machine.run("connectors").expect().stdout
    rows = [line.split()[:2] for line in text.splitlines() if line.startswith("  ")]
    assert rows[:4] == [
        ["slack/work", "Ready"],
        ["gmail", "No"],
        ["slack_list_channels", "runs"],
        ["slack_post_thread_reply", "asks"],
    ]
    assert (len(rows), "\x1b" in text) == (5, False)

    fake.stop()
    listed = json.loads(machine.run("connectors", "--output", "json").expect(1).stdout)
    assert (len(listed["tools"]), listed["unmet"]) == (2, ["gmail"])


def test_a_command_that_prints_the_credentials_gets_masks(bundled, machine, provider, target):
    bundled.add_slack()
    machine.configure(connectors={"enabled": []})
    provider.script(target.shell(f"cat {bundled.file}"), "Done.")
    machine.ask("Go.", *BYPASS)
    assert '"token":"[masked:SLACK_TOKEN]"' in provider.requests[-1].results[0].text


def test_a_chat_opens_the_page_for_a_missing_connection(stopped, machine):
    browser = machine.file("browser", '#!/bin/sh\necho "$1" > "$0.url"\n')
    browser.chmod(0o700)
    machine.configure(connectors={"enabled": ["slack"]})
    chat = machine.terminal(env={"BROWSER": str(browser), "DEX_AGENTS_OPEN_BROWSER": None})
    chat.wait_for("There is no Connector tool for slack")
    opened = browser.with_suffix(".url")
    url = wait_until(lambda: opened.exists() and opened.read_text())
    assert url.startswith(f"{stopped.http.base_url}/v1/connectors#code=")
