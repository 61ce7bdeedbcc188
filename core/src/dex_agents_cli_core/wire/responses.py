"""OpenAI's Responses API, used with nothing stored at OpenAI: reasoning travels encrypted."""

import re
from typing import Any

from dex_agents_cli_core.messages import Reasoning


def responses_include(model: str) -> list[Any]:
    """Models that do not reason refuse a request for encrypted reasoning."""
    return [] if re.search(r"gpt-[34]|chat-latest", model) else ["reasoning.encrypted_content"]


def reasoning_item(block: Reasoning) -> dict[str, Any]:
    return {
        "type": "reasoning",
        "id": block.id,
        "encrypted_content": block.signature,
        "summary": [{"type": "summary_text", "text": block.text}] if block.text else [],
    }
