"""What each framework sends."""

import hashlib
import io

import PIL.Image
import pytest

from dex_agents_cli_core.harness import Assistant, Image, Text, ToolCall, ToolReturn, User
from dex_agents_cli_core.paths import media_file
from dex_agents_cli_testing.provider import Call, Failure, Reply

ROUNDS = [
    Reply("Looking.", [Call("read", {"path": "a"})], reasoning="Think one."),
    Reply(calls=[Call("write", {"path": "b"}), Call("read", {"path": 'c "☃"\n'})]),
    Reply("Done, <system>all</system>.", reasoning="Think two."),
    Reply(calls=[Call("write", {"path": "d"})], reasoning="Hidden.", redacted=True),
    Reply("Done again."),
]


def stored_image(colour):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (4, 4), colour).save(buffer, "PNG")
    data = buffer.getvalue()
    image = Image(hashlib.sha256(data).hexdigest(), "image/png", len(data))
    media_file(image.sha256).parent.mkdir(parents=True, exist_ok=True)
    media_file(image.sha256).write_bytes(data)
    return image, data


def round_as_from_scratch(conversation, provider, reply):
    """The request must equal that of a new harness, whose framework encodes everything."""
    fresh = conversation.another()
    fresh.history, fresh.tools = conversation.history, conversation.tools
    provider.script("From scratch", reply)
    fresh.step()
    conversation.round()
    from_scratch, request = provider.requests[-2:]
    assert request.raw.split(b",") == from_scratch.raw.split(b",")


def test_a_request_from_known_bytes_is_the_one_the_framework_would_write(conversation, provider):
    conversation.configure(reasoning_effort="high")
    conversation.history = [User((Text("See <system>this</system>"), stored_image("red")[0]))]
    for reply in ROUNDS:
        round_as_from_scratch(conversation, provider, reply)


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("builtin-anthropic", "anthropic/claude-haiku-4-5"),
        ("builtin-gemini", "gemini/gemini-2.5-pro"),
        ("builtin-responses", "openai/gpt-5.5"),
        ("pydantic_ai-anthropic", "anthropic:claude-haiku-4-5"),
        ("pydantic_ai-responses", "openai:gpt-5.6"),
        ("pydantic_ai-gemini", "google:gemini-2.5-pro"),
        ("deepagents-anthropic", "anthropic:claude-haiku-4-5"),
        ("deepagents-responses", "openai:gpt-5.2-codex"),
        ("deepagents-gemini", "google_genai:gemini-2.5-flash"),
    ],
)
def test_known_bytes_hold_for_models_that_a_framework_treats_apart(converse, provider, case, model):
    conversation = converse(case, model=model, reasoning_effort="high")
    for reply in ROUNDS:
        round_as_from_scratch(conversation, provider, reply)
    conversation.tools.clear()
    round_as_from_scratch(conversation, provider, "With no tools")


def test_the_framework_gets_one_round_however_long_the_history(conversation, provider):
    sizes = []
    reply = conversation.harness.reply
    conversation.harness.reply = lambda agent, history, emit: (
        sizes.append(len(history)) or reply(agent, history, emit)
    )
    provider.always(Call("read", {"path": "a"}))
    for _ in range(5):
        conversation.round()
    assert sizes == [1, 3, 3, 3, 3]
    assert len(provider.requests[-1].results) == 4


def test_known_bytes_are_dropped_when_anything_before_them_changes(conversation, provider):
    def fail_once():
        provider.script(Failure(500))
        conversation.failure()

    changes = [
        lambda: None,
        fail_once,
        lambda: conversation.history.__setitem__(0, User((Text("A summary"),))),
        lambda: conversation.history.__delitem__(slice(1, 3)),
        lambda: conversation.history.append(User((Text("A steer"),))),
        lambda: conversation.configure(system_prompt="Other rules."),
        conversation.tools.pop,
        conversation.tools.clear,
    ]
    for change in changes:
        change()
        round_as_from_scratch(conversation, provider, Call("read", {"path": "a"}))


def test_the_prompt_and_schemas_arrive_as_given(conversation, provider):
    provider.script("Hi")
    conversation.step()
    [request] = provider.requests
    assert (request.system, request.user_texts) == ("Be {brief}.", ["Hello"])
    assert {name: tool.schema for name, tool in request.tools.items()} == {
        tool.name: tool.parameters for tool in conversation.tools
    }
    assert request.model == conversation.spec.route(conversation.settings.model).model


def test_signed_reasoning_goes_back_after_a_restart(conversation, provider):
    if conversation.wire == "chat":
        pytest.skip("Chat Completions signs nothing")
    provider.script(*ROUNDS)
    for _ in ROUNDS:
        conversation.restart()
        conversation.round()
    last = provider.requests[-1]
    signatures = [block.signature for block in (*last.reasoning, *last.calls) if block.signature]
    # Gemini also signs a call that came with no reasoning.
    assert len(set(signatures)) == len(signatures) == (4 if conversation.wire == "gemini" else 3)
    said = [message.text for message in last.messages if message.role == "assistant"]
    assert said == [reply.text for reply in ROUNDS[:-1]]


def test_calls_from_another_provider_are_accepted_with_no_tools(conversation, provider):
    calls = (ToolCall("c1", "Read", '{"path": "a"}'), ToolCall("c2", "Bash", "{}"))
    results = [ToolReturn("c1", "Read", "text"), ToolReturn("c2", "Bash", "no", is_error=True)]
    conversation.history += [Assistant(calls), *results]
    conversation.tools = []
    provider.script("Summary")
    assert conversation.step().text == "Summary"
    [request] = provider.requests
    # LiteLLM gives Anthropic a placeholder when the history holds calls.
    assert request.tools.keys() <= {"dummy_tool"}
    assert request.results[0].text == "text"
    assert "no" in request.results[1].text


def test_images_of_users_and_tools_arrive(conversation, provider):
    (red, red_bytes), (blue, blue_bytes) = stored_image("red"), stored_image("blue")
    conversation.history = [User((Text("See"), red)), Assistant((ToolCall("c1", "look", "{}"),))]
    if conversation.spec.route(conversation.settings.model).images_in_results:
        conversation.history.append(ToolReturn("c1", "look", "An image", images=(blue,)))
    else:
        conversation.history += [ToolReturn("c1", "look", "An image"), User((Text("It"), blue))]
    provider.script("Seen")
    conversation.step()
    assert [image.data for image in provider.requests[0].images] == [red_bytes, blue_bytes]


def test_every_effort_is_sent_and_none_by_default(conversation, provider):
    provider.always("Hi")
    conversation.step()
    assert provider.requests[-1].effort is None
    for effort in conversation.spec.efforts:
        conversation.configure(reasoning_effort=effort)
        conversation.step()
        # A level above the model's highest may be lowered to it.
        sent = provider.requests[-1].effort
        assert sent == effort or (effort in ("xhigh", "max") and sent in ("high", "xhigh"))


def test_requests_are_set_up_for_the_prompt_cache(conversation, provider):
    provider.script(*ROUNDS[:3])
    for _ in range(3):
        conversation.round()
    first, second, third = (request.body for request in provider.requests)
    field = next(name for name in ("messages", "input", "contents") if name in first)
    assert third[field][: len(second[field])] == second[field]
    assert third | {field: None} == first | {field: None}
    if conversation.wire == "anthropic":
        assert third["cache_control"]["type"] == "ephemeral"
        assert third["system"][-1]["cache_control"]["type"] == "ephemeral"
        assert third["max_tokens"] >= 32_000
    elif conversation.wire != "gemini":
        assert (third["prompt_cache_key"], third["store"]) == ("session-1", False)


def test_rounds_share_one_connection(conversation, provider):
    provider.always(Call("read", {"path": "a"}))
    seen = set()
    for _ in range(4):
        conversation.round()
        seen.add(frozenset(provider._listener.connections))
    assert [len(connections) for connections in seen] == [1]
