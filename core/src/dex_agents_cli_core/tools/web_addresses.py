"""Which URLs the web tools open, and which of them a person has to accept first."""

import asyncio
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple, Self
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import httpx

from dex_agents_cli_core.tasks import in_background
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.base import CallContext, Proposal, ToolError

Address = IPv4Address | IPv6Address

DEFAULT_PORTS = {"http": 80, "https": 443}
LOOKUP_SECONDS = 10
HOST = re.compile(r"[a-z0-9_.-]{1,254}|[0-9a-f:.]+")
GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")
# Older Pythons call the first and last global. The second is Azure's host endpoint.
NOT_PUBLIC = [ip_network(block) for block in ("192.0.0.0/24", "168.63.129.16/32", "3fff::/20")]


class Target(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, url: httpx.URL) -> Self:
        host = url.raw_host.decode().lower()
        port = DEFAULT_PORTS[url.scheme] if url.port is None else url.port
        return cls(str(literal_address(host) or host), port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Route:
    """How to reach a target: through `proxy`, or else at exactly these addresses."""

    addresses: Sequence[Address] = ()
    proxy: httpx.URL | None = None
    concern: str | None = None
    """Why it needs a person's approval."""


def parse_url(text: str) -> httpx.URL:
    shown = one_line(text, 200)
    try:
        url = httpx.URL(text.strip())
        host = url.raw_host.decode().lower()
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"{shown} is not a valid URL: {one_line(str(error), 200)}") from error
    if url.scheme not in DEFAULT_PORTS:
        raise ToolError(f"Only URLs that start with http:// or https:// open, unlike {shown}.")
    if not HOST.fullmatch(host) or not 0 < Target.of(url).port < 65536:
        raise ToolError(f"{shown} has no valid host and port.")
    # Parsers disagree on where the host starts after a backslash.
    if "\\" in unquote(url.userinfo.decode()):
        raise ToolError(f"{shown} has a backslash before its host.")
    return url


def literal_address(host: str) -> Address | None:
    """The address that a host spells out, in any form that a browser reads, such as 0x7f.1."""
    with suppress(OSError, ValueError):
        return ip_address(host if ":" in host else socket.inet_aton(host.removesuffix(".")))
    return None


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        if address not in GLOBAL_UNICAST:
            return False
    is_listed = any(address in block for block in NOT_PUBLIC)
    return address.is_global and not address.is_multicast and not is_listed


async def resolve(host: str) -> list[Address]:
    """Empty if the name is unknown."""
    if address := literal_address(host):
        return [address]
    if f".{host}".removesuffix(".").endswith(".localhost"):
        return [ip_address("127.0.0.1"), ip_address("::1")]
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            found = await in_background(
                lambda: socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            )
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


async def find_route(target: Target, scheme: str) -> Route:
    addresses = await resolve(target.host)
    if private := next((address for address in addresses if not is_public(address)), None):
        where = "" if str(private) == target.host else f" ({private})"
        return Route(addresses, concern=f"{target} is a private address{where}")
    proxy = _configured_proxy(target, scheme)
    if addresses:
        return Route(addresses, proxy)
    if proxy:
        return Route(proxy=proxy, concern=f"{target} may be private: only the proxy can look it up")
    raise ToolError(f"The host {target.host} was not found.")


def _configured_proxy(target: Target, scheme: str) -> httpx.URL | None:
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(str(target)):
        return None
    try:
        return parse_url(proxy if "://" in proxy else f"http://{proxy}")
    except ToolError:  # Its message could show the proxy's password.
        raise ToolError(f"The proxy configured for {scheme} is not an http(s):// URL.") from None


async def propose_visit(text: str) -> Proposal:
    url = parse_url(text)
    target = Target.of(url)
    concern = (await find_route(target, url.scheme)).concern
    return Proposal(str(url), guard=str(target) if concern else None, caution=concern)


def cleared_targets(context: CallContext, url: httpx.URL) -> set[Target]:
    target = Target.of(url)
    return {target} if context.cleared and context.guard == str(target) else set()
