"""Gets one URL through the gate, within the limits on bytes and redirects."""

import asyncio
import ssl
import zlib
from dataclasses import dataclass
from functools import cache

import httpx

from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.web_addresses import Target, parse_url
from dex_agents_cli_core.tools.web_gate import USER, Gate, NotCleared

MOST_BYTES = 10_000_000
MOST_REDIRECTS = 10
HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; dex-agents)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip",
}


@dataclass(frozen=True)
class Download:
    response: httpx.Response
    body: bytes


async def download(url: httpx.URL, cleared: set[Target]) -> Download:
    trust = await asyncio.to_thread(_trusted_certificates)
    async with (
        Gate(cleared) as gate,
        httpx.AsyncClient(
            proxy=httpx.Proxy(gate.url, auth=(USER, gate.password)),
            verify=trust,
            headers=HEADERS,
            timeout=None,
            trust_env=False,
        ) as client,
    ):
        for _ in range(MOST_REDIRECTS + 1):
            try:
                async with client.stream("GET", url) as response:
                    if not response.next_request:
                        return Download(response, await _body(response))
                    url = parse_url(str(response.next_request.url))
            except (httpx.HTTPError, httpx.InvalidURL, ValueError, zlib.error) as error:
                raise _explained(url, gate.failures.get(Target.of(url), error)) from error
    raise ToolError(f"The page redirects more than {MOST_REDIRECTS} times.")


@cache
def _trusted_certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _explained(url: httpx.URL, error: Exception) -> ToolError:
    shown = one_line(str(url), 2000)
    if isinstance(error, NotCleared):
        return ToolError(
            f"The request led to {shown}, which was not fetched: {error}. "
            "If you need it, fetch that URL directly, which asks the user."
        )
    if isinstance(error, ToolError):
        return error
    cause = one_line(str(error), 300) or "the connection broke"
    return ToolError(f"Could not fetch {shown}: {cause}")


async def _body(response: httpx.Response) -> bytes:
    """Inflated here, because httpx puts no bound on what one chunk may grow to."""
    too_large = ToolError(f"The response is larger than the limit of {MOST_BYTES:,} bytes.")
    if int(response.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MOST_BYTES:
            raise too_large
    encoding = response.headers.get("content-encoding", "").lower()
    if not body or encoding in ("", "identity"):
        return bytes(body)
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise ToolError(f"The response has an unsupported encoding: {one_line(encoding, 40)}.")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    inflated = await asyncio.to_thread(inflater.decompress, body, MOST_BYTES + 1)
    if len(inflated) > MOST_BYTES:
        raise too_large
    if not inflater.eof:
        raise ToolError("The compressed response ends early.")
    return inflated
