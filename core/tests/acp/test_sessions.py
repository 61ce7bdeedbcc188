import asyncio
from contextlib import aclosing

import pytest
from acp import RequestError
from msgspec.structs import replace

from dex_agents_cli_core.acp.server import PAGE_SIZE
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal
from dex_agents_cli_core.session.session import draft
from dex_agents_cli_testing.provider import Failure, Hold, Reply


def test_sessions_run_at_once_in_their_own_folders_and_a_terminal_resumes_them(
    new_editor, machine, provider, target
):
    one, two, extra = folders = [machine.home / name for name in ("one", "two", "extra")]
    for folder in folders:
        folder.mkdir()
        (folder / "name").write_text(f"folder {folder.name}")
    editor = new_editor()
    first, second = editor.new(one), editor.new(two, additional_directories=[str(extra)])
    reads = [target.read("name"), target.read(extra / "name")]
    provider.script(Reply("", reads, hold=(hold := Hold())), reads, "Second.", "First.", "Again.")

    slow = editor.begin("In one.", session=first)
    editor.until(hold.reached.is_set)
    editor.ask("In two.", session=second)
    hold.release()
    editor.wait(slow)

    in_two, in_one = ([result.text for result in r.results] for r in provider.requests[2:])
    assert ("folder two" in in_two[0], "folder extra" in in_two[1]) == (True, True)
    assert ("folder one" in in_one[0], "outside the workspace" in in_one[1]) == (True, True)
    everywhere = editor.wait(editor.agent.list_sessions()).sessions
    assert [(s.session_id, s.cwd) for s in everywhere] == [(first, str(one)), (second, str(two))]
    assert [s.title for s in editor.wait(editor.agent.list_sessions(str(two))).sessions] == [
        "In two."
    ]
    assert first in machine.run("sessions", "-w", one).expect().stdout

    # While the editor has it open, it runs a terminal's message and shows it.
    assert machine.ask("From a terminal.", "-w", one, "--resume", first)["text"] == "Again."
    editor.until(lambda: editor.messages()[-1] == "Again.")
    assert editor.messages("user_message") == ["From a terminal."]

    editor.wait(editor.agent.close_session(first))
    with pytest.raises(RequestError, match="not open"):
        editor.ask("Hello?", session=first)
    with pytest.raises(RequestError, match=f"the workspace {one}"):
        editor.load(first, two)
    with pytest.raises(RequestError, match="no session nothing"):
        editor.load("nothing")
    for cwd, cause in (("one", "not an absolute path"), (one / "name", "not a folder")):
        with pytest.raises(RequestError, match=cause):
            editor.new(cwd)


def test_a_load_replays_the_conversation_less_what_was_rewound(
    editor, new_editor, machine, provider, target
):
    read = target.read(machine.file("a.txt", "contents"))
    provider.script(Reply("Looking.", [read], reasoning="Hm."), "Kept.", Failure.quota(), "Gone.")
    editor.ask("First.")
    with pytest.raises(RequestError):
        editor.ask("Second.")
    editor.ask("Third.")
    editor.leave()
    third = [
        x["seq"] for x in machine.entries(editor.session) if x["event"]["type"] == "turn_started"
    ][2]

    async def rewind():
        async with aclosing(SqliteJournal(machine.agents_home)) as journal:
            await journal.append(editor.session, [draft(e.Rewound(third))], 0)

    editor.wait(rewind())
    later = new_editor()
    later.load(editor.session)

    assert later.messages("user_message") == ["First.", "Second."]
    assert later.messages("agent_thought") == ["Hm."]
    *answers, failure = later.messages()
    assert answers == ["Looking.", "Kept."]
    assert "quota is used up" in failure
    assert later.of("tool_call") == [editor.calls[0] | {"sessionUpdate": "tool_call"}]

    later.updates.clear()
    later.wait(later.agent.resume_session(later.session, str(machine.workspace)))
    provider.script("Resumed.")
    later.ask("Fourth.")
    assert later.messages() == ["Resumed."]
    assert "Third." not in provider.requests[-1].text


@pytest.mark.parametrize("end", ["kill", "leave"])
def test_a_load_finishes_a_turn_that_was_cut_off_with_nothing_run_twice(
    editor, new_editor, machine, provider, target, end
):
    log = machine.workspace / "log"
    steps = (
        target.shell("echo first >>log; echo $((6 * 7))s; sleep 600"),
        target.shell("echo next >>log"),
    )
    provider.rounds(*steps, "Finished.", "And yours.")
    editor.choices.append("allow_once")
    cut_off = editor.begin("Go.")
    editor.until(lambda: editor.shows("42s"))
    # Loading it again where it is open leaves the command running.
    editor.load(editor.session)
    assert editor.calls[0]["status"] == "in_progress"
    getattr(editor, end)()
    editor.wait(asyncio.gather(cut_off, return_exceptions=True))
    machine.assert_no_processes()

    second = new_editor()
    second.load(editor.session)
    second.until(lambda: second.permissions)
    assert second.leave() == 0

    third = new_editor()
    third.load(editor.session)
    third.choices.append("allow_once")
    assert third.ask("Mine too.") == "end_turn"

    assert log.read_text() == "first\nnext\n"
    assert [c["rawOutput"]["status"] for c in third.calls] == ["outcome_unknown", "succeeded"]
    assert third.messages() == ["Finished.", "And yours."]


def test_cancel_stops_the_open_turn_and_the_prompt_behind_it(new_editor, machine, provider, target):
    provider.script(target.shell("touch ran"))
    provider.always(Reply("Never finished.", hold=Hold()))
    session = machine.ask("Go.", code=3)["sessionId"]
    editor = new_editor()
    editor.load(session)
    turn = editor.begin("Behind it.")
    editor.until(lambda: editor.permissions and len(machine.events(session, "message")) == 2)

    editor.wait(editor.agent.cancel(session))

    assert editor.wait(turn).stop_reason == "cancelled"
    assert [end["status"] for end in machine.events(session, "turn_ended")] == ["stopped"] * 2
    assert not (machine.workspace / "ran").exists()


def test_a_reply_that_is_under_way_at_a_load_is_shown_whole(editor, machine, provider):
    holds = Hold(), Hold()
    provider.script(*(Reply("First half, second half.", hold=hold) for hold in holds))
    turn = editor.begin("Go.")
    editor.until(editor.messages)
    editor.updates.clear()
    editor.load(editor.session)
    holds[0].release()
    editor.wait(turn)
    assert editor.messages()[-1].endswith("second half.")
    assert not editor.shows("discarded")

    terminal = machine.spawn("-p", "Go.", "--session-id", "theirs")
    editor.until(holds[1].reached.is_set)
    editor.updates.clear()
    editor.load("theirs")
    editor.until(lambda: editor.shows("follows it"))
    holds[1].release()
    terminal.wait().expect()
    editor.until(lambda: editor.of("usage_update"))
    assert editor.messages()[1:] == ["First half, second half."]


def test_a_long_list_comes_in_pages_without_other_environments(editor, machine, provider):
    provider.script("Hello.")
    editor.ask("Hello.")

    async def copy():
        async with aclosing(SqliteJournal(machine.agents_home)) as journal:
            started = (await journal.read(editor.session))[0].event
            foreign = e.SessionStarted(replace(started.origin, environment="elsewhere"))
            for number, event in enumerate([foreign, *[started] * PAGE_SIZE]):
                await journal.append(f"copy-{number}", [draft(event)], 0)

    editor.wait(copy())
    first = editor.wait(editor.agent.list_sessions())
    last = editor.wait(editor.agent.list_sessions(cursor=first.next_cursor))

    assert {s.session_id for s in first.sessions} == {f"copy-{n + 1}" for n in range(PAGE_SIZE)}
    assert ([s.session_id for s in last.sessions], last.next_cursor) == ([editor.session], None)
