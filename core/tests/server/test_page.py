"""The session page in a real Chromium, beside real commands."""

import io
import os
import re
import signal

import pytest
from PIL import Image
from playwright.sync_api import expect

from dex_agents_cli_core.session import events as e
from dex_agents_cli_testing.page import RunningServer, finished_turns, seed
from dex_agents_cli_testing.provider import Call, Hold, Reply
from dex_agents_cli_testing.waiting import wait_until


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def say(page, text, key="Enter"):
    box = page.get_by_label("Message", exact=True)
    box.fill(text)
    box.press(key)


def chat(machine, text):
    terminal = machine.terminal("--session-id", "s")
    terminal.wait_for(machine.target.model)
    terminal.submit(text)
    return terminal


def test_an_approval_on_the_page_lets_the_terminal_go_on(machine, provider, target, server, page):
    notes = machine.file("notes.txt", "one\ntwo\n")
    provider.script(
        target.edit(notes, "two", "three"), target.shell("touch never"), "That is **all**."
    )
    # The page is open before the session exists, as after /web in a new chat.
    page.goto(server.link("s"))
    expect(page.get_by_text("There is no such session")).to_be_visible()
    terminal = chat(machine, "Edit the notes")

    expect(page.locator(".waiting .diff .added")).to_have_text("+three")
    expect(page).to_have_title("(1) Dex Agents")
    assert notes.read_text() == "one\ntwo\n"
    button(page, "Approve").click()
    expect(page.locator(".waiting .command")).to_have_text("touch never")
    page.get_by_label("Reason for rejecting").fill("not that file")
    button(page, "Reject").click()

    terminal.wait_for("That is all.")
    expect(page.locator(".prose strong")).to_have_text("all")
    assert notes.read_text() == "one\nthree\n"
    assert not (machine.workspace / "never").exists()
    assert "not that file" in provider.requests[-1].results[-1].text
    assert page.context.cookies() == []
    assert "code=" not in page.url


@pytest.mark.parametrize("terminal_is_first", [False, True])
def test_page_and_terminal_answer_at_once_and_the_call_runs_once(
    machine, provider, target, server, page, terminal_is_first
):
    provider.script(target.shell("echo ran >> count"), "Finished.")
    provider.always("A y that came too late is a message.")
    terminal = chat(machine, "Count")
    page.goto(server.link("s"))
    expect(button(page, "Approve")).to_be_enabled()
    terminal.wait_for("echo ran >> count")

    def answer_in_the_terminal_too(route):
        terminal.submit("y")
        if terminal_is_first:
            terminal.wait_for("Finished.")
        route.continue_()

    page.route("**/decision", answer_in_the_terminal_too)
    with page.expect_response("**/decision") as answered:
        button(page, "Approve").click()
    assert answered.value.status in ([409] if terminal_is_first else [200, 409])

    expect(page.get_by_text("Finished.")).to_be_visible()
    assert (machine.workspace / "count").read_text() == "ran\n"
    assert len(machine.events("s", "decision")) == 1


def test_streaming_steering_and_stopping(machine, provider, target, server, page):
    start, middle, never = Hold("start"), Hold("end"), Hold("start")
    provider.script(
        Reply(calls=[target.read(machine.file("a"))], hold=start),
        Reply("Still *thinking* aloud", [target.read(machine.file("b"))], hold=middle),
        Reply("Unseen", hold=never),
    )
    command = machine.spawn("-p", "Begin", "--session-id", "s", "--output", "json")
    start.wait()
    page.goto(server.link("s"))
    expect(button(page, "Steer")).to_be_visible()
    start.release()
    expect(page.locator(".prose em")).to_have_text("thinking")

    say(page, "Use the blue one", "Control+Enter")
    expect(page.locator(".queued")).to_have_text("Steering Use the blue one")
    Image.new("RGB", (4, 4)).save(machine.home / "red.png")
    page.locator("input[type=file]").set_input_files(machine.home / "red.png")
    say(page, "Use the red one", "Control+Enter")
    expect(page.locator(".queued")).to_have_count(2)
    button(page, "Withdraw").last.dblclick(delay=100)
    expect(page.get_by_label("Message")).to_have_value("Use the red one")
    expect(button(page, "Remove red.png")).to_be_visible()
    expect(page.locator(".queued")).to_have_text("Steering Use the blue one")
    middle.release()
    never.wait()
    assert provider.requests[-1].user_texts == ["Begin", "Use the blue one"]
    expect(page.locator(".prose em")).to_have_count(1)
    button(page, "Stop").click()

    expect(page.locator(".ending")).to_contain_text("Stopped")
    assert command.wait().json["ok"] is False
    assert [m.get("mode") for m in machine.events("s", "message") if m.get("steer")] == ["ask"] * 2


def test_a_session_with_no_agent_is_read_set_and_stopped(machine, provider, target, server, page):
    machine.configure(
        local_tools={"web_fetch": False},
        mcp_servers={"docs": {"command": "true", "env": {"KEY": "${DOCS_KEY}"}}},
    )
    provider.script(target.shell("touch never"), "With the new prompt.")
    secret = {"DOCS_KEY": "only-the-command-has-it"}
    machine.ask("Go", "--session-id", "s", code=3, env=secret)
    page.goto(server.link("s"))
    expect(page.locator(".unattended code")).to_have_text("dex-agents-example --resume s")
    button(page, "Details").click()
    expect(page.get_by_role("dialog")).to_contain_text(str(machine.workspace))
    page.keyboard.press("Escape")

    button(page, "Settings").click()
    tools = page.get_by_label("YAML")
    for text, fault in {
        "local_tools:\n  web_fetch: true": "Line 2, /local_tools/web_fetch: the configuration file",
        "approval: [": "Line ",
        "aproval: {}": "Line 1, /aproval: this is not a setting",
    }.items():
        tools.fill(text)
        button(page, "Save").click()
        expect(page.locator("label:has([aria-invalid]) + .error")).to_contain_text(fault)
    tools.fill("local_tools: {shell: {enabled: false}}")
    page.get_by_label("System prompt").fill("Answer in rhyme.")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(page, "Stop").click()
    expect(page.locator(".ending")).to_contain_text("Stopped")

    machine.ask("Again", "--resume", "s", env=secret)
    assert "Answer in rhyme." in provider.requests[-1].system
    assert target.shell("").name not in provider.requests[-1].tools
    assert target.shell("").name in provider.requests[0].tools
    expect(page.get_by_text("With the new prompt.")).to_be_visible()
    assert not (machine.workspace / "never").exists()


def test_the_page_starts_a_session_on_a_worker(machine, provider, target, server, page):
    question = Call("ask_user", {"question": "Which size?", "choices": ["2", "1"]})
    provider.script(question, "Noted.")
    machine.spawn("worker")
    wait_until(lambda: server.json("/api/environments"), "the worker")
    picture = io.BytesIO()
    Image.new("RGB", (40, 30), "teal").save(picture, "PNG")
    page.goto(server.link())

    button(page, "New session").click()
    upload = {"name": "a.png", "mimeType": "image/png", "buffer": b"not an image"}
    page.locator("input[type=file]").set_input_files(upload)
    key = machine.env[target.key_variable]
    say(page, f"My key is {key}")
    expect(page.get_by_text("a.png was not attached: it is not a PNG")).to_be_visible()
    button(page, "Remove a.png").click()
    page.locator("input[type=file]").set_input_files(upload | {"buffer": picture.getvalue()})
    button(page, "Send").click()
    button(page, "1").click()

    expect(page.get_by_text("Noted.")).to_be_visible()
    expect(page.get_by_alt_text("a.png")).to_have_js_property("naturalWidth", 40)
    expect(page.locator(".bubble")).to_contain_text("My key is [masked:")
    expect(page.locator(".unattended")).to_have_count(0)
    assert len(provider.requests[0].images) == 1
    assert provider.requests[1].results[0].text == "1"
    assert key not in provider.requests[0].text


def test_a_subagents_output_is_live_and_a_dead_owner_shows(machine, provider, target, server, page):
    provider.script(
        Call("task", {"description": "Look around"}),
        target.read(machine.file("long", "".join(f"line {n}\n" for n in range(1500)))),
        target.shell("echo so far; sleep 600"),
    )
    terminal = chat(machine, "Delegate")
    page.goto(server.link("s"))
    button(page, "Always for this command").click()
    expect(page.locator(".subagent.running .output")).to_have_text("so far")

    read = page.locator(".subagent.succeeded")
    read.locator("summary").first.click()
    expect(read.locator(".output")).not_to_contain_text("line 750")
    button(page, "Show all").click()
    expect(read.locator(".output")).to_contain_text("line 750")

    terminal.kill()
    expect(page.locator(".heading .badge")).to_have_text("Interrupted")
    button(page, "Stop").click()
    expect(page.locator(".subagent.outcome_unknown")).to_be_visible()
    assert machine.events("s", "decision")[0]["always"] == "command"


def test_model_and_tool_text_stays_text(machine, provider, target, server, page):
    markup = "<img src=x onerror=alert(1)><script>alert(2)</script>"
    command = f"echo '{markup}' \u202e {'long ' * 3000}end"
    prose = f"{markup} ![cat](https://example.invalid/c.png) [go](javascript:alert(3))"
    provider.script(Reply(prose, [target.read(machine.file("a", markup)), target.shell(command)]))
    machine.ask(markup, "--session-id", "s", code=3)
    page.goto(server.link("s"))

    expect(page.locator(".waiting .command")).to_have_text(command.replace("\u202e", "\\u202e"))
    for place in (".bubble", ".prose", ".output", ".heading h1", ".session-row"):
        expect(page.locator(place)).to_contain_text(markup)
    expect(page.locator("main img, main script")).to_have_count(0)
    expect(page.locator(".prose a")).to_have_text(["[image: cat]"])
    page.set_viewport_size({"width": 320, "height": 600})
    expect(page.get_by_role("navigation")).to_be_hidden()
    overflows = "all => all.some(element => element.scrollWidth > element.clientWidth)"
    assert not page.locator("html, .scroller").evaluate_all(overflows)


def test_long_sessions_and_lists_are_paged_and_searched(machine, provider, target, server, page):
    provider.script(target.shell("true"))
    machine.ask("The oldest one waits", "--session-id", "waits", code=3)
    seed(machine, {f"s{n}": finished_turns(1) for n in range(70)} | {"long": finished_turns(100)})
    page.goto(server.link())
    rows = page.locator(".session-row")

    expect(rows).to_have_count(50)
    expect(rows.first).to_contain_text("The oldest one waits")
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(72)
    page.keyboard.press("/")
    page.keyboard.type("ANSWER 57")
    expect(rows).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")

    expect(page.get_by_text("Answer 99.")).to_be_in_viewport()
    questions = page.locator(".bubble")
    expect(questions).to_have_text([f"Question {n}?" for n in range(84, 100)])
    button(page, "Show earlier").click()
    expect(questions).to_have_text([f"Question {n}?" for n in range(68, 100)])
    seed(machine, {"long": [e.Rewound(2 + 7 * 3)]})
    expect(questions).to_have_text([f"Question {n}?" for n in range(3)])


def test_a_page_left_open_on_a_long_run_keeps_only_its_end(machine, server, page):
    events = finished_turns(131)
    seed(machine, {"s": events[:8]})
    page.goto(server.link("s"))
    for turn in range(1, 131, 13):
        expect(page.get_by_text(f"Answer {turn - 1}.")).to_be_in_viewport()
        seed(machine, {"s": events[1 + 7 * turn : 1 + 7 * (turn + 13)]})
    expect(page.get_by_text("Answer 130.")).to_be_in_viewport()

    button(page, "Show earlier").click()
    shown = page.locator(".bubble").all_text_contents()
    assert shown == [f"Question {n}?" for n in range(131 - len(shown), 131)]
    assert len(shown) < 100


def test_web_in_the_chat_starts_the_server_and_links_to_the_session(machine, provider, page):
    provider.script("Hello there.")
    terminal = chat(machine, "Hello")
    terminal.wait_for("Hello there.")
    terminal.submit("/web")
    link = wait_until(lambda: re.search(r"http://\S+#code=[\w-]{24}", terminal.text), "the link")
    page.goto(link[0])
    expect(page.locator(".prose")).to_have_text("Hello there.")


def test_killing_the_server_harms_no_turn(machine, provider, target, server, page):
    hold = Hold("middle")
    provider.script(Reply("Before and after.", hold=hold))
    command = machine.spawn("-p", "Go", "--session-id", "s")
    hold.wait()
    page.goto(link := server.link("s"))
    expect(button(page, "Stop")).to_be_visible()

    os.kill(server.pid, signal.SIGKILL)
    hold.release()
    assert command.wait().expect().stdout == "Before and after.\n"
    expect(page.get_by_text("The server does not answer")).to_be_visible()

    # What the browser kept is worthless to the next process on that port, ours included.
    restarted = RunningServer(machine)
    expect(page.get_by_role("dialog", name="Sign in")).to_be_visible()
    page.goto(restarted.link("s"))
    expect(page.get_by_text("Before and after.")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    button(page, "Sign out").click()
    expect(page.get_by_role("dialog", name="Sign in")).to_be_visible()
    page.goto("about:blank")
    page.goto(link)
    expect(page.get_by_text("That link has been used")).to_be_visible()


def test_a_reader_sees_no_controls_until_its_token_is_removed(
    machine, provider, target, server, page
):
    provider.script(target.shell("true"))
    machine.ask("Go", "--session-id", "s", code=3)
    token = machine.run("server", "token", "add", "audit", "--read-only").expect().stdout
    page.goto(f"{server.url}/?session=s")
    page.get_by_label("paste the token").fill(token)
    page.keyboard.press("Enter")

    expect(page.locator(".call.waiting")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Approve|Queue|Stop|New"))).to_have_count(0)
    machine.run("server", "token", "remove", "audit").expect()
    machine.run("sessions", "reject", "s", "--reason", "out of sight").expect()
    expect(page.get_by_role("dialog", name="Sign in")).to_be_visible()
    expect(page.get_by_text("out of sight")).to_have_count(0)
