"""Anthropic Messages."""

from collections.abc import Iterator
from dataclasses import replace

from dex_agents_cli_testing.provider.recording import (
    Conversation,
    Image,
    Json,
    Message,
    Reasoning,
    Request,
    Result,
    Tool,
    WireName,
)
from dex_agents_cli_testing.provider.rules import (
    ImageLimits,
    check_images,
    check_names,
    decode_base64,
    issued_by,
    require,
    sign,
)
from dex_agents_cli_testing.provider.script import Call, Failure, Reply
from dex_agents_cli_testing.provider.wire import Answer, Stream, blocks, named_event

_ERRORS = {
    400: ("invalid_request_error", "The request is not valid."),
    401: ("authentication_error", "invalid x-api-key"),
    402: ("billing_error", "There is an issue with your billing."),
    403: ("permission_error", "Your API key does not have permission to use this resource."),
    404: ("not_found_error", "Not found"),
    413: ("request_too_large", "Request exceeds the maximum allowed number of bytes."),
    429: ("rate_limit_error", "This request would exceed your organization's rate limit."),
    529: ("overloaded_error", "Overloaded"),
}
_MANY_IMAGES, _PIXELS_AMONG_MANY = 20, 2000


class AnthropicWire:
    name: WireName = "anthropic"
    call_prefix = "toolu_"
    # The limit of 5 MB is on the base64 text.
    image_limits = ImageLimits(bytes=5 * 1024 * 1024 * 3 // 4, pixels=8000, count=100)

    def parse(self, body: Json) -> Conversation:
        budget = (body.get("thinking") or {}).get("budget_tokens")
        conversation = Conversation(
            system=[block["text"] for block in blocks(body.get("system"))],
            tools=[
                Tool(tool["name"], tool.get("description", ""), tool.get("input_schema", {}))
                for tool in body.get("tools") or ()
            ],
            effort=(body.get("output_config") or {}).get("effort") or (budget and str(budget)),
        )
        for item in body["messages"]:
            role = item["role"]
            message = None
            for block in blocks(item["content"]):
                if role == "system":
                    conversation.system.append(block.get("text", ""))
                elif block["type"] == "tool_result":
                    conversation.extend("tool").results.append(_result(block))
                    message = None
                else:
                    begin = conversation.extend if role == "assistant" else conversation.start
                    message = message or begin(role)
                    _add(message, block)
        return conversation

    def check(self, request: Request) -> None:
        body = request.body
        require("max_tokens" in body, "max_tokens: Field required")
        check_names(request, "[a-zA-Z0-9_-]{1,128}", "[a-zA-Z0-9_-]+")
        for tool in body.get("tools") or ():
            if tool.get("type", "custom") == "custom":
                schema, at = tool["input_schema"], f"tools.{tool['name']}.input_schema"
                require(
                    not schema.keys() & {"oneOf", "allOf", "anyOf"},
                    f"{at}: input_schema does not support oneOf, allOf, or anyOf at the top level",
                )
                require(schema.get("type") == "object", f"{at}.type: Input should be 'object'")
        marked = [body, *(body.get("tools") or ())]
        if body.get("system"):
            marked += _checked_blocks("system", body["system"])
        for index, item in enumerate(body["messages"]):
            require(item["content"], f"messages.{index}: all messages must have non-empty content")
            marked += _checked_blocks(f"messages.{index}", item["content"])
        marks = sum(bool(part.get("cache_control")) for part in marked)
        require(
            marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}."
        )
        require(
            request.messages[-1].role != "assistant",
            "This model does not support assistant message prefill.",
        )
        if len(images := request.images) > _MANY_IMAGES:
            check_images(images, replace(self.image_limits, pixels=_PIXELS_AMONG_MANY))

    def whole(self, answer: Answer) -> Json:
        reply = answer.reply
        stop = "tool_use" if reply.calls else "end_turn"
        cached = reply.usage.cache_read + reply.usage.cache_write
        reasons = {"stop": stop, "length": "max_tokens", "refused": "refusal"}
        return {
            "id": f"msg_{answer.serial}",
            "type": "message",
            "role": "assistant",
            "model": answer.request.model,
            "content": [block for block, _, _ in _content(reply)],
            "stop_reason": reasons[reply.finish],
            "stop_sequence": None,
            "usage": {
                "input_tokens": max(0, answer.input_tokens - cached),
                "cache_read_input_tokens": reply.usage.cache_read,
                "cache_creation_input_tokens": reply.usage.cache_write,
                "output_tokens": answer.output_tokens,
            },
        }

    def stream(self, answer: Answer) -> Stream:
        message = self.whole(answer)
        usage = message["usage"]
        opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        events = [named_event("message_start", message=message | opening), named_event("ping")]
        for index, (block, blank, deltas) in enumerate(_content(answer.reply)):
            events += [
                named_event("content_block_start", index=index, content_block=block | blank),
                *(named_event("content_block_delta", index=index, delta=d) for d in deltas),
                named_event("content_block_stop", index=index),
            ]
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        ending = named_event("message_delta", delta=stop, usage=usage)
        return Stream(events, [ending, named_event("message_stop")])

    def error(self, failure: Failure, tokens: int, window: int) -> tuple[int, Json]:
        status = {"key": 401, "quota": 400, "context": 400, None: failure.status}[failure.kind]
        type, message = _ERRORS.get(status, ("api_error", "Internal server error"))
        if failure.kind == "quota":
            message = "Your credit balance is too low to access the Anthropic API."
        elif failure.kind == "context":
            message = f"prompt is too long: {tokens} tokens > {window} maximum"
        error = {"type": type, "message": failure.message or message}
        return status, {"type": "error", "error": error, "request_id": "req_scripted"}

    def error_event(self) -> bytes:
        return named_event("error", error=self.error(Failure(529), 0, 0)[1]["error"])


def _image(block: Json) -> Image:
    return Image(block["source"]["media_type"], decode_base64(block["source"]["data"]))


def _result(block: Json) -> Result:
    parts = blocks(block.get("content"))
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    images = [_image(part) for part in parts if part["type"] == "image"]
    return Result(block["tool_use_id"], text, bool(block.get("is_error")), images)


def _add(message: Message, block: Json) -> None:
    match block["type"]:
        case "text":
            message.texts.append(block["text"])
        case "image":
            message.images.append(_image(block))
        case "tool_use":
            message.calls.append(Call(block["name"], block["input"], block["id"]))
        case "thinking":
            message.reasoning.append(Reasoning(block["thinking"], block["signature"]))
        case "redacted_thinking":
            message.reasoning.append(Reasoning("", block["data"]))


def _checked_blocks(at: str, content: str | list[Json]) -> Iterator[Json]:
    for block in blocks(content):
        yield block
        match block["type"]:
            case "text":
                require(
                    block["text"].strip(),
                    f"{at}: text content blocks must contain non-whitespace text",
                )
            case "tool_use":
                require(
                    isinstance(block["input"], dict),
                    f"{at}.tool_use.input: Input should be a valid dictionary",
                )
            case "tool_result":
                require(
                    block.get("content") or not block.get("is_error"),
                    f"{at}.tool_result: content cannot be empty if `is_error` is true",
                )
                if isinstance(block.get("content"), list):
                    yield from _checked_blocks(at, block["content"])
            case "thinking":
                require(
                    block["signature"] == sign("anthropic", block["thinking"]),
                    f"{at}: Invalid `signature` in `thinking` block",
                )
            case "redacted_thinking":
                require(
                    issued_by("anthropic", block["data"]),
                    f"{at}: Invalid `data` in `redacted_thinking` block",
                )


def _content(reply: Reply) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Each block, the fields that are blank when its stream starts, and its deltas."""

    def deltas(type: str, key: str, text: str) -> list[Json]:
        return [{"type": type, key: piece} for piece in reply.pieces(text)]

    if reply.reasoning:
        signature = sign("anthropic", reply.reasoning)
        if reply.redacted:
            yield {"type": "redacted_thinking", "data": signature}, {}, []
        else:
            signed = {"type": "signature_delta", "signature": signature}
            yield (
                {"type": "thinking", "thinking": reply.reasoning, "signature": signature},
                {"thinking": "", "signature": ""},
                [*deltas("thinking_delta", "thinking", reply.reasoning), signed],
            )
    if reply.text:
        block = {"type": "text", "text": reply.text}
        yield block, {"text": ""}, deltas("text_delta", "text", reply.text)
    for call in reply.calls:
        yield (
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.input or {}},
            {"input": {}},
            deltas("input_json_delta", "partial_json", call.text),
        )
