import asyncio
import re
from pathlib import Path

import pytest

from dex_agents_cli_core import harness as core
from dex_agents_cli_testing import example_harness
from dex_agents_cli_testing.provider import Call, Failure, Hold, Reply, Tokens

DOCS = Path(__file__).parents[2] / "docs"
SETTINGS = core.StepSettings("gpt-5.2", "Be brief.", "session", "/", "low")
HELLO = core.User((core.Text("hi"),))


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    for name, value in provider.environment.items():
        monkeypatch.setenv(name, value)


def step(history=(HELLO,), emit=lambda delta: None):
    tools = [core.ToolSpec("look", "Looks.", {"type": "object"})]
    return example_harness.ExampleHarness().step(history, tools, SETTINGS, emit)


def test_a_reply_streams_and_keeps_its_arguments_as_written(provider):
    usage = Tokens(50, 5, cache_read=20)
    provider.script(Reply("Let me see", [Call("look", '{"cut', "a")], "Hm", usage=usage), "Done")
    deltas = []

    reply = asyncio.run(step(emit=deltas.append))
    asyncio.run(step([HELLO, reply, core.ToolReturn("a", "look", "bad JSON")]))

    blocks = (core.Reasoning("Hm"), core.Text("Let me see"), core.ToolCall("a", "look", '{"cut'))
    assert reply == core.Assistant(blocks, core.Usage(50, 5, 20))
    assert [d.text for d in deltas if d.kind == "text"] == ["Le", "t ", "me", " s", "ee"]
    assert provider.requests[1].text == 'hi\nLet me see\n{"cut\nbad JSON'
    assert provider.requests[1].effort == "low"


@pytest.mark.parametrize(
    ("answer", "kind", "wait"),
    [
        (Failure(429, retry_after=3), "transient", 3),
        (Failure.quota(), "quota", None),
        (Reply("half", cut="close"), "transient", None),
        (Reply("half", cut="error"), "transient", None),
    ],
)
def test_failures_are_classified(provider, answer, kind, wait):
    provider.script(answer)
    with pytest.raises(core.ModelError) as raised:
        asyncio.run(step())
    assert (raised.value.kind, raised.value.retry_after) == (kind, wait)


def test_cancelling_a_step_hangs_up(provider):
    hold = Hold()
    provider.script(Reply("never finished", hold=hold))

    async def cancel():
        task = asyncio.create_task(step())
        await asyncio.to_thread(hold.wait)
        task.cancel()
        return await asyncio.to_thread(hold.abandoned.wait, 60)

    assert asyncio.run(cancel())


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_authors_page_shows_the_code_that_runs():
    assert Path(example_harness.__file__).read_text() in python_blocks("harness-authors.md")


def test_the_testing_pages_example_passes(machine, provider, target):
    names = {}
    exec(python_blocks("testing.md")[0], names)
    names["test_the_model_sees_the_file"](machine, provider, target)
