"""Masks keys that a person pastes in the page, although the server holds no key.

Each command tells its local server how to recognise the keys it has, not what they are.
"""

import re

from dex_agents_cli_core.masking import mask, secret_values
from dex_agents_cli_core.messages import Record
from dex_agents_cli_core.server.tokens import digest_of

_WELL_KNOWN = re.compile(
    r"\b(?:sk-(?:ant|proj|svcacct|or)-[\w-]{32,}|AIza[\w-]{35}|dexa_[0-9a-f]{48})", re.ASCII
)


class Fingerprint(Record, frozen=True):
    name: str
    start: str
    length: int
    digest: str


def fingerprints() -> list[Fingerprint]:
    return [
        Fingerprint(name, value[:3], len(value), digest_of(value))
        for value, name in secret_values().items()
        if name != "SERVER_KEY"
    ]


def mask_pasted(text: str, known: set[Fingerprint]) -> str:
    for key in sorted(known, key=lambda key: -key.length):
        starts = re.finditer(f"(?={re.escape(key.start)})", text)
        candidates = (text[found.start() : found.start() + key.length] for found in starts)
        if value := next((c for c in candidates if digest_of(c) == key.digest), None):
            text = text.replace(value, f"[masked:{key.name}]")
    return _WELL_KNOWN.sub("[masked:KEY]", mask(text))
