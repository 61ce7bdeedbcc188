"""The core's public module: all that a harness may import."""

# ruff: noqa: E402

import gc

# Every command starts here, and its imports make many objects and no garbage.
gc.set_threshold(100_000, 1, 1)

from typing import NoReturn

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.messages import (
    Assistant,
    Delta,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    ToolReturn,
    ToolSpec,
    Usage,
    User,
)
from dex_agents_cli_core.models.conversion import (
    UNSIGNED_GEMINI_CALL,
    ConvertedHistory,
    image_base64,
    image_bytes,
    image_data_url,
    shared_prefix,
)
from dex_agents_cli_core.models.failures import ModelError
from dex_agents_cli_core.models.routes import anthropic_route, gemini_route, openai_route
from dex_agents_cli_core.models.seam import Emit, Harness, HarnessSpec, Route, StepSettings
from dex_agents_cli_core.paths import private_folder, session_folder
from dex_agents_cli_core.tools.base import CallContext, Proposal, ToolError
from dex_agents_cli_core.wire.blocks import Block, StreamedBlocks
from dex_agents_cli_core.wire.exchange import per_process, provider_client
from dex_agents_cli_core.wire.http_harness import HttpHarness
from dex_agents_cli_core.wire.providers import openai_chat_route, other_route, split_model_id
from dex_agents_cli_core.wire.responses import ResponsesReply, responses_include, responses_input

__all__ = [
    "UNSIGNED_GEMINI_CALL",
    "Assistant",
    "Block",
    "CallContext",
    "ConvertedHistory",
    "Delta",
    "Emit",
    "Harness",
    "HarnessSpec",
    "HttpHarness",
    "Image",
    "Message",
    "ModelError",
    "Proposal",
    "Reasoning",
    "ResponsesReply",
    "Route",
    "StepSettings",
    "StreamedBlocks",
    "Text",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "ToolReturn",
    "ToolSpec",
    "Usage",
    "UsageError",
    "User",
    "anthropic_route",
    "gemini_route",
    "image_base64",
    "image_bytes",
    "image_data_url",
    "main",
    "openai_chat_route",
    "openai_route",
    "other_route",
    "per_process",
    "private_folder",
    "provider_client",
    "responses_include",
    "responses_input",
    "session_folder",
    "shared_prefix",
    "split_model_id",
]


def main(spec: HarnessSpec) -> NoReturn:
    """Run the command line for this harness."""
    from dex_agents_cli_core.cli.main import run_command

    run_command(spec)
