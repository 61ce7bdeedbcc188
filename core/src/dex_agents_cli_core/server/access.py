"""Who is asking: tokens, the keys derived from them, and one-time links."""

import getpass
import hmac
import logging
import os
import secrets
import time

from msgspec.structs import replace

from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.server.launch import Launch
from dex_agents_cli_core.server.tokens import (
    OPERATE,
    Token,
    digest_of,
    named_tokens,
    read_local_token,
)

OWN = "dex-agents-cli.own"
"""Only the local token has it. Connectors act with the accounts of whoever runs the server."""
LINK_SECONDS = 600
MOST_LINKS = 1000

log = logging.getLogger(__name__)


class Access:
    def __init__(self, launch: Launch) -> None:
        # Once this process ends, another user can take its port and read what a browser kept
        # for it. A certificate rules that out, so behind TLS a restart signs nobody out.
        has_tls = (launch.public_url or "").startswith("https:")
        self.instance = str(launch.public_url) if has_tls else os.urandom(16).hex()
        own = launch.web_url.removesuffix(":80")
        origins = {own, own.replace("127.0.0.1", "localhost"), launch.public_url or own}
        self.origins = {origin.partition("://")[2]: origin for origin in origins}
        """By Host header."""
        self._links: dict[str, tuple[float, str]] = {}

    def token(self, token_id: str) -> Token | None:
        return next((token for token in self._tokens() if token.id == token_id), None)

    def identify(self, credential: str) -> Token | None:
        """`credential` is a token or its key."""
        given, digest = credential.encode(errors="replace"), digest_of(credential)
        for token in self._tokens():
            is_key = hmac.compare_digest(given, token.key(self.instance).encode())
            if is_key or hmac.compare_digest(digest.encode(), token.digest.encode()):
                return token
        return None

    def new_link(self, token: Token) -> str:
        if len(self._links) >= MOST_LINKS:
            del self._links[next(iter(self._links))]
        code = secrets.token_urlsafe(18)
        self._links[digest_of(code)] = (time.time() + LINK_SECONDS, token.id)
        return code

    def redeem(self, code: str) -> Token | None:
        expires, token_id = self._links.pop(digest_of(code), (0, ""))
        return self.token(token_id) if time.time() < expires else None

    def _tokens(self) -> list[Token]:
        """Read each time, so that a removed token stops working at once."""
        local = read_local_token()
        own = [replace(local, name=getpass.getuser(), permissions=(OPERATE, OWN))] if local else []
        try:
            return own + named_tokens()
        except CommandError as error:
            log.warning("%s", error)
            return own
