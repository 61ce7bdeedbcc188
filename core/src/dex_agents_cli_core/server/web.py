"""JSON in and out of a route."""

from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.errors import UsageError

T = TypeVar("T")


def reply(value: object, status: int = 200) -> Response:
    return Response(encode_json(value), status, media_type="application/json")


def refusal(status: int, reason: str) -> Response:
    return reply({"error": reason}, status)


async def body_of(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.body(), type=shape)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise UsageError(f"The request is not valid: {error}.") from error


def number_in(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise UsageError(f"{name} must be a whole number.")
    return int(text)
