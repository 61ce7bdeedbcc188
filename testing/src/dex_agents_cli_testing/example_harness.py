"""The smallest real harness: OpenAI Chat Completions, with no framework at all."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Any, Literal
from urllib.parse import urlsplit

from dex_agents_cli_core import harness as core

Json = dict[str, Any]

FINISHES: dict[str, Literal["length", "refused"]] = {
    "length": "length",
    "content_filter": "refused",
}


def run() -> None:
    factory = f"{__name__}:ExampleHarness"
    core.main(core.HarnessSpec("example", "gpt-5.2", factory, core.openai_route))


class ExampleHarness(core.Harness):
    def __init__(self) -> None:
        self._converted = core.ConvertedHistory(convert)

    async def step(
        self,
        history: Sequence[core.Message],
        tools: Sequence[core.ToolSpec],
        settings: core.StepSettings,
        emit: core.Emit,
    ) -> core.Assistant:
        system = {"role": "system", "content": settings.system_prompt}
        request: Json = {
            "model": settings.model,
            "messages": [system, *self._converted(history)],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if tools:
            request["tools"] = [declare(tool) for tool in tools]
        if settings.reasoning_effort:
            request["reasoning_effort"] = settings.reasoning_effort
        async with aclosing(post(request)) as chunks:
            return await collect(chunks, emit)


def declare(tool: core.ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def convert(message: core.Message) -> Iterator[Json]:
    if isinstance(message, core.User):
        parts = [
            {"type": "text", "text": block.text}
            if isinstance(block, core.Text)
            else {"type": "image_url", "image_url": {"url": core.image_data_url(block)}}
            for block in message.content
        ]
        yield {"role": "user", "content": parts}
    elif isinstance(message, core.Assistant):
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.calls
        ]
        reply: Json = {"role": "assistant", "content": message.text}
        yield reply | {"tool_calls": calls} if calls else reply
    else:
        yield {"role": "tool", "tool_call_id": message.call_id, "content": message.text}


async def collect(chunks: AsyncGenerator[Json, None], emit: core.Emit) -> core.Assistant:
    thoughts: list[str] = []
    texts: list[str] = []
    calls: dict[int, tuple[str, str, list[str]]] = {}
    usage, finish = core.Usage(), None
    async for chunk in chunks:
        if counts := chunk.get("usage"):
            cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
            usage = core.Usage(counts["prompt_tokens"], counts["completion_tokens"], cached)
        for choice in chunk["choices"]:
            delta, finish = choice["delta"], choice.get("finish_reason") or finish
            if piece := delta.get("reasoning_content"):
                thoughts.append(piece)
                emit(core.Delta("reasoning", piece))
            if piece := delta.get("content"):
                texts.append(piece)
                emit(core.Delta("text", piece))
            for call in delta.get("tool_calls") or ():
                function = call["function"]
                calls.setdefault(call["index"], (call.get("id", ""), function.get("name", ""), []))
                if piece := function.get("arguments"):
                    calls[call["index"]][2].append(piece)
                    emit(core.Delta("arguments", piece))
    if finish is None:
        raise core.ModelError.cut_off()
    content: tuple[core.Reasoning | core.Text | core.ToolCall, ...] = (
        *([core.Reasoning("".join(thoughts))] if thoughts else []),
        *([core.Text("".join(texts))] if texts else []),
        *(core.ToolCall(id, name, "".join(pieces)) for id, name, pieces in calls.values()),
    )
    return core.Assistant(content, usage, FINISHES.get(finish, "stop"))


async def post(request: Json) -> AsyncGenerator[Json, None]:
    """Yield the response's events. With HTTP/1.0 the body simply runs until the close."""
    url = urlsplit(os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1"))
    secure, body = url.scheme == "https", json.dumps(request).encode()
    port = url.port or (443 if secure else 80)
    reader, writer = await asyncio.open_connection(url.hostname, port, ssl=secure, limit=1 << 26)
    try:
        writer.write(
            f"POST {url.path.rstrip('/')}/chat/completions HTTP/1.0\r\nHost: {url.netloc}\r\n"
            f"Authorization: Bearer {os.environ['OPENAI_API_KEY']}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        if (status := int(first.split()[1])) != 200:
            headers = dict(line.split(":", 1) for line in lines)
            raise core.ModelError.from_response(status, (await reader.read()).decode(), headers)
        async for line in reader:
            if line.startswith(b"data: {"):
                event = json.loads(line.removeprefix(b"data: "))
                if "error" in event:
                    raise core.ModelError.from_response(status, line.decode())
                yield event
    finally:
        writer.close()
