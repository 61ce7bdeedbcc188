"""What each framework makes of a provider's reply, or of its failure."""

import asyncio
import json
import socket

import pytest

from dex_agents_cli_core.harness import Reasoning, Text, Usage, User
from dex_agents_cli_testing.provider import KEYS, Call, Failure, Hold, Reply, Tokens
from dex_agents_cli_testing.waiting import PATIENCE


def test_text_reasoning_and_arguments_stream_and_come_back_whole(conversation, provider, capfd):
    calls = [Call("read", {"path": "é.txt"}, "call_a"), Call("write", {"path": "b"}, "call_b")]
    provider.script(Reply("Let me look.", calls, reasoning="First I think."))
    reply = conversation.step()
    assert provider.requests[0].wire == conversation.wire
    assert reply.text == conversation.streamed("text") == "Let me look."
    assert [(c.id, c.name, json.loads(c.arguments)) for c in reply.calls] == [
        (c.id, c.name, c.input) for c in calls
    ]
    assert conversation.streamed("arguments") == "".join(c.arguments for c in reply.calls)
    thoughts = [block.text for block in reply.content if isinstance(block, Reasoning)]
    assert thoughts == [conversation.streamed("reasoning")] == ["First I think."]
    assert reply.finish == "stop"
    assert capfd.readouterr() == ("", "")


def test_usage_counts_cached_tokens_as_input(conversation, provider):
    written = 200 if conversation.wire == "anthropic" else 0
    provider.script(Reply("Hi", usage=Tokens(1000, 30, 700, written)))
    assert conversation.step().usage == Usage(1000, 30, 700, written)


@pytest.mark.parametrize("finish", ["length", "refused"])
def test_an_early_finish_is_reported_with_its_text(conversation, provider, finish):
    provider.script(Reply("Part", finish=finish))
    reply = conversation.step()
    assert (reply.text, reply.finish) == ("Part", finish)


def test_a_long_run_of_equal_chunks_is_a_reply(conversation, provider):
    provider.script(Reply("0.0," * 120, chunk_size=4))
    assert conversation.step().text == "0.0," * 120


def test_broken_arguments_are_never_repaired(conversation, provider):
    provider.script(Call("write", '{"path": "a", "limit": 1'))
    if conversation.wire == "gemini":
        # Gemini sends no call at all.
        assert "MALFORMED_FUNCTION_CALL" in str(conversation.failure()).upper()
    else:
        assert conversation.step().calls[0].arguments == '{"path": "a", "limit": 1'
    assert len(provider.requests) == 1


@pytest.mark.parametrize("call_id", ["", "call_same"])
def test_unknown_tools_and_bad_ids_reach_the_session(conversation, provider, call_id):
    sent = [("nope", "a"), ("read", "b"), ("read", "c"), ("read", "c")]
    provider.script([Call(name, {"path": path}, call_id) for name, path in sent])
    calls = conversation.step().calls
    assert [(call.name, json.loads(call.arguments)["path"]) for call in calls] == sent
    assert len(provider.requests) == 1


@pytest.mark.parametrize("cut", ["close", "drop", "error"])
def test_a_stream_with_no_finish_reason_fails_for_now(conversation, provider, cut, capfd):
    for at in ("start", "middle", "end"):
        provider.script(Reply("Some text", [Call("write", {"path": "a"})], cut=cut, cut_at=at))
        error = conversation.failure()
        assert error.kind == "transient", at
        assert cut != "drop" or str(error).startswith("the connection broke")
    assert len(provider.requests) == 3
    assert capfd.readouterr() == ("", "")


def test_failures_keep_their_kind_words_and_wait_and_are_not_retried(conversation, provider):
    expected = [
        (Failure(429, "Slow down", retry_after=7), "transient", 7),
        (Failure(500, "Broke"), "transient", None),
        (Failure(400, "No such field"), "request", None),
        (Failure.quota(), "quota", None),
        (Failure.wrong_key(), "key", None),
        (Failure.context(), "context", None),
    ]
    for failure, kind, wait in expected:
        provider.script(failure)
        error = conversation.failure()
        assert (error.kind, error.retry_after) == (kind, wait)
        assert failure.message in str(error)
    assert len(provider.requests) == len(expected)


def test_a_server_that_is_down_is_named(conversation, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        for name in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{name}_BASE_URL", f"http://{address}")
        error = conversation.failure()
    assert error.kind == "transient"
    assert address in str(error)


def test_a_base_url_with_no_scheme_is_named_and_not_retried(conversation, provider, monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
        monkeypatch.setenv(f"{name}_BASE_URL", provider.url.removeprefix("http://"))
    error = conversation.failure()
    assert error.kind == "request"
    assert "http://" in str(error)


def test_a_key_that_ends_in_a_line_break_works(conversation, provider, monkeypatch):
    for name in (*KEYS, "GEMINI_API_KEY"):
        monkeypatch.setenv(name, provider.environment[name] + "\r\n")
    provider.script("Hi")
    assert conversation.step().text == "Hi"


@pytest.mark.parametrize("at", ["start", "middle"])
def test_cancelling_closes_the_request_and_the_next_step_works(conversation, provider, at):
    hold = Hold(at)
    provider.script(Reply("A reply that never ends", hold=hold), "Again")

    async def cancel():
        step = asyncio.create_task(conversation.astep())
        while not (hold.reached.is_set() and (at == "start" or conversation.deltas)):
            assert not step.done()
            await asyncio.sleep(0.005)
        step.cancel()
        with pytest.raises(asyncio.CancelledError):
            await step
        assert await asyncio.to_thread(hold.abandoned.wait, PATIENCE)

    conversation.run(cancel())
    assert conversation.step().text == "Again"


def test_conversations_on_one_loop_stay_apart(conversation, provider):
    provider.always(lambda request: Reply(f"For {request.user_texts[0]}", delay=0.001))
    others = {f"user {n}": conversation.another(session_id=f"s{n}") for n in range(4)}
    for name, other in others.items():
        other.history = [User((Text(name),))]

    async def talk(other):
        for _ in range(2):
            other.history += [await other.astep(), User((Text("More"),))]

    async def talk_together():
        await asyncio.gather(*map(talk, others.values()))

    conversation.run(talk_together())
    for name, other in others.items():
        assert other.streamed("text") == f"For {name}" * 2
