"""`dex.server: https://…`: a running server of ours, which names its PostgreSQL journal."""

import os
from urllib.parse import urlsplit

from dex_agents_cli_core.config.urls import check_url, is_exposed
from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.server.client import NoProof, call, proven_key, unreachable
from dex_agents_cli_core.server.tokens import Token, digest_of


def is_server_url(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


def origin_of(url: str) -> str:
    """The URL as a browser writes it in an Origin header."""
    parts = urlsplit(url.lower())
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"


async def shared_key(url: str) -> str:
    if is_exposed(url):
        raise UsageError("dex.server must be an https URL unless it is on this machine.")
    if not (secret := os.environ.get("DEX_AGENTS_TOKEN", "").strip()):
        raise UsageError(
            f"Set DEX_AGENTS_TOKEN to a token of the server at {url}. "
            "On its machine, server token add NAME makes one."
        )
    try:
        return await proven_key(url, Token(digest_of(secret)))
    except NoProof as error:
        raise CommandError(f"{error} Check dex.server and DEX_AGENTS_TOKEN.") from error
    except OSError as error:
        raise unreachable(url, error) from error


async def journal_address(url: str) -> str:
    url = origin_of(url)
    address = (await call(url, "/api/journal", await shared_key(url))).get("address")
    if not isinstance(address, str) or not address.lower().startswith("postgres"):
        raise CommandError(f"The server at {url} named no PostgreSQL journal.")
    check_url(address, "/dex/server")
    return address
