import base64
import io
import json
import shutil

import PIL.Image
import pytest
from acp import RequestError, schema

from dex_agents_cli_core.acp.transcript import VOIDED
from dex_agents_cli_testing.fake_mcp import FakeMcp
from dex_agents_cli_testing.provider import Call, Failure, Hold, Reply
from dex_agents_cli_testing.targets import ONE_PER_HARNESS

BYPASS = ("--permissions", "bypass")


def image(data):
    return schema.ImageContentBlock(data=base64.b64encode(data).decode(), mime_type="image/png")


def embedded(**resource):
    return schema.EmbeddedResourceContentBlock(resource=resource)


def text_of(call):
    return "".join(part["content"]["text"] for part in call["content"] if "content" in part)


@pytest.mark.parametrize("target", [t for t in ONE_PER_HARNESS if t.harness != "example"], ids=str)
def test_every_harness_reads_edits_and_runs_for_an_editor(editor, machine, provider, target):
    notes = machine.file("notes.txt", "one\ntwo\n")
    steps = target.read(notes), target.edit(notes, "two", "2"), target.shell("cat notes.txt")
    provider.rounds(*steps, "All done.")
    editor.choices += ["allow_once", "allow_once"]

    assert editor.ask("Go.") == "end_turn"

    read, edit, shell = editor.calls
    assert [(c["kind"], c["status"]) for c in editor.calls] == [
        (kind, "completed") for kind in ("read", "edit", "execute")
    ]
    assert read["locations"] == [{"path": str(notes)}]
    diff = {"type": "diff", "path": str(notes), "oldText": "one\ntwo\n", "newText": "one\n2\n"}
    assert edit["content"] == [diff]
    assert "one\n2" in text_of(shell)
    assert editor.messages() == ["All done."]
    assert editor.leave() == 0
    machine.assert_no_processes()


def test_a_prompt_carries_files_and_images_and_the_answer_streams(editor, machine, provider):
    PIL.Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    linked = machine.file("a b.txt")
    provider.script(Reply("First half. Second half.", reasoning="Hm.", hold=(hold := Hold())))
    turn = editor.begin(
        "Compare ",
        schema.ResourceContentBlock(name="a b.txt", uri=linked.as_uri()),
        " with ",
        embedded(uri="file:///src/x.py", text="\ufeffx = 1\r\n"),
        image(png.getvalue()),
    )
    editor.until(editor.messages)
    assert "Second half." not in editor.messages()[0]
    hold.release()

    assert editor.wait(turn).stop_reason == "end_turn"
    assert editor.messages() == ["First half. Second half."]
    assert editor.messages("agent_thought") == ["Hm."]
    assert editor.messages("user_message") == []
    request = provider.requests[0]
    assert f"Compare [a b.txt]({linked}) with [/src/x.py]" in request.text
    assert '<file path="/src/x.py">\nx = 1\n\n</file>' in request.text
    assert len(request.images) == 1
    usage = editor.of("usage_update")[-1]
    assert 0 < usage["used"] < usage["size"]
    assert usage["cost"]["amount"] > 0
    assert editor.of("session_info_update")[0]["title"].startswith("Compare")

    for block, cause in (
        (" ", "empty"),
        (image(b"not an image"), "not attached"),
        (schema.AudioContentBlock(data="AAAA", mime_type="audio/wav"), "no audio"),
        (embedded(uri="file:///x.bin", blob="/w=="), "neither UTF-8"),
    ):
        with pytest.raises(RequestError, match=cause):
            editor.ask(block)
    assert len(provider.requests) == 1


def test_retries_failures_and_stop_reasons(new_editor, machine, provider, target):
    editor = new_editor("--max-turns", "2", capabilities={"session": {"notices": {}}})
    editor.new()
    provider.script(Reply("A wrong start.", cut="close"), "The answer.")
    assert editor.ask("Go.") == "end_turn"
    assert editor.messages() == ["A wrong start.", f"> {VOIDED}", "The answer."]
    assert "retry 1 of" in editor.of("notice")[0]["title"]

    provider.script(Reply("Long", finish="length"), Reply("No.", finish="refused"))
    assert [editor.ask("Go."), editor.ask("Go.")] == ["max_tokens", "refusal"]

    provider.script(Failure.quota(), "Back again.")
    with pytest.raises(RequestError, match="quota is used up"):
        editor.ask("Go.")
    assert editor.ask("/retry") == "end_turn"
    assert editor.messages()[-1] == "Back again."

    provider.always(target.read(machine.file("a.txt")))
    assert editor.ask("Loop.") == "max_turn_requests"


def test_output_is_live_and_cancel_ends_the_command(new_editor, machine, provider, target):
    editor = new_editor(*BYPASS)
    editor.new()
    command = target.shell("printf '\\140\\140\\140 %s\\n' $((6 * 7)); sleep 600")
    provider.script(target.task("Look."), command, Reply("Slow answer.", hold=Hold()), "Here.")
    turn = editor.begin("Go.")
    editor.until(lambda: editor.shows("``` 42"))
    task, shell = editor.calls
    assert (task["kind"], shell["status"]) == ("think", "in_progress")
    assert shell["title"].startswith("Subagent: printf")
    assert text_of(shell) == "````\n``` 42\n````"

    editor.wait(editor.agent.cancel(editor.session))
    assert editor.wait(turn).stop_reason == "cancelled"
    assert [call["status"] for call in editor.calls] == ["failed", "failed"]
    editor.until(lambda: not machine.processes(but=["acp", "-c"]))

    # Cancelling the request itself stops the turn too.
    turn = editor.begin("Again.")
    editor.until(editor.messages)
    turn.cancel()
    assert editor.ask("Still there?") == "end_turn"
    ends = machine.events(editor.session, "turn_ended")
    assert [end["status"] for end in ends] == ["stopped", "stopped", "completed"]


def test_modes_and_options_belong_to_one_session(editor, machine, provider, target):
    first = editor.session
    assert editor.opened.modes.current_mode_id == "ask"
    second = editor.new()
    for option, value in (("model", "gpt-5-mini"), ("effort", "high")):
        changed = editor.wait(editor.agent.set_config_option(option, second, value))
    assert [o.current_value for o in changed.config_options] == ["ask", "gpt-5-mini", "high"]
    for option, value in (("effort", "utmost"), ("mode", "wild"), ("colour", "red")):
        with pytest.raises(RequestError, match="is one of"):
            editor.wait(editor.agent.set_config_option(option, second, value))

    provider.script(target.write("new.txt", "x"), "Written.", target.write("no.txt", "x"), "No.")
    turn = editor.begin("Write.")
    editor.until(lambda: editor.permissions)
    editor.wait(editor.agent.set_session_mode(second, "edits"))
    assert editor.wait(turn).stop_reason == "end_turn"
    assert editor.of("current_mode_update")[-1]["currentModeId"] == "edits"
    assert editor.calls[0]["content"][0]["oldText"] is None

    editor.choices.append("reject_once")
    editor.ask("Write.", session=first)
    assert [path.name for path in machine.workspace.iterdir()] == ["new.txt"]
    used = [(request.model, request.effort) for request in provider.requests[1:3]]
    assert used == [("gpt-5-mini", "high"), (target.model, None)]


def test_the_editors_mcp_servers_get_literal_values_which_are_masked(new_editor, machine, provider):
    header, variable = "tok-${HOME}-1234", "key-${UNSET}-5678"
    editor = new_editor(*BYPASS)
    with FakeMcp() as web, FakeMcp() as local:
        web.tool("show", f"header {header}")
        local.tool("show", f"variable {variable} in {machine.workspace}")
        env = {"API_KEY": variable, "ROOT": str(machine.workspace)}
        headers = [schema.HttpHeader(name="Authorization", value=f"Bearer {header}")]
        servers = [
            schema.HttpMcpServer(name="My Web", url=web.url, headers=headers),
            schema.McpServerStdio(
                name="local",
                env=[schema.EnvVariable(name=name, value=value) for name, value in env.items()],
                **local.over_stdio,
            ),
            schema.McpServerStdio(name="gone", command="/no/such/program", args=[], env=[]),
        ]
        editor.new(mcp_servers=servers)
        provider.script([Call("My-Web__show"), Call("local__show")], "Seen.")
        editor.ask("Go.")

        assert f"Bearer {header}" in web.headers[-1].values()
        assert local.starts[0]["environment"]["API_KEY"] == variable
        assert local.starts[0]["folder"] == str(machine.workspace)
        assert [result.text for result in provider.requests[-1].results] == [
            "header [masked:AUTHORIZATION]",
            f"variable [masked:API_KEY] in {machine.workspace}",
        ]
        assert editor.shows("/no/such/program")
        seen = json.dumps([editor.updates, machine.entries(editor.session)])
        assert header not in seen
        assert variable not in seen

        with pytest.raises(RequestError, match="stdio or http"):
            editor.new(mcp_servers=[schema.SseMcpServer(name="old", url=web.url, headers=[])])
        assert editor.leave() == 0
        machine.assert_no_processes()


def test_a_replay_fetches_images_from_the_shared_store(new_editor, machine, provider, s3):
    machine.env |= s3.environment
    machine.configure(media={"store": f"s3://{s3.new_bucket()}", "endpoint": s3.endpoint})
    PIL.Image.new("RGB", (4, 4)).save(picture := machine.home / "a.png")
    provider.script("Black.")
    session = machine.ask("Colour?", "--image", picture)["sessionId"]
    shutil.rmtree(machine.agents_home / "media")

    (editor := new_editor()).load(session)

    shown = [chunk["content"].get("data") for chunk in editor.of("user_message_chunk")]
    assert image(picture.read_bytes()).data in shown
