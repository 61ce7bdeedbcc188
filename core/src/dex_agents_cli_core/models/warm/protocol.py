"""What a command and the warm process say to each other: one JSON value a line."""

import msgspec

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.messages import Assistant, Delta, Message, Record, ToolSpec
from dex_agents_cli_core.models.failures import FailureKind
from dex_agents_cli_core.models.seam import Route, StepSettings

LONGEST_LINE = 1 << 30


class StepRequest(Record, frozen=True):
    """Only what changed since this connection's last request, so a round's cost stays flat."""

    route: Route
    kept: int
    added: list[Message]
    tools: list[ToolSpec] | None
    settings: StepSettings | None


class Ready(Record, frozen=True, tag=True):
    native_tools: list[ToolSpec]


class Streamed(Record, frozen=True, tag=True):
    delta: Delta


class Failed(Record, frozen=True, tag=True):
    kind: FailureKind
    message: str
    retry_after: float | None = None


Response = Ready | Streamed | Assistant | Failed

decode_request = msgspec.json.Decoder(StepRequest).decode
decode_response = msgspec.json.Decoder(Response).decode


def line(value: StepRequest | Response) -> bytes:
    return encode_json(value) + b"\n"
