"""What a model sends is shown as it comes, counted, and sent back unchanged."""

import json
from itertools import pairwise

from dex_agents_cli_testing.conformance import on_each_harness_then_wire, on_each_wire
from dex_agents_cli_testing.provider import Call, Hold, Reply, Tokens

HISTORY = {"chat": "messages", "anthropic": "messages", "responses": "input", "gemini": "contents"}


@on_each_harness_then_wire
def test_text_is_on_the_screen_before_the_reply_ends(machine, provider):
    hold = Hold("end")
    provider.script(Reply("Early words arrive. " * 20, hold=hold))
    terminal = machine.terminal()
    terminal.wait_for("›")

    terminal.submit("Hello")

    terminal.wait_for("Early words arrive.")
    hold.wait()
    assert not hold.abandoned.is_set()


@on_each_wire
def test_usage_reasoning_and_the_prefix_hold_across_a_restart(machine, provider, target):
    usage, look = Tokens(1000, 50, cache_read=600), Call("list_background_commands")
    provider.script(
        Reply("First.", [look], reasoning="A first thought.", usage=usage),
        Reply("Second.", [look, look], reasoning="A second thought.", usage=usage),
        Reply("Done.", usage=usage),
        Reply(calls=[look], reasoning="A third thought."),
        "Done again.",
    )

    first = machine.ask("Go.")
    machine.ask("More.", "--resume", first["sessionId"])

    counted = [first["usage"][f"{kind}Tokens"] for kind in ("input", "output", "cacheRead")]
    assert counted == [3000, 150, 1800]
    last = provider.requests[-1]
    if target.wire != "chat":
        # The provider has checked each signature against its text.
        assert len([part for part in (*last.reasoning, *last.calls) if part.signature]) >= 3
    for earlier, later in pairwise(map(parts, provider.requests)):
        assert later[: len(earlier)] == earlier
    if target.wire == "anthropic":
        assert all(b'"cache_control"' in request.raw for request in provider.requests)


def parts(request):
    """The settings, then each message, as text in the order sent. A cache mark may move."""
    body = json.loads(request.raw, object_hook=without_cache_mark)
    history = body.pop(HISTORY[request.wire])
    body.pop("metadata", None)
    return [json.dumps(part) for part in (body, *history)]


def without_cache_mark(value):
    return {key: item for key, item in value.items() if key != "cache_control"}
