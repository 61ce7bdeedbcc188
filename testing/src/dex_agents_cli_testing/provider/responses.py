"""OpenAI Responses. Nothing is stored, so `previous_response_id` is refused."""

from collections.abc import Iterator

from dex_agents_cli_testing.provider.openai import SERVER_ERROR, OpenAIWire, check_tools, parse_tool
from dex_agents_cli_testing.provider.recording import (
    Conversation,
    Image,
    Json,
    Reasoning,
    Request,
    Result,
    WireName,
)
from dex_agents_cli_testing.provider.rules import image_from_url, issued_by, require, sign
from dex_agents_cli_testing.provider.script import Call, Reply
from dex_agents_cli_testing.provider.wire import Answer, Stream, blocks, named_event

_ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}


class ResponsesWire(OpenAIWire):
    name: WireName = "responses"

    def parse(self, body: Json) -> Conversation:
        conversation = Conversation(
            system=[body["instructions"]] if body.get("instructions") else [],
            tools=[parse_tool(t) for t in body.get("tools") or () if t["type"] == "function"],
            effort=(body.get("reasoning") or {}).get("effort"),
        )
        for item in _input(body):
            kind = item.get("type", "message")
            if kind == "function_call":
                call = Call(item["name"], item["arguments"], item["call_id"])
                conversation.extend("assistant").calls.append(call)
            elif kind == "function_call_output":
                texts, images = _content(item["output"])
                result = Result(item["call_id"], "\n".join(texts), images=images)
                conversation.extend("tool").results.append(result)
            elif kind == "reasoning":
                text = "".join(part["text"] for part in item["summary"])
                reasoning = Reasoning(text, item.get("encrypted_content"), item.get("id"))
                conversation.extend("assistant").reasoning.append(reasoning)
            elif kind == "message":
                texts, images = _content(item["content"])
                if item["role"] == "assistant":
                    conversation.extend("assistant").texts += texts
                elif item["role"] == "user":
                    message = conversation.start("user")
                    message.texts, message.images = texts, images
                else:
                    conversation.system += texts
        return conversation

    def check(self, request: Request) -> None:
        check_tools(request, longest_id=64)
        require(not request.body.get("previous_response_id"), "Previous response not found.")
        ids: set[str] = set()
        for index, item in enumerate(_input(request.body)):
            kind = item.get("type", "message")
            if (id := item.get("id")) is not None:
                prefix = _ID_PREFIXES.get(kind, "")
                require(
                    id.startswith(prefix),
                    f"Invalid 'input[{index}].id': {id!r}. Expected an ID that begins with"
                    f" {prefix!r}.",
                )
                require(id not in ids, f"Duplicate item found with id {id}.")
                ids.add(id)
            if kind == "message" and isinstance(item["content"], list):
                wrong = "input_" if item["role"] == "assistant" else "output_"
                for part in item["content"]:
                    require(
                        not part["type"].startswith((wrong, "text")),
                        f"Invalid value in 'input[{index}].content': {part['type']!r}.",
                    )
        for message in request.messages:
            for block in message.reasoning:
                if block.signature:
                    require(
                        issued_by(self.name, block.signature),
                        f"The encrypted content for item {block.id} could not be verified.",
                    )
                else:
                    require(
                        block.id and request.body.get("store") is not False,
                        f"Item with id {block.id!r} not found. Items are not persisted when"
                        " `store` is set to false.",
                    )
                require(
                    message.texts or message.calls,
                    f"Item {block.id!r} of type 'reasoning' was provided without its required"
                    " following item.",
                )

    def whole(self, answer: Answer) -> Json:
        reasons = {"length": "max_output_tokens", "refused": "content_filter"}
        reason = reasons.get(answer.reply.finish)
        return _envelope(answer) | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": list(_output(answer)),
            "usage": {
                "input_tokens": answer.input_tokens,
                "input_tokens_details": {
                    "cached_tokens": answer.reply.usage.cache_read,
                    "cache_write_tokens": answer.reply.usage.cache_write,
                },
                "output_tokens": answer.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        }

    def stream(self, answer: Answer) -> Stream:
        response = self.whole(answer)
        opening = {"response": _envelope(answer)}
        events: list[tuple[str, Json]] = [("created", opening), ("in_progress", opening)]
        for index, item in enumerate(response["output"]):
            for kind, fields in _item_events(item, answer.reply):
                events.append((kind, {"output_index": index, **fields}))
        events.append((response["status"], {"response": response}))
        encoded = [
            named_event(f"response.{kind}", sequence_number=number, **fields)
            for number, (kind, fields) in enumerate(events)
        ]
        return Stream(encoded[:-1], encoded[-1:])

    def error_event(self) -> bytes:
        error = {"type": "server_error", "code": "server_error", "message": SERVER_ERROR}
        return named_event("error", sequence_number=0, error=error | {"param": None})


def _input(body: Json) -> list[Json]:
    items = body["input"]
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _content(content: str | list[Json]) -> tuple[list[str], list[Image]]:
    parts = blocks(content)
    images = [image_from_url(part["image_url"]) for part in parts if part["type"] == "input_image"]
    return [part["text"] for part in parts if "text" in part], images


def _envelope(answer: Answer) -> Json:
    return {
        "id": f"resp_{answer.serial}",
        "object": "response",
        "created_at": 1,
        "model": answer.request.model,
        "status": "in_progress",
        "error": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _output(answer: Answer) -> Iterator[Json]:
    reply = answer.reply
    if reply.reasoning:
        summary = [] if reply.redacted else [{"type": "summary_text", "text": reply.reasoning}]
        yield {
            "type": "reasoning",
            "id": f"rs_{answer.serial}",
            "summary": summary,
            "encrypted_content": sign("responses", reply.reasoning),
        }
    if reply.text:
        yield {
            "type": "message",
            "id": f"msg_{answer.serial}",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
        }
    for index, call in enumerate(reply.calls):
        yield {
            "type": "function_call",
            "id": f"fc_{answer.serial}_{index}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.text,
            "status": "completed",
        }


def _item_events(item: Json, reply: Reply) -> Iterator[tuple[str, Json]]:
    at: Json = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        for piece in reply.pieces(item["arguments"]):
            yield "function_call_arguments.delta", at | {"delta": piece}
        done = {"name": item["name"], "arguments": item["arguments"]}
        yield "function_call_arguments.done", at | done
    else:
        if item["type"] == "message":
            key, part_event, text_event = "content", "content_part", "output_text"
            opening, extra = item | {"status": "in_progress"}, {"logprobs": list[Json]()}
        else:
            key, part_event = "summary", "reasoning_summary_part"
            text_event, extra = "reasoning_summary_text", {}
            opening = {"type": "reasoning", "id": item["id"]}
        yield "output_item.added", {"item": opening | {key: []}}
        at[f"{key}_index"] = 0
        for part in item[key]:
            yield f"{part_event}.added", at | {"part": part | {"text": ""}}
            for piece in reply.pieces(part["text"]):
                yield f"{text_event}.delta", at | extra | {"delta": piece}
            yield f"{text_event}.done", at | extra | {"text": part["text"]}
            yield f"{part_event}.done", at | {"part": part}
    yield "output_item.done", {"item": item}
