"""Turns an MCP result into ours: text for the model, and images in the media store."""

import base64
import json
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.connectors import contract
from dex_agents_cli_core.media.store import store_image
from dex_agents_cli_core.messages import Image, Status, ToolResult

if TYPE_CHECKING:
    from mcp_types import CallToolResult

MOST_IMAGES = 20
MOST_COMPARED = 200
CHECK_FIRST = "The outcome is unknown: it may have taken effect. Check before you repeat it."

_OUTCOMES: dict[str, Status] = {"rejected": "failed", "unknown": "outcome_unknown"}


def stated_status(meta: dict[str, Any]) -> Status | None:
    return _OUTCOMES.get(str(meta.get(contract.OUTCOME)))


async def tool_result(result: "CallToolResult", name: str, config: Config) -> ToolResult:
    parts: list[str] = []
    images: list[Image] = []

    async def add_binary(data: str, media_type: str | None) -> None:
        try:
            if not (media_type or "").startswith("image/"):
                raise ValueError("only text and images can be shown")
            if len(images) == MOST_IMAGES:
                raise ValueError(f"a result holds at most {MOST_IMAGES} images")
            images.append(await store_image(base64.b64decode(data), name, config))
        except ValueError as error:
            parts.append(f"[Left out {media_type or 'binary data'}: {error}]")

    for block in result.content:
        if block.type == "text":
            parts.append(block.text)
        elif block.type == "resource_link":
            parts.append(f"[{block.name}]({block.uri}) {block.description or ''}".rstrip())
        elif block.type != "resource":
            await add_binary(block.data, block.mime_type)
        elif hasattr(block.resource, "text"):
            parts.append(f"{block.resource.uri}:\n{block.resource.text}")
        else:
            await add_binary(block.resource.blob, block.resource.mime_type)
    data = result.structured_content
    if data is not None and not (any(parts) and _is_told_by("\n".join(parts), data)):
        parts.append(json.dumps(data, ensure_ascii=False))
    meta = result.meta or {}
    status = stated_status(meta) or ("failed" if result.is_error else "succeeded")
    if isinstance(cut := meta.get(contract.TRUNCATED_BYTES), int) and cut:
        parts.append(f"[The server left out the last {cut:,} bytes. Ask for less.]")
    if status == "outcome_unknown":
        parts.append(CHECK_FIRST)
    text = "\n".join(parts) or ("" if images else "The tool returned nothing.")
    is_replay = status == "succeeded" and meta.get(contract.REPLAYED)
    return ToolResult(text, status, tuple(images), "already done" if is_replay else "")


def _is_told_by(text: str, data: object) -> bool:
    """Most servers repeat their structured content as text, in some form."""
    return all(
        str(value) in text
        or json.dumps(value) in text
        or json.dumps(value, ensure_ascii=False) in text
        for value in islice(_values(data), MOST_COMPARED)
    )


def _values(data: object) -> Iterator[object]:
    pending = [data]
    while pending:
        if isinstance(value := pending.pop(), dict):
            pending += value.values()
        elif isinstance(value, list):
            pending += value
        elif value is not None:
            yield value
