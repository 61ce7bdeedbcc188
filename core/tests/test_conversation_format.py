from dex_agents_cli_core.conversation_format import (
    ToolCallPart,
    ToolResultPart,
    assistant_text,
    conversation_from_entries,
    tool_calls,
)
from dex_agents_cli_core.messages import Assistant, Text, ToolCall, ToolResult, Usage
from dex_agents_cli_core.session import events as e


def reply(*content, cost=0.5):
    return e.Reply(Assistant(content, Usage(10, 1), model="m", cost_usd=cost))


def conversation(*events):
    """An event in a list belongs to a subagent."""
    entries = [
        e.Entry(1, seq, seq, *((event[0], "1.0") if isinstance(event, list) else (event,)))
        for seq, event in enumerate(events, 1)
    ]
    return conversation_from_entries(entries, "dex-builtin", "s1")


def test_calls_pair_with_results_even_when_the_provider_repeats_an_id():
    found = conversation(
        e.UserMessage("Go"),
        e.TurnStarted(1),
        reply(Text("Looking."), ToolCall("x", "a", '{"k": 1}'), ToolCall("x", "b", "{broken")),
        e.ToolFinished("3.1", ToolResult("no", "rejected")),
        e.TurnEnded("stopped"),
        e.UserMessage("Not taken yet"),
    )
    assert [message.role for message in found.messages] == ["user", "assistant", "tool"]
    assert tool_calls(found) == [
        ToolCallPart("3.0", "a", {"k": 1}),
        ToolCallPart("3.1", "b", "{broken"),
    ]
    assert found.messages[2].parts == (ToolResultPart("3.1", "no", is_error=True),)
    assert (found.model, found.stop_reason, found.duration_ms) == ("m", "stopped", 3000)


def test_what_was_rewound_or_delegated_is_left_out_but_still_paid_for():
    found = conversation(reply(Text("kept")), [reply(Text("sub"))], reply(Text("x")), e.Rewound(3))
    assert (assistant_text(found), found.usage, found.cost_usd) == ("kept", Usage(30, 3), 1.5)


def test_one_unknown_price_makes_the_cost_unknown():
    assert conversation(reply(Text("a")), reply(Text("b"), cost=None)).cost_usd is None
