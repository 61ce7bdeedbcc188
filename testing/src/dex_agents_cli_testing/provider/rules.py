"""What all providers refuse. Each wire adds the rules that are its own."""

import base64
import hashlib
import io
import re
from collections import Counter
from dataclasses import dataclass

from dex_agents_cli_testing.provider.recording import Conversation, Image, Request, WireName


class Refusal(Exception):
    """A real provider would answer this request with 400."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(message)


@dataclass(frozen=True)
class ImageLimits:
    bytes: int
    pixels: int
    """The longest side."""
    count: int


def sign(wire: WireName, text: str = "") -> str:
    """A signature needs no record of its issue, so it holds across providers and restarts."""
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
    return base64.b64encode(wire.encode() + b":" + digest).decode()


def decode_base64(text: str) -> bytes:
    """Either alphabet, padded or not: Google's client rewrites one as the other."""
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise Refusal(f"Invalid base64 data: {text[:40]!r}") from None


def issued_by(wire: WireName, signature: str) -> bool:
    return decode_base64(signature).startswith(wire.encode() + b":")


def image_from_url(url: str) -> Image:
    found = re.match(r"data:([^;,]+);base64,", url)
    if not found:
        raise Refusal(f"Invalid image URL: {url[:40]!r}. Expected a base64-encoded data URL.")
    return Image(found[1], decode_base64(url[found.end() :]))


def check_pairs(conversation: Conversation) -> None:
    seen: set[str] = set()
    waiting: Counter[str] = Counter()
    for index, message in enumerate(conversation.messages):
        if message.role != "tool":
            _require_answered(waiting)
        for result in message.results:
            require(
                waiting[result.call_id],
                f"messages.{index}: the tool result {result.call_id!r} is repeated, or answers no"
                " call of the previous message",
            )
            waiting[result.call_id] -= 1
        if message.calls:
            waiting = Counter(call.id or "" for call in message.calls)
        for call in message.calls:
            require(call.id not in seen, f"messages.{index}: call ids must be unique: {call.id!r}")
            if call.id:
                seen.add(call.id)
    _require_answered(waiting)


def _require_answered(waiting: Counter[str]) -> None:
    if unanswered := list(+waiting):
        raise Refusal(f"Tool calls were found without results immediately after: {unanswered}")


def check_names(request: Request, tool_name: str, call_id: str) -> None:
    tools = [tool.name for tool in request.conversation.tools]
    require(len(tools) == len(set(tools)), "tools: Tool names must be unique.")
    for name in {*tools, *(call.name for call in request.calls)}:
        require(re.fullmatch(tool_name, name), f"Tool name {name!r} must match '^{tool_name}$'")
    for id in {call.id or "" for call in request.calls}:
        require(re.fullmatch(call_id, id), f"Call id {id!r} must match '^{call_id}$'")


def check_images(images: list[Image], limits: ImageLimits) -> None:
    if not images:
        return
    import PIL.Image

    require(len(images) <= limits.count, f"Too many images: {len(images)} > {limits.count}")
    for image in images:
        size = len(image.data)
        require(size <= limits.bytes, f"image exceeds the maximum: {size} > {limits.bytes} bytes")
        try:
            opened = PIL.Image.open(io.BytesIO(image.data), formats=("PNG", "JPEG", "GIF", "WEBP"))
        except (OSError, PIL.Image.DecompressionBombError):
            raise Refusal("Could not process image") from None
        require(
            opened.get_format_mimetype() == image.media_type,
            f"Image does not match the provided media type {image.media_type}",
        )
        require(
            max(opened.size) <= limits.pixels,
            f"At least one of the image dimensions exceed max allowed size: {limits.pixels} pixels",
        )
