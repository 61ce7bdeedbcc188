"""The Gemini API's generateContent."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from dex_agents_cli_testing.provider.recording import (
    Conversation,
    Image,
    Json,
    Reasoning,
    Request,
    Result,
    Tool,
    WireName,
)
from dex_agents_cli_testing.provider.rules import (
    ImageLimits,
    check_names,
    decode_base64,
    issued_by,
    require,
    sign,
)
from dex_agents_cli_testing.provider.script import Call, Failure, Reply
from dex_agents_cli_testing.provider.wire import Answer, Stream, data_event

_PLACEHOLDER = "skip_thought_signature_validator"
_UNKNOWN_SCHEMA_KEYS = {"$ref", "$defs", "$schema", "const"}
_ERRORS = {
    400: ("INVALID_ARGUMENT", "Request contains an invalid argument."),
    401: ("UNAUTHENTICATED", "Request had invalid authentication credentials."),
    403: ("PERMISSION_DENIED", "The caller does not have permission."),
    404: ("NOT_FOUND", "The model is not found."),
    429: ("RESOURCE_EXHAUSTED", "You exceeded your current quota, please check your plan."),
    503: ("UNAVAILABLE", "The model is overloaded. Please try again later."),
    504: ("DEADLINE_EXCEEDED", "Deadline expired before operation could complete."),
}


class GeminiWire:
    name: WireName = "gemini"
    call_prefix = "gem"
    image_limits = ImageLimits(bytes=20 * 1024 * 1024, pixels=65_535, count=3000)

    def parse(self, body: Json) -> Conversation:
        thinking = _get(_get(body, "generationConfig") or {}, "thinkingConfig") or {}
        effort = _get(thinking, "thinkingLevel") or _get(thinking, "thinkingBudget")
        instruction = _get(body, "systemInstruction") or {}
        conversation = Conversation(
            system=[part["text"] for part in instruction.get("parts", ())],
            tools=[
                Tool(
                    function["name"],
                    function.get("description", ""),
                    _get(function, "parametersJsonSchema") or function.get("parameters") or {},
                )
                for function in _declarations(body)
            ],
            effort=None if effort is None else str(effort).lower(),
        )
        for content in body["contents"]:
            parts = []
            for part in content["parts"]:
                if response := _get(part, "functionResponse"):
                    conversation.extend("tool").results.append(_result(response))
                else:
                    parts.append(part)
            if not parts:
                continue
            from_model = content.get("role") == "model"
            message = conversation.extend("assistant") if from_model else conversation.start("user")
            message.images += _images(parts)
            for part in parts:
                signature = _get(part, "thoughtSignature")
                if call := _get(part, "functionCall"):
                    arguments = call.get("args", {})
                    message.calls.append(Call(call["name"], arguments, call.get("id"), signature))
                elif part.get("thought"):
                    message.reasoning.append(Reasoning(part.get("text", ""), signature))
                else:
                    if signature:
                        message.reasoning.append(Reasoning("", signature))
                    if part.get("text"):
                        message.texts.append(part["text"])
        return conversation

    def check(self, request: Request) -> None:
        check_names(request, "[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}", ".*")
        for function in _declarations(request.body):
            _check_schema(function.get("parameters") or {}, f"{function['name']}.parameters")
        asked: list[str] = []
        for index, content in enumerate(request.body["contents"]):
            at, parts = f"contents[{index}]", content["parts"]
            require(parts, f"{at}.parts: contents.parts must not be empty.")
            require(content.get("role", "user") in ("user", "model"), f"{at}: invalid role.")
            for part in parts:
                signature = _get(part, "thoughtSignature")
                require(
                    signature or any(value for key, value in part.items() if key != "thought"),
                    f"{at}.parts: required oneof field 'data' must have one initialized field",
                )
                require(
                    not signature or _accepted(signature), f"{at}: Corrupted thought signature."
                )
            answered = [r["name"] for part in parts if (r := _get(part, "functionResponse"))]
            require(
                sorted(answered) == sorted(asked),
                f"{at}: Please ensure that the function response parts match the function call"
                f" parts of the function call turn: {answered} for {asked}.",
            )
            asked = [call["name"] for part in parts if (call := _get(part, "functionCall"))]
        for call in request.calls:
            require(isinstance(call.arguments, dict), "Invalid value at 'function_call.args'")
        if _signs_calls(request.model):
            _check_turn_is_signed(request)

    def whole(self, answer: Answer) -> Json:
        return _last(answer, _parts(answer.reply, lambda text: [text] if text else []))

    def stream(self, answer: Answer) -> Stream:
        parts = _parts(answer.reply, answer.reply.pieces)
        content = [data_event(_response(answer, [part])) for part in parts]
        return Stream(content, [data_event(_last(answer, [{"text": ""}]))])

    def error(self, failure: Failure, tokens: int, window: int) -> tuple[int, Json]:
        code = {"key": 400, "quota": 429, "context": 400, None: failure.status}[failure.kind]
        status, message = _ERRORS.get(code, ("INTERNAL", "An internal error has occurred."))
        details: dict[str, Json] = {}
        if failure.kind == "key":
            message = "API key not valid. Please pass a valid API key."
            details["ErrorInfo"] = {"reason": "API_KEY_INVALID", "domain": "googleapis.com"}
        elif failure.kind == "context":
            message = (
                f"The input token count ({tokens}) exceeds the maximum number of tokens allowed"
                f" ({window})."
            )
        elif code == 429:
            period = "Day" if failure.kind == "quota" else "Minute"
            quota = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}
            details["QuotaFailure"] = {"violations": [quota]}
        if failure.retry_after is not None:
            details["RetryInfo"] = {"retryDelay": f"{failure.retry_after:.12g}s"}
        error: Json = {"code": code, "message": failure.message or message, "status": status}
        if details:
            error["details"] = [
                {"@type": f"type.googleapis.com/google.rpc.{name}", **fields}
                for name, fields in details.items()
            ]
        return code, {"error": error}

    def error_event(self) -> bytes:
        return data_event(self.error(Failure(503), 0, 0)[1])


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", name).lower()


def _get(fields: Json, name: str) -> Any:
    """The API takes each field's name in either case, and clients use both."""
    return fields.get(name, fields.get(_snake_case(name)))


def _declarations(body: Json) -> list[Json]:
    tools = body.get("tools") or ()
    return [function for tool in tools for function in _get(tool, "functionDeclarations") or ()]


def _images(parts: list[Json]) -> list[Image]:
    blobs = filter(None, (_get(part, "inlineData") for part in parts))
    return [Image(_get(blob, "mimeType"), decode_base64(blob["data"])) for blob in blobs]


def _result(part: Json) -> Result:
    response = part["response"]
    values = list(response.values())
    # Each client wraps a plain text in an object under a key of its own choice.
    text = values[0] if len(values) == 1 and isinstance(values[0], str) else json.dumps(response)
    return Result(part.get("id") or "", text, "error" in response, _images(part.get("parts", [])))


def _check_schema(schema: Json, at: str) -> None:
    unknown = sorted(schema.keys() & _UNKNOWN_SCHEMA_KEYS)
    require(not unknown, f"Invalid JSON payload received. Unknown name {unknown} at '{at}'")
    require(
        not isinstance(schema.get("type"), list),
        f"Unknown name \"type\" at '{at}': Proto field is not repeating, cannot start list.",
    )
    children = [*schema.get("properties", {}).values(), *(_get(schema, "anyOf") or ())]
    for child in filter(None, [*children, schema.get("items")]):
        _check_schema(child, at)


def _accepted(signature: str) -> bool:
    if signature.replace("/", "_") == _PLACEHOLDER:
        return True
    return decode_base64(signature) == _PLACEHOLDER.encode() or issued_by("gemini", signature)


def _signs_calls(model: str) -> bool:
    return not re.match(r"gemini-[12]\b", model)


def _check_turn_is_signed(request: Request) -> None:
    """Only the first call of each reply is signed, and only the current turn is checked."""
    for message in reversed(request.messages):
        if message.role == "user" and message.texts:
            return
        for call in message.calls[:1]:
            require(
                call.signature,
                f"Function call `{call.name}` is missing a thought_signature.",
            )


def _malformed(reply: Reply) -> bool:
    """Arguments travel as an object, so broken ones end the reply with no call at all."""
    return any(not isinstance(call.input, dict) for call in reply.calls)


def _parts(reply: Reply, pieces: Callable[[str], list[str]]) -> list[Json]:
    thoughts = [] if reply.redacted else pieces(reply.reasoning)
    parts: list[Json] = [{"text": piece, "thought": True} for piece in thoughts]
    parts += [{"text": piece} for piece in pieces(reply.text)]
    calls: list[Json] = [
        {"functionCall": {"name": c.name, "args": c.input} | ({"id": c.id} if c.id else {})}
        for c in (() if _malformed(reply) else reply.calls)
    ]
    if calls or (reply.reasoning and parts):
        (calls[0] if calls else parts[-1])["thoughtSignature"] = sign("gemini", reply.reasoning)
    return parts + calls


def _response(answer: Answer, parts: list[Json], **candidate: str) -> Json:
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **candidate}],
        "modelVersion": answer.request.model,
        "responseId": answer.serial,
    }


def _last(answer: Answer, parts: list[Json]) -> Json:
    reply = answer.reply
    stop = "MALFORMED_FUNCTION_CALL" if _malformed(reply) else "STOP"
    reason = {"stop": stop, "length": "MAX_TOKENS", "refused": "SAFETY"}[reply.finish]
    usage = {
        "promptTokenCount": answer.input_tokens,
        "candidatesTokenCount": answer.output_tokens,
        "cachedContentTokenCount": reply.usage.cache_read,
        "totalTokenCount": answer.input_tokens + answer.output_tokens,
    }
    return _response(answer, parts, finishReason=reason) | {"usageMetadata": usage}
