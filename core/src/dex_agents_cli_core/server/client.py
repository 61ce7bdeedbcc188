"""Talks to a server with the standard library, off the event loop. It follows no redirect."""

import hmac
import os
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import protect_value
from dex_agents_cli_core.server.tokens import Token
from dex_agents_cli_core.tasks import in_background
from dex_agents_cli_core.text import one_line

SERVICE = "dex-agents"
LONGEST_ANSWER = 1 << 20


class Answer(NamedTuple):
    status: int
    """0 if the answer was not HTTP."""
    body: dict[str, Any] | None
    """None unless it was a JSON object."""


class NoProof(CommandError):
    """What answered is not a server of ours that knows the token."""


async def ask(
    url: str, path: str, *, key: str | None = None, body: object = None, seconds: float = 10
) -> Answer:
    """A POST if there is a body. Raises OSError if nothing answers."""

    def exchange() -> Answer:
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        parts = urlsplit(url)
        kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        headers = {"Host": parts.netloc} | ({"Authorization": f"Bearer {key}"} if key else {})
        content = None if body is None else msgspec.json.encode(body)
        with closing(kind(parts.netloc, timeout=seconds)) as connection:
            try:
                connection.request("POST" if content else "GET", path, content, headers)
                response = connection.getresponse()
                data = response.read(LONGEST_ANSWER)
            except HTTPException:
                return Answer(0, None)
        try:
            return Answer(response.status, msgspec.json.decode(data, type=dict[str, Any]))
        except (msgspec.DecodeError, RecursionError):
            return Answer(response.status, None)

    return await in_background(exchange)


async def proven_key(url: str, token: Token, seconds: float = 10) -> str:
    """The key for this server, once it has shown that it knows the token."""
    challenge = os.urandom(16).hex()
    path = f"/readyz?challenge={challenge}&token={token.id}"
    body = (await ask(url, path, seconds=seconds)).body or {}
    if body.get("service") != SERVICE:
        raise NoProof(f"What answers at {url} is not a dex-agents server.")
    instance = str(body.get("instance"))
    expected = token.proof(challenge, urlsplit(url).netloc, instance)
    if not hmac.compare_digest(ascii(body.get("proof")), ascii(expected)):
        raise NoProof(f"The server at {url} did not prove that it knows the token.")
    protect_value("SERVER_KEY", key := token.key(instance))
    return key


async def call(url: str, path: str, key: str, body: object = None) -> dict[str, Any]:
    try:
        answer = await ask(url, path, key=key, body=body)
    except OSError as error:
        raise unreachable(url, error) from error
    if answer.status != 200 or answer.body is None:
        cause = (answer.body or {}).get("error", f"status {answer.status}")
        raise CommandError(f"The server at {url} refused: {one_line(str(cause), 300)}")
    return answer.body


def unreachable(url: str, error: OSError) -> CommandError:
    return CommandError(f"The server at {url} does not answer: {error.strerror or error}.")
