"""The core's public module: all that a harness may import."""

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
from dex_agents_cli_core.tools.base import CallContext, Proposal, ToolError

__all__ = [
    "UNSIGNED_GEMINI_CALL",
    "Assistant",
    "CallContext",
    "ConvertedHistory",
    "Delta",
    "Emit",
    "Harness",
    "HarnessSpec",
    "Image",
    "Message",
    "ModelError",
    "Proposal",
    "Reasoning",
    "Route",
    "StepSettings",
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
    "openai_route",
    "shared_prefix",
]


def main(spec: HarnessSpec) -> NoReturn:
    """Run the command line for this harness."""
    from dex_agents_cli_core.cli.main import run_command

    raise SystemExit(run_command(spec))
