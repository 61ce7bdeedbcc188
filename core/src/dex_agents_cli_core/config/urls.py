"""Accept only URLs that every client reads the same way. No message repeats the URL."""

import ipaddress
import re
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from dex_agents_cli_core.config.problems import ConfigError

LOOPBACK_HOSTS = "127.0.0.1, localhost or [::1]"


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def is_exposed(url: str) -> bool:
    """Whether a request to this URL would cross a network unencrypted."""
    return urlsplit(url).scheme == "http" and not is_loopback(url)


def check_url(url: str, pointer: str) -> None:
    try:
        reason = _fault(url)
    except ValueError:
        reason = "the host or port is not valid. A port is 1 to 65535; IPv6 goes in brackets."
    if reason:
        raise ConfigError("invalid_url", pointer, reason)


def _fault(url: str) -> str | None:
    if re.search(r"[\s\\]", url) or not url.isprintable():
        return "a URL holds no space, backslash or control character. Percent-encode it."
    parts = urlsplit(url)
    if parts.scheme.startswith("postgres"):
        return _postgres_fault(url, parts)
    if "@" in parts.netloc:
        return "a URL takes no user name or password. Remove all up to the @."
    return _host_fault(parts.netloc)


def _postgres_fault(url: str, parts: SplitResult) -> str | None:
    # libpq ends the user part at the first @ before a slash, even after a ? or #.
    user = re.match(r"[^@/]*@|", url.partition("://")[2])
    keys = {key.lower() for key, _ in parse_qsl(url.partition("?")[2])}
    if (
        (user and ":" in user[0])
        or parts.password is not None
        or keys & {"password", "sslpassword"}
    ):
        return "passwords stay out of this file. Remove it, and use PGPASSWORD or ~/.pgpass."
    hosts = parts.netloc.rpartition("@")[2].split(",")
    # No host, or a folder, means a Unix socket.
    named = (host for host in hosts if not re.fullmatch(r"/.*|(:[0-9]{1,5})?", unquote(host)))
    return next(filter(None, map(_host_fault, named)), None)


def _host_fault(address: str) -> str | None:
    parts = urlsplit("//" + address)
    if parts.port == 0:
        raise ValueError(address)
    host = parts.hostname or ""
    if "[" in address:
        if not re.fullmatch(r"\[[0-9A-Fa-f:.]+\](:[0-9]*)?", address):
            raise ValueError(address)
        ipaddress.IPv6Address(host)
        return None
    labels = host.removesuffix(".").split(".")
    if not address.isascii() or any(label.startswith("xn--") for label in labels):
        return "international (xn--) host names are refused, as look-alikes. Use an ASCII name."
    if len(host) > 253 or not all(re.fullmatch(r"[a-z0-9_-]{1,63}", label) for label in labels):
        return "the host is missing or not a valid name. Write it as in https://example.com/path."
    if re.fullmatch(r"[0-9]+|0x[0-9a-f]*", labels[-1]):
        try:
            ipaddress.IPv4Address(host)
        except ValueError:
            return "an IPv4 address is four numbers from 0 to 255, with no leading zeros."
    return None
