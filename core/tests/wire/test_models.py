"""Model ids, and what particular models and providers need."""

import pkgutil
import subprocess
import sys

import pytest

from dex_agents_cli_core.harness import Assistant, Reasoning, Text, ToolCall, ToolReturn, UsageError
from dex_agents_cli_testing.provider import Call, Reply
from dex_agents_cli_testing.provider.rules import sign


def route(package, model):
    return pkgutil.resolve_name(f"dex_agents_{package}_cli:SPEC").route(model)


@pytest.mark.parametrize(
    ("package", "model_id", "provider", "model", "key"),
    [
        ("builtin", "openai/gpt-5.2", "openai-chat", "gpt-5.2", "OPENAI_API_KEY"),
        ("builtin", "openai/responses/gpt-5.2", "openai", "gpt-5.2", "OPENAI_API_KEY"),
        ("builtin", "gemini/gemini-3.5-flash", "google", "gemini-3.5-flash", "GOOGLE_API_KEY"),
        ("builtin", "openrouter/qwen/qwen3", "openrouter", "qwen/qwen3", "OPENROUTER_API_KEY"),
        ("builtin", "ollama_chat/qwen3:8b", "ollama_chat", "qwen3:8b", None),
        ("openai_sdk", "openai/gpt-5.2", "openai", "gpt-5.2", "OPENAI_API_KEY"),
        ("pydantic_ai", "google-gla:gemini-3", "google", "gemini-3", "GOOGLE_API_KEY"),
        ("pydantic_ai", "openai-responses:gpt-5.2", "openai", "gpt-5.2", "OPENAI_API_KEY"),
        ("pydantic_ai", "ollama:qwen3:8b", "ollama", "qwen3:8b", None),
        ("deepagents", "google_genai:gemini-3", "google", "gemini-3", "GOOGLE_API_KEY"),
        ("deepagents", "mistralai:codestral", "mistral", "codestral", "MISTRAL_API_KEY"),
        ("google_adk", "models/gemini-3.5-flash", "google", "gemini-3.5-flash", "GOOGLE_API_KEY"),
    ],
)
def test_a_model_id_gives_its_provider_name_and_key(package, model_id, provider, model, key):
    found = route(package, model_id)
    assert (found.provider, found.model) == (provider, model)
    assert next(iter(found.key_variables), None) == key


@pytest.mark.parametrize(
    ("package", "model_id", "example"),
    [
        ("builtin", "gpt-5.2", "openai/gpt-5.2"),
        ("builtin", "openai/", "openai/gpt-5.2"),
        ("pydantic_ai", "openai/gpt-5.2", "openai:gpt-5.2"),
        ("deepagents", "gpt-5.2", "openai:gpt-5.2"),
    ],
)
def test_a_model_id_of_the_wrong_form_gets_an_example(package, model_id, example):
    with pytest.raises(UsageError, match=f"such as {example}"):
        route(package, model_id)


def test_a_command_knows_its_models_without_a_framework():
    script = """
import sys
import dex_agents_builtin_cli, dex_agents_deepagents_cli, dex_agents_google_adk_cli
import dex_agents_openai_sdk_cli, dex_agents_pydantic_ai_cli
print(*sys.modules.keys() & {"litellm", "agents", "pydantic", "google.adk", "httpx", "httpx2"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "\n"


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("builtin-chat", "nowhere/model"),
        ("pydantic_ai-chat", "nowhere:model"),
        ("deepagents-responses", "nowhere:model"),
    ],
)
def test_an_unknown_provider_is_named_and_not_retried(converse, case, model):
    error = converse(case, model=model).failure()
    assert error.kind == "request"
    assert "nowhere" in str(error)


def test_litellm_moves_a_model_to_the_responses_api_when_it_must(converse, provider):
    conversation = converse("builtin-chat", model="openai/gpt-5.5", reasoning_effort="high")
    provider.script(Reply(calls=[Call("read", {"path": "a"})], reasoning="Think."), "Done", "Hi")
    conversation.round()
    conversation.round()
    conversation.configure(model="openai/gpt-5.2")
    conversation.round()
    _, on_responses, on_chat = provider.requests
    assert (on_responses.wire, on_chat.wire) == ("responses", "chat")
    signature = on_responses.reasoning[0].signature
    assert signature and signature.encode() not in on_chat.raw


def test_claude_behind_a_reseller_gets_one_moving_cache_mark(converse, provider, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_BASE", provider.environment["OPENAI_BASE_URL"])
    monkeypatch.setenv("OPENROUTER_API_KEY", provider.environment["OPENAI_API_KEY"])
    conversation = converse("builtin-chat", model="openrouter/anthropic/claude-opus-5-5")
    provider.always("Hi")
    for _ in range(3):
        conversation.round()
    marked = ["cache_control" in str(message) for message in provider.requests[-1].body["messages"]]
    assert marked == [True, False, False, False, False, True]


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("builtin-anthropic", "anthropic/claude-new"),
        ("pydantic_ai-anthropic", "anthropic:claude-new"),
        ("deepagents-anthropic", "anthropic:claude-new"),
    ],
)
def test_an_unlisted_claude_may_still_write_a_long_file(converse, provider, case, model):
    provider.script("Hi")
    converse(case, model=model).step()
    assert provider.requests[0].body["max_tokens"] >= 32_000


@pytest.mark.parametrize(
    "case", ["builtin-anthropic", "pydantic_ai-anthropic", "deepagents-anthropic"]
)
def test_thinking_keeps_its_place_between_texts(converse, provider, case):
    conversation = converse(case, reasoning_effort="high")
    first, second = (Reasoning(text, signature=sign("anthropic", text)) for text in "AB")
    reply = Assistant((first, Text("One."), second, Text("Two."), ToolCall("c1", "read", "{}")))
    conversation.history += [reply, ToolReturn("c1", "read", "text")]
    provider.script("Done")
    conversation.step()
    sent = [block["type"] for block in provider.requests[0].body["messages"][1]["content"]]
    assert sent == ["thinking", "text", "thinking", "text", "tool_use"]


def test_a_model_that_does_not_reason_is_not_asked_for_reasoning(converse, provider):
    provider.script("Hi")
    converse("openai_sdk-responses", model="gpt-4.1").step()
    assert not provider.requests[0].body.get("include")


def test_deep_agents_reaches_any_other_langchain_provider(converse, provider, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", provider.environment["OPENAI_API_KEY"])
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", provider.url)
    monkeypatch.setenv("OPENAI_API_VERSION", "2026-01-01")
    conversation = converse("deepagents-responses", model="azure_openai:gpt-4.1")
    provider.script(Reply("Looking.", [Call("read", '{"path":  "a"}')]), "Done")
    assert conversation.round().calls[0].arguments == '{"path":  "a"}'
    assert conversation.round().text == "Done"
    assert conversation.streamed("text") == "Looking.Done"
    assert (provider.requests[1].wire, len(provider.requests[1].results)) == ("chat", 1)


def test_a_result_that_looks_like_a_number_reaches_gemini_as_it_is(converse, provider):
    conversation = converse("deepagents-gemini")
    call = ToolCall("c1", "read", "{}")
    conversation.history += [Assistant((call,)), ToolReturn("c1", "read", "1.10")]
    provider.script("Done")
    conversation.step()
    assert provider.requests[0].results[0].text == "1.10"


def test_gemini_2_gets_a_budget_for_an_effort(converse, provider):
    provider.script("Hi")
    converse("google_adk-gemini", model="gemini-2.5-pro", reasoning_effort="low").step()
    assert provider.requests[0].effort == "2048"
