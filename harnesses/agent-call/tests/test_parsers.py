"""Parsers, on what the real CLIs printed (recorded/) and on samples that we wrote (written/)."""

import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_call import (
    BUILTIN_AGENTS,
    Conversation,
    RawOutput,
    Usage,
    adapter_for,
    assistant_text,
    call,
    call_agent_sync,
    tool_calls,
)

SAMPLES = {path.stem: path.read_text() for path in Path(__file__).parent.glob("*/*.txt")}
STREAMS = sorted(name for name in SAMPLES if name.endswith(".stream-json"))
ANSWER = "It is quince. ✓"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("type"), inner),
    max_leaves=3,
)


def named(ending):
    return sorted(name for name in SAMPLES if name.endswith(ending))


def replay(name, stdout=None, **output):
    """The result if the agent had printed this and exited 0."""
    raw = RawOutput(SAMPLES[name] if stdout is None else stdout, exit_code=0)
    adapter = adapter_for(name.partition(".")[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(call, "run_agent", lambda *_, **__: raw)
        spec = {"prompt": "Which word?", "output": output}
        return call_agent_sync(adapter, spec, capture_conversation=True)


def test_every_other_makers_agent_has_a_sample():
    others = {name for name in BUILTIN_AGENTS if not name.startswith("dex-")}
    assert {name.partition(".")[0] for name in STREAMS} == others


@pytest.mark.parametrize("name", STREAMS + named(".json"))
def test_answer_session_and_usage(name):
    result = replay(name, format=name.partition(".")[2])
    assert (result.ok, result.text) == (True, ANSWER)
    assert result.session_id and result.session_id in SAMPLES[name]
    assert result.usage == (None if result.agent == "copilot" else Usage(2500, 30, 400))


@pytest.mark.parametrize("name", [name for name in STREAMS if "antigravity" not in name])
def test_the_conversation(name):
    conversation = replay(name).conversation
    question, looking, tool, answer = conversation.messages
    assert [m.role for m in conversation.messages] == ["user", "assistant", "tool", "assistant"]
    assert (question.parts[0].text, answer.parts[0].text) == ("Which word?", ANSWER)
    assert assistant_text(conversation) == f"I will look.\n\n{ANSWER}"
    (read,) = tool_calls(conversation)
    assert read == looking.parts[1]
    assert "note.txt" in str(read.input)
    assert (tool.parts[0].id, tool.parts[0].is_error) == (read.id, False)
    assert "the word is quince" in tool.parts[0].output
    stored = msgspec.json.encode(conversation)
    assert stored.startswith(b'{"schema":"agent-conversation/1"')
    assert msgspec.json.decode(stored, type=Conversation) == conversation


@pytest.mark.parametrize("name", named(".failure"))
def test_a_reported_failure_counts_even_with_exit_code_0(name):
    error = replay(name).error
    assert (error.reason, "The scripted model is away." in error.detail) == ("agent-error", True)


@pytest.mark.parametrize("name", named(".schema"))
def test_structured_output(name):
    assert replay(name, schema={"type": "object"}).structured == {"count": 3}


@pytest.mark.parametrize("name", STREAMS)
def test_output_that_stops_early_is_no_answer(name):
    before_the_answer = SAMPLES[name][: SAMPLES[name].index("It is")]
    for stdout in ("", before_the_answer, before_the_answer.rpartition("\n")[0]):
        assert replay(name, stdout).error.reason == "agent-error"


@pytest.mark.parametrize("name", STREAMS)
def test_logging_crlf_and_odd_characters_change_nothing(name):
    stdout = SAMPLES[name].replace("\n", "\r\n").replace("✓", "\u2028 \\ud83d \\\\ud83d")
    result = replay(name, f"[warn] an update is ready\n\n{stdout}")
    assert result.text == "It is quince. \u2028 \ufffd \\ud83d"


@pytest.mark.parametrize("agent", BUILTIN_AGENTS)
def test_output_of_another_kind_is_no_answer(agent):
    for stdout in ("Please sign in", "null", "[1]", "{}", '{"type": []}', '{"a":' * 100_000):
        assert replay(agent, stdout).error.reason == "agent-error"


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(STREAMS), st.randoms(use_true_random=False), JSON)
def test_a_wrong_value_anywhere_gives_a_well_typed_result(name, random, wrong):
    events = [json.loads(line) for line in SAMPLES[name].split("\n") if line]
    holder = random.choice(events)
    key = random.choice(list(holder))
    while isinstance(inner := holder[key], dict | list) and inner and random.random() < 0.8:
        holder = inner
        key = random.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
    holder[key] = wrong

    result = replay(name, "\n".join(map(json.dumps, events)))

    assert result.ok == (result.error is None)
    assert isinstance(result.text, str)
    msgspec.convert(result.summary()["conversation"], Conversation)
