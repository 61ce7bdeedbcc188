"""OpenAI Chat Completions."""

from dex_agents_cli_testing.provider.openai import OpenAIWire, check_tools, parse_tool
from dex_agents_cli_testing.provider.recording import (
    Conversation,
    Json,
    Reasoning,
    Request,
    Result,
    WireName,
)
from dex_agents_cli_testing.provider.rules import Refusal, image_from_url, require
from dex_agents_cli_testing.provider.script import Call, Failure
from dex_agents_cli_testing.provider.wire import Answer, Stream, blocks, data_event


class ChatWire(OpenAIWire):
    name: WireName = "chat"

    def parse(self, body: Json) -> Conversation:
        tools = [parse_tool(tool["function"]) for tool in body.get("tools") or ()]
        conversation = Conversation(tools=tools, effort=body.get("reasoning_effort"))
        for item in body["messages"]:
            role, parts = item["role"], blocks(item.get("content"))
            texts = [part["text"] for part in parts if part["type"] == "text"]
            images = [image_from_url(p["image_url"]["url"]) for p in parts if "image_url" in p]
            if role in ("system", "developer"):
                conversation.system += texts
            elif role == "tool":
                result = Result(item["tool_call_id"], "\n".join(texts), images=images)
                conversation.extend("tool").results.append(result)
            elif role in ("user", "assistant"):
                message = conversation.start(role)
                message.texts, message.images = [text for text in texts if text], images
                message.calls = [
                    Call(call["function"]["name"], call["function"]["arguments"], call["id"])
                    for call in item.get("tool_calls") or ()
                ]
                if reasoning := item.get("reasoning_content"):
                    message.reasoning.append(Reasoning(reasoning))
            else:
                raise Refusal(f"Invalid value for 'role': {role!r}")
        return conversation

    def check(self, request: Request) -> None:
        check_tools(request, longest_id=40)
        require(request.body.get("tools") != [], "Invalid 'tools': empty array.")
        for index, item in enumerate(request.body["messages"]):
            content, at = item.get("content"), f"messages[{index}]"
            require(item.get("tool_calls") != [], f"Invalid '{at}.tool_calls': empty array.")
            require(content != [], f"Invalid '{at}.content': empty array.")
            require(
                content is not None or item.get("tool_calls"),
                f"Invalid value for '{at}.content': expected a string, got null.",
            )
            require(
                item["role"] == "user" or not any("image_url" in p for p in blocks(content)),
                f"Invalid '{at}'. Image URLs are only allowed for messages with role 'user'.",
            )

    def whole(self, answer: Answer) -> Json:
        reply = answer.reply
        message: Json = {"role": "assistant", "content": reply.text or None, "refusal": None}
        if reply.reasoning and not reply.redacted:
            message["reasoning_content"] = reply.reasoning
        if reply.calls:
            message["tool_calls"] = [_call(call, call.text) for call in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(answer)}
        return _envelope(answer, "chat.completion", [choice]) | {"usage": _usage(answer)}

    def stream(self, answer: Answer) -> Stream:
        def chunk(delta: Json, finish: str | None = None) -> bytes:
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return data_event(_envelope(answer, "chat.completion.chunk", [choice]))

        reply = answer.reply
        deltas: list[Json] = [{"role": "assistant", "content": ""}]
        if not reply.redacted:
            deltas += [{"reasoning_content": piece} for piece in reply.pieces(reply.reasoning)]
        deltas += [{"content": piece} for piece in reply.pieces(reply.text)]
        for index, call in enumerate(reply.calls):
            deltas.append({"tool_calls": [{"index": index, **_call(call, "")}]})
            deltas += [
                {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
                for piece in reply.pieces(call.text)
            ]
        ending = [chunk({}, _finish_reason(answer))]
        if b'"include_usage"' in answer.request.raw:
            last = _envelope(answer, "chat.completion.chunk", []) | {"usage": _usage(answer)}
            ending.append(data_event(last))
        return Stream([chunk(delta) for delta in deltas], [*ending, b"data: [DONE]\n\n"])

    def error_event(self) -> bytes:
        return data_event(self.error(Failure(500), 0, 0)[1])


def _call(call: Call, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"type": "function", "function": function} | ({"id": call.id} if call.id else {})


def _envelope(answer: Answer, kind: str, choices: list[Json]) -> Json:
    return {
        "id": f"chatcmpl-{answer.serial}",
        "object": kind,
        "created": 1,
        "model": answer.request.model,
        "choices": choices,
    }


def _finish_reason(answer: Answer) -> str:
    stop = "tool_calls" if answer.reply.calls else "stop"
    return {"stop": stop, "length": "length", "refused": "content_filter"}[answer.reply.finish]


def _usage(answer: Answer) -> Json:
    return {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
        "prompt_tokens_details": {"cached_tokens": answer.reply.usage.cache_read},
        "completion_tokens_details": {"reasoning_tokens": 0},
    }
