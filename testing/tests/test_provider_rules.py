"""Each rule: a request that passes, and the one change that gets it refused."""

import base64
import http.client
import io
import json

import PIL.Image
import pytest

from dex_agents_cli_testing.provider import KEYS, Call, ImageLimits, Provider
from dex_agents_cli_testing.provider.rules import sign
from dex_agents_cli_testing.waiting import wait_until

ROUTES = {
    "chat": ("/v1/chat/completions", "OPENAI_API_KEY"),
    "responses": ("/v1/responses", "OPENAI_API_KEY"),
    "anthropic": ("/v1/messages?beta=true", "ANTHROPIC_API_KEY"),
    "gemini": ("/v1beta/models/gemini-3.5-flash:generateContent", "GOOGLE_API_KEY"),
}
PLACEHOLDER = "skip_thought_signature_validator"
REMOVE = object()
MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}


def png(width=4):
    data = io.BytesIO()
    PIL.Image.new("1", (width, 1)).save(data, "PNG")
    return base64.b64encode(data.getvalue()).decode()


URL_IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png()}"}}


def image(width=4, media_type="image/png"):
    source = {"type": "base64", "media_type": media_type, "data": png(width)}
    return {"type": "image", "source": source}


def valid(wire):
    user, function = {"role": "user", "content": "hi"}, {"name": "f", "arguments": "{}"}
    if wire == "chat":
        reply = {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]}
        result = {"role": "tool", "tool_call_id": "a", "content": "ok"}
        tools = [{"type": "function", "function": {"name": "f"}}]
        return {"model": "m", "messages": [user, reply, result], "tools": tools}
    if wire == "responses":
        reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
        items = [
            user,
            reasoning | {"encrypted_content": sign("responses")},
            {"type": "function_call", "call_id": "a", **function},
            {"type": "function_call_output", "call_id": "a", "output": "ok"},
        ]
        return {"model": "m", "input": items, "store": False}
    if wire == "anthropic":
        thinking = {"type": "thinking", "thinking": "hm", "signature": sign("anthropic", "hm")}
        call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}
        messages = [user, {"role": "assistant", "content": [thinking, call]}, result]
        tools = [{"name": "f", "input_schema": {"type": "object"}}]
        return {"model": "m", "max_tokens": 9, "messages": messages, "tools": tools}
    call = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": sign("gemini")}
    contents = [
        {"role": "user", "parts": [{"text": "hi"}]},
        {"role": "model", "parts": [call]},
        {"role": "user", "parts": [{"function_response": {"name": "f", "response": {}}}]},
    ]
    declaration = {"name": "f", "parameters": {"type": "object", "properties": {}}}
    return {"contents": contents, "tools": [{"functionDeclarations": [declaration]}]}


def changed(wire, path, value):
    body = parent = valid(wire)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        parent = parent[step]
    if value is REMOVE:
        del parent[last]
    else:
        parent[last] = value(parent[last]) if callable(value) else value
    return body


def post(provider, wire, body, path=None):
    default_path, variable = ROUTES[wire]
    connection = http.client.HTTPConnection(provider.url.removeprefix("http://"))
    headers = {"authorization": f"Bearer {KEYS[variable]}"}
    connection.request("POST", path or default_path, json.dumps(body), headers)
    response = connection.getresponse()
    answer = response.status, json.load(response)
    connection.close()
    return answer


GEMINI_SIGNATURE = "contents.1.parts.0.thoughtSignature"
GEMINI_PROPERTIES = "tools.0.functionDeclarations.0.parameters.properties"
REFUSED = [
    ("chat", "messages.2", REMOVE, "without results"),
    ("chat", "messages.1", REMOVE, "answers no call"),
    ("chat", "messages", lambda old: [*old, old[2]], "is repeated"),
    ("chat", "messages", lambda old: old * 2, "must be unique"),
    ("chat", "messages.1.tool_calls.0.id", "a" * 41, "Call id"),
    ("chat", "messages.1.tool_calls", REMOVE, "got null"),
    ("chat", "messages.0.content", "\ud83d", "not valid JSON"),
    ("chat", "messages.2.content", [URL_IMAGE], "only allowed"),
    ("chat", "tools.0.function.name", "f" * 65, "Tool name"),
    ("chat", "tools", [], "empty array"),
    ("responses", "input.3", REMOVE, "without results"),
    ("responses", "input.1.encrypted_content", REMOVE, "not persisted"),
    ("responses", "input.1.encrypted_content", sign("anthropic"), "could not be verified"),
    ("responses", "input", lambda old: [*old[:2], old[0]], "following item"),
    ("responses", "input.2.id", "toolu_1", "begins with 'fc'"),
    ("anthropic", "messages.0.content", " \n", "non-whitespace"),
    ("anthropic", "messages.0.content", [], "non-empty"),
    ("anthropic", "messages.2.content", lambda old: [MARKED, *old], "without results"),
    ("anthropic", "messages.2.content.0.is_error", True, "cannot be empty"),
    ("anthropic", "messages.1.content.1.input", "{", "valid dictionary"),
    ("anthropic", "messages.1.content.1.id", "a.b", "Call id"),
    ("anthropic", "messages.1.content.0.thinking", "altered", "Invalid `signature`"),
    ("anthropic", "tools.0.input_schema.oneOf", [], "top level"),
    ("anthropic", "system", [MARKED] * 5, "Found 5"),
    ("anthropic", "messages.0.content", [image(8001)], "8000 pixels"),
    ("anthropic", "messages.0.content", [image(2001)] * 21, "2000 pixels"),
    ("anthropic", "messages.0.content", [image()] * 101, "Too many"),
    ("anthropic", "messages.0.content", [image(4, "image/gif")], "media type"),
    ("gemini", GEMINI_SIGNATURE, REMOVE, "missing a thought_signature"),
    ("gemini", GEMINI_SIGNATURE, sign("anthropic"), "Corrupted"),
    ("gemini", "contents.2.parts", lambda old: old * 2, "response parts"),
    ("gemini", "contents.0.parts", [{"text": ""}], "oneof"),
    ("gemini", GEMINI_PROPERTIES, {"a": {"items": {"$ref": "#"}}}, "$ref"),
    ("gemini", GEMINI_PROPERTIES, {"a": {"const": 1}}, "const"),
    ("gemini", GEMINI_PROPERTIES, {"a": {"type": ["string", "null"]}}, "cannot start list"),
]
ACCEPTED = [
    ("chat", "messages.0.content", [URL_IMAGE]),
    ("chat", "messages.1.tool_calls.0.function.arguments", '{"cut'),
    ("anthropic", "system", [MARKED] * 4),
    ("anthropic", "messages.2.content.0.content", [image(8000)]),
    ("gemini", GEMINI_SIGNATURE, PLACEHOLDER),
    ("gemini", GEMINI_SIGNATURE, base64.b64encode(PLACEHOLDER.encode()).decode()),
    ("gemini", GEMINI_PROPERTIES, {"const": {"type": "string"}}),
]


@pytest.mark.parametrize(
    ("wire", "path", "value", "reason"), REFUSED, ids=[f"{r[0]}-{r[3]}" for r in REFUSED]
)
def test_refuses(provider, wire, path, value, reason):
    provider.always("fine")
    assert post(provider, wire, valid(wire))[0] == 200

    status, body = post(provider, wire, changed(wire, path, value))

    assert status == 400
    assert reason in body["error"]["message"]
    assert provider.take_refusals() == [f"{wire}: {provider.requests[1].refusal}"]


@pytest.mark.parametrize(("wire", "path", "value"), ACCEPTED)
def test_accepts(provider, wire, path, value):
    provider.script("fine")
    assert post(provider, wire, changed(wire, path, value))[0] == 200


def test_image_limits_can_be_lowered(provider):
    provider.image_limits = ImageLimits(bytes=10, pixels=100, count=1)
    post(provider, "chat", changed("chat", "messages.0.content", [URL_IMAGE]))
    assert "> 10 bytes" in provider.take_refusals()[0]


def test_nothing_is_checked_or_kept_for_a_benchmark():
    with Provider(validate=False, keep_bodies=False) as provider:
        provider.always("fine")
        assert post(provider, "chat", changed("chat", "messages.2", REMOVE))[0] == 200
        wait_until(lambda: provider.requests[0].raw == b"")


def test_a_script_that_runs_out_or_raises_is_a_refusal(provider):
    provider.script(lambda request: 1 / 0)
    assert [post(provider, "chat", valid("chat"))[0] for _ in range(2)] == [400, 400]
    raised, ran_out = provider.take_refusals()
    assert "ZeroDivisionError" in raised
    assert "no answer left" in ran_out


def test_rounds_answer_a_repeated_request_alike_and_ids_can_be_missing(provider):
    provider.rounds("first", [Call("f", id=""), Call("f", id="x"), Call("f", id="x")])
    for _ in range(2):
        message = post(provider, "chat", valid("chat"))[1]["choices"][0]["message"]
        assert [call.get("id") for call in message["tool_calls"]] == [None, "x", "x"]


def test_summaries_and_probes_leave_the_script_alone(provider):
    provider.script("scripted")
    provider.summary = "in short"
    ordinary = valid("anthropic") | {"system": "You summarize talks."}

    assert post(provider, "anthropic", ordinary, "/v1/messages/count_tokens")[1]["input_tokens"]
    assert post(provider, "anthropic", ordinary | {"max_tokens": 1})[0] == 200
    answers = [post(provider, "anthropic", b)[1] for b in (ordinary | {"tools": []}, ordinary)]

    assert [answer["content"][0]["text"] for answer in answers] == ["in short", "scripted"]
    assert [request.is_compaction for request in provider.requests] == [True, False]
