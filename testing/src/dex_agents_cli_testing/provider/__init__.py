"""A model provider on loopback that answers from a script and refuses what real ones refuse."""

from dex_agents_cli_testing.provider.recording import (
    Image,
    Message,
    Reasoning,
    Request,
    Result,
    Tool,
    WireName,
)
from dex_agents_cli_testing.provider.rules import ImageLimits
from dex_agents_cli_testing.provider.script import Call, Failure, Hold, Reply, Step, Tokens
from dex_agents_cli_testing.provider.server import KEYS, Provider

__all__ = [
    "KEYS",
    "Call",
    "Failure",
    "Hold",
    "Image",
    "ImageLimits",
    "Message",
    "Provider",
    "Reasoning",
    "Reply",
    "Request",
    "Result",
    "Step",
    "Tokens",
    "Tool",
    "WireName",
]
