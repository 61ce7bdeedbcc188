"""Runs an operation: its checks, its rate limits and, for a write, its idempotency key."""

import hashlib
import logging
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import msgspec

from dex_agents_cli_core.connectors import contract
from dex_agents_cli_core.connectors.connections import Connection, mark
from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.masking import mask
from dex_agents_cli_core.server.connectors import ledger
from dex_agents_cli_core.server.connectors.kit import (
    Connector,
    Expired,
    Operation,
    RateLimited,
    Refused,
)

T = TypeVar("T")

LARGEST_RESULT = 100_000
LONGEST_KEY = 256
RATE_LIMIT_WAITS = 3
LONGEST_WAIT_SECONDS = 8

log = logging.getLogger(__name__)


class Outcome(msgspec.Struct, frozen=True):
    text: str
    failure: Literal["rejected", "unknown"] | None = None
    truncated_bytes: int = 0
    replayed: bool = False


@dataclass(frozen=True)
class Offer:
    """One operation on one connection."""

    connector: Connector
    connection: Connection
    operation: Operation
    only_if_enabled: bool

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.connector.id, self.connection.name, self.operation.id

    def run(self, arguments: Mapping[str, Any], meta: Mapping[str, Any]) -> Outcome:
        """Blocks, and so goes on to its end whatever becomes of the caller."""
        try:
            for key, actual in zip(contract.EXPECTED, self.identity, strict=True):
                if meta.get(key, actual) != actual:
                    raise Refused(f"This tool is now {self.operation.id} on {self.connection}.")
            checked = self.operation.checked(arguments)
            if self.operation.effect == "read":
                return self._perform(checked)
            return self._perform_once(checked, meta.get(contract.IDEMPOTENCY_KEY))
        except Refused as refusal:
            return Outcome(str(refusal), "rejected")

    def _perform_once(self, arguments: dict[str, Any], key: object) -> Outcome:
        if not (isinstance(key, str) and 0 < len(key) <= LONGEST_KEY):
            raise Refused(f"A write needs {contract.IDEMPOTENCY_KEY} in its _meta.")
        asked = msgspec.json.encode([self.identity, arguments], order="sorted")
        request = hashlib.sha256(asked).hexdigest()
        earlier = ledger.claim(key, request)
        if earlier is None:
            outcome = self._perform(arguments)
            ledger.finish(key, encode_json(outcome))
            return outcome
        if earlier.request != request:
            raise Refused("This idempotency key was used for a different request.")
        if earlier.result is None:
            return Outcome("A request with this key began, and no result is on record.", "unknown")
        outcome = msgspec.json.decode(earlier.result, type=Outcome)
        return msgspec.structs.replace(outcome, replayed=True)

    def _perform(self, arguments: dict[str, Any]) -> Outcome:
        function = partial(self.operation.function, **arguments)
        try:
            value = use(self.connector, self.connection, function)
            data = encode_json(value)
        except Refused as refusal:
            return Outcome(mask(str(refusal)), "rejected")
        except Exception as error:
            is_harmless = self.operation.effect == "read" or _never_connected(error)
            return Outcome(explain(self.connector, error), "rejected" if is_harmless else "unknown")
        data = mask(data.decode()).encode()
        cut = max(0, len(data) - LARGEST_RESULT)
        return Outcome(data[:LARGEST_RESULT].decode(errors="ignore"), truncated_bytes=cut)


def use(connector: Connector, connection: Connection, function: Callable[..., T]) -> T:
    """Call one of a connector's functions, and note whether the credentials still work."""
    if missing := connector.what_to_install():
        raise Refused(missing)
    connection.protect()
    try:
        value = _patiently(partial(function, connection.credentials))
    except Expired as error:
        mark(connection, expired=True)
        raise Refused(
            f"{connector.title} does not accept the credentials of {connection} ({error}). "
            "Authorize it again on the Connectors page."
        ) from error
    mark(connection, expired=False)
    return value


def explain(connector: Connector, error: Exception) -> str:
    if isinstance(error, Refused):
        return mask(str(error))
    log.warning("%s failed", connector.id, exc_info=error)
    return mask(f"The request to {connector.title} failed: {type(error).__name__}: {error}")


def _patiently(function: Callable[[], T]) -> T:
    for _ in range(RATE_LIMIT_WAITS):
        try:
            return function()
        except RateLimited as limit:
            if limit.seconds > LONGEST_WAIT_SECONDS:
                raise
            time.sleep(limit.seconds)
    return function()


def _never_connected(error: BaseException | None) -> bool:
    while error and not isinstance(error, ConnectionRefusedError | socket.gaierror):
        error = error.__cause__ or error.__context__
    return error is not None
