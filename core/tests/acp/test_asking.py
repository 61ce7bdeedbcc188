import pytest
from acp import RequestError

from dex_agents_cli_testing.provider import Call

QUESTION = {"question": "Which colour?", "choices": ["red", "blue"]}


def kinds(options):
    return [option.kind for option in options]


def test_permission_once_always_and_never(editor, machine, provider, target):
    long = f"echo {'x' * 3000} >/dev/null\necho ran >>log # \u202e"
    others = (target.shell(f"touch {name}") for name in ("rejected", "invalid", "cancelled"))
    provider.script(*[target.shell(long)] * 3, *others)
    editor.choices += ["allow_once", "allow_always", "reject_once", "no such option", "cancelled"]

    assert editor.ask("Go.") == "cancelled"

    call, options = editor.permissions[0]
    spelled_out = long.replace("\u202e", "\\u202e")
    assert call.title == spelled_out
    assert call.content[0].content.text == f"```sh\n{spelled_out}\n```"
    assert kinds(options) == ["allow_once", "allow_always", "reject_once"]
    assert len(editor.permissions) == 5
    assert [path.name for path in machine.workspace.iterdir()] == ["log"]
    assert (machine.workspace / "log").read_text() == "ran\n" * 3

    provider.script(target.write(".git/hooks/pre-commit", "x"), "Fine.")
    editor.choices.append("reject_once")
    editor.ask("Add a hook.")
    call, options = editor.permissions[-1]
    assert kinds(options) == ["allow_once", "reject_once"]
    assert [part.type for part in call.content] == ["content", "diff"]


def test_a_request_is_withdrawn_when_a_terminal_answers_first(editor, machine, provider, target):
    provider.script(target.shell("echo ran >>log"), "Done.")
    turn = editor.begin("Go.")
    editor.until(lambda: editor.permissions)

    machine.run("sessions", "approve", editor.session).expect()

    assert editor.wait(turn).stop_reason == "end_turn"
    editor.until(lambda: editor.withdrawn)
    assert editor.calls[0]["status"] == "completed"
    assert (machine.workspace / "log").read_text() == "ran\n"


def test_a_question_is_a_form_where_the_editor_has_them(new_editor, provider):
    editor = new_editor(capabilities={"elicitation": {"form": {}}})
    editor.new()
    provider.script(*[Call("ask_user", QUESTION)] * 3, "Thanks.")
    editor.choices += [
        {"action": "accept", "content": {"choice": "blue"}},
        {"action": "accept", "content": {"choice": "blue", "answer": "teal"}},
        {"action": "decline"},
    ]

    assert editor.ask("Go.") == "end_turn"

    question, form = editor.forms[0]
    assert (question, form.properties["choice"].enum) == ("Which colour?", ["red", "blue"])
    answers = [result.text for result in provider.requests[-1].results]
    assert answers[:2] == ["blue", "teal"]
    assert "declined" in answers[2]


def test_elsewhere_the_next_prompt_answers_a_question(editor, provider):
    provider.script(Call("ask_user", QUESTION | {"allows_free_text": False}), "Blue it is.")
    assert editor.ask("Go.") == "end_turn"
    assert editor.messages() == ["Which colour?\n\n1. red\n2. blue"]

    with pytest.raises(RequestError, match="from 1 to 2"):
        editor.ask("green")
    assert editor.ask("2") == "end_turn"

    assert provider.requests[-1].results[0].text == "blue"
    assert editor.messages()[-1] == "Blue it is."
