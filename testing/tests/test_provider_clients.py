"""The official clients accept the provider's replies, and it accepts what they send back."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest import mock

import pytest

from dex_agents_cli_core.harness import ModelError
from dex_agents_cli_testing.provider import Call, Failure, Hold, Reply, Tokens

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOL = {"name": "look", "description": "Looks.", "parameters": SCHEMA}


@dataclass
class Seen:
    text: str
    reasoning: str
    calls: list
    finish: str
    tokens: tuple
    """Input, output and cached."""


class Chat:
    length = "length"

    def __init__(self):
        import openai

        self.client = openai.OpenAI(max_retries=0, _strict_response_validation=True)
        self.history = [{"role": "system", "content": "Be brief."}]
        self.history.append({"role": "user", "content": "hi"})

    def step(self, stream):
        options = {"model": "m", "messages": self.history, "reasoning_effort": "low"}
        options["tools"] = [{"type": "function", "function": TOOL}]
        if stream:
            from openai.lib.streaming.chat import ChatCompletionStreamState

            state = ChatCompletionStreamState()
            options |= {"stream": True, "stream_options": {"include_usage": True}}
            for chunk in self.client.chat.completions.create(**options):
                state.handle_chunk(chunk)
            done = state.current_completion_snapshot
        else:
            done = self.client.chat.completions.create(**options)
        message, usage = done.choices[0].message, done.usage
        calls = message.tool_calls or []
        self.history.append(message.model_dump(exclude_none=True))
        self.history += [{"role": "tool", "tool_call_id": c.id, "content": "seen"} for c in calls]
        return Seen(
            message.content,
            getattr(message, "reasoning_content", ""),
            [(c.function.name, json.loads(c.function.arguments)) for c in calls],
            done.choices[0].finish_reason,
            usage
            and (
                usage.prompt_tokens,
                usage.completion_tokens,
                usage.prompt_tokens_details.cached_tokens,
            ),
        )


class Responses(Chat):
    length = "incomplete"

    def step(self, stream):
        options = {"model": "m", "input": self.history, "store": False}
        options |= {"tools": [{"type": "function", **TOOL}], "reasoning": {"effort": "low"}}
        if stream:
            with self.client.responses.stream(**options) as events:
                *_, last = events
            if not hasattr(last, "response"):
                return Seen("", "", [], None, ())
            done = last.response
        else:
            done = self.client.responses.create(**options)
        calls = [item for item in done.output if item.type == "function_call"]
        self.history += [item.model_dump(exclude_none=True) for item in done.output]
        self.history += [
            {"type": "function_call_output", "call_id": c.call_id, "output": "seen"} for c in calls
        ]
        usage = done.usage
        return Seen(
            done.output_text,
            "".join(s.text for item in done.output for s in getattr(item, "summary", ())),
            [(call.name, json.loads(call.arguments)) for call in calls],
            done.status,
            (usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens),
        )


class Anthropic:
    length = "max_tokens"

    def __init__(self):
        import anthropic

        self.client = anthropic.Anthropic(max_retries=0, _strict_response_validation=True)
        self.history = [{"role": "user", "content": "hi"}]

    def step(self, stream):
        options = {"model": "m", "messages": self.history, "system": "Be brief.", "max_tokens": 99}
        options["tools"] = [{"name": "look", "description": "Looks.", "input_schema": SCHEMA}]
        options["output_config"] = {"effort": "low"}
        if stream:
            with self.client.messages.stream(**options) as events:
                done = events.get_final_message()
        else:
            done = self.client.messages.create(**options)
        calls = [block for block in done.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": "seen"} for c in calls]
        self.history.append({"role": "assistant", "content": done.content})
        self.history.append({"role": "user", "content": results})
        cached = done.usage.cache_read_input_tokens
        return Seen(
            "".join(getattr(block, "text", "") for block in done.content),
            "".join(getattr(block, "thinking", "") for block in done.content),
            [(call.name, call.input) for call in calls],
            done.stop_reason,
            (done.usage.input_tokens + cached, done.usage.output_tokens, cached),
        )


class Gemini:
    length = "MAX_TOKENS"

    def __init__(self):
        from google import genai

        self.client = genai.Client()
        self.history = [{"role": "user", "parts": [{"text": "hi"}]}]

    def step(self, stream):
        config = {"system_instruction": "Be brief.", "thinking_config": {"thinking_level": "LOW"}}
        declaration = {"name": "look", "description": "Looks.", "parameters_json_schema": SCHEMA}
        config["tools"] = [{"function_declarations": [declaration]}]
        options = {"model": "m", "contents": self.history, "config": config}
        if stream:
            chunks = list(self.client.models.generate_content_stream(**options))
        else:
            chunks = [self.client.models.generate_content(**options)]
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        calls = [part.function_call for part in parts if part.function_call]
        results = [
            {"function_response": {"id": c.id, "name": c.name, "response": {"output": "seen"}}}
            for c in calls
        ]
        self.history.append({"role": "model", "parts": [p for p in parts if p.text != ""]})
        self.history.append({"role": "user", "parts": results})
        usage = chunks[-1].usage_metadata
        return Seen(
            "".join(part.text or "" for part in parts if not part.thought),
            "".join(part.text for part in parts if part.thought),
            [(call.name, call.args) for call in calls],
            chunks[-1].candidates[0].finish_reason,
            usage
            and (
                usage.prompt_token_count,
                usage.candidates_token_count,
                usage.cached_content_token_count,
            ),
        )


@pytest.fixture(params=[Chat, Responses, Anthropic, Gemini])
def kind(request, machine):
    with mock.patch.dict(os.environ, machine.env, clear=True):
        yield request.param


def failure_of(client, stream=True):
    try:
        client.step(stream)
    except Exception as error:
        return ModelError.from_exception(error)
    pytest.fail("the request succeeded")


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_a_signed_reply_with_calls_makes_the_round_trip(provider, kind, stream):
    calls = [Call("look", {"path": "é.txt"}), Call("look", '{"path":  "b"}')]
    first = Reply("Looking 你好", calls, "Two files.", usage=Tokens(100, 7, cache_read=60))
    provider.script(first, Reply("Cut sh", finish="length"))
    client = kind()

    seen = client.step(stream)
    assert (seen.text, seen.reasoning, seen.tokens) == ("Looking 你好", "Two files.", (100, 7, 60))
    assert seen.calls == [("look", {"path": "é.txt"}), ("look", {"path": "b"})]
    assert client.step(stream).finish == client.length

    request = provider.requests[1]
    assert (request.wire, request.stream) == (kind.__name__.lower(), stream)
    assert (request.model, request.system, request.effort) == ("m", "Be brief.", "low")
    assert request.tools["look"].schema == SCHEMA
    assert [message.role for message in request.messages] == ["user", "assistant", "tool"]
    assert [call.input for call in request.calls] == [{"path": "é.txt"}, {"path": "b"}]
    assert [(r.call_id, r.text) for r in request.results] == [(c.id, "seen") for c in request.calls]
    assert "".join(block.text for block in request.reasoning) == "Two files."


def test_failures_arrive_in_each_providers_own_shape(provider, kind):
    client = kind()
    provider.script(Failure(429, retry_after=7), Failure.quota(), Failure(529), Failure(404))
    errors = [failure_of(client) for _ in range(4)]
    assert [error.kind for error in errors] == ["transient", "quota", "transient", "access"]
    assert errors[0].retry_after == 7

    provider.context_window = 5
    assert failure_of(client).kind == "context"
    assert len(provider.take_refusals()) == 1

    os.environ.update({name: "wrong" for name in os.environ if name.endswith("_API_KEY")})
    assert failure_of(kind()).kind == "key"


def test_a_broken_stream_never_looks_finished(provider, kind):
    client = kind()
    provider.script(*(Reply("Half a thought", cut=cut) for cut in ("error", "drop", "close")))
    assert failure_of(client).kind == "transient"
    assert failure_of(client).kind == "transient"
    assert client.step(stream=True).finish is None


def test_a_held_reply_waits_for_its_release(provider, kind):
    hold = Hold()
    provider.script(Reply("At last", hold=hold))
    with ThreadPoolExecutor() as pool:
        step = pool.submit(kind().step, True)
        hold.wait()
        finished_early = step.done()
        hold.release()
        assert (finished_early, step.result().text) == (False, "At last")
