"""How a request to an MCP server can fail. What matters is whether it may have run."""

from typing import Any


class ServerFailure(Exception):
    """The message is a clause about the server, such as "it closed the connection"."""


class NotSent(ServerFailure):
    """The request was certainly not carried out."""


class NoAnswer(ServerFailure):
    """The request may have been carried out."""


class ServerError(ServerFailure):
    """A JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any) -> None:
        super().__init__(f"it answered with error {code}: {message}")
        self.code = code
        meta = data.get("_meta") if isinstance(data, dict) else None
        self.meta: dict[str, Any] = meta if isinstance(meta, dict) else {}
