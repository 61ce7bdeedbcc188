"""What OpenAI's two wires share."""

from dex_agents_cli_testing.provider.recording import Json, Request, Tool
from dex_agents_cli_testing.provider.rules import ImageLimits, check_names, require
from dex_agents_cli_testing.provider.script import Failure

SERVER_ERROR = "The server had an error while processing your request. Sorry about that!"


class OpenAIWire:
    call_prefix = "call_"
    image_limits = ImageLimits(bytes=20 * 1024 * 1024, pixels=65_535, count=500)

    def error(self, failure: Failure, tokens: int, window: int) -> tuple[int, Json]:
        status, type, code = failure.status, "invalid_request_error", None
        message = "The request is not valid."
        if failure.kind == "key" or status == 401:
            status, code, message = 401, "invalid_api_key", "Incorrect API key provided."
        elif failure.kind == "quota":
            status, type, code = 429, "insufficient_quota", "insufficient_quota"
            message = "You exceeded your current quota, please check your plan and billing details."
        elif failure.kind == "context":
            status, code = 400, "context_length_exceeded"
            message = (
                f"This model's maximum context length is {window} tokens."
                f" However, your messages resulted in {tokens} tokens."
            )
        elif status == 429:
            type, code, message = "requests", "rate_limit_exceeded", "Rate limit reached."
        elif status == 404:
            code, message = "model_not_found", "The model does not exist."
        elif status >= 500:
            type, message = "server_error", SERVER_ERROR
        error = {"message": failure.message or message, "type": type, "param": None, "code": code}
        return status, {"error": error}


def parse_tool(function: Json) -> Tool:
    schema = function.get("parameters") or {}
    return Tool(function["name"], function.get("description") or "", schema)


def check_tools(request: Request, longest_id: int) -> None:
    check_names(request, "[a-zA-Z0-9_-]{1,64}", f".{{1,{longest_id}}}")
    for call in request.calls:
        require(isinstance(call.arguments, str), "Invalid type for 'arguments': expected a string")
    for tool in request.conversation.tools:
        require(
            tool.schema.get("type", "object") == "object",
            f"Invalid schema for function {tool.name!r}: it must be of type 'object'.",
        )
