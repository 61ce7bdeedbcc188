"""Remember the data of a valid file, so that a usual start imports neither PyYAML nor jsonschema.

An entry holds the file as written, before any ${VARIABLE} is expanded. Its first line is a digest
of the file, the schema, the code that read them and the entry itself, so an entry that is stale,
torn or damaged is a miss.
"""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from dex_agents_cli_core.paths import agents_home, private_folder
from dex_agents_cli_core.schema_check import schema_file

_FOLDER = "config-cache"
_MAX_ENTRIES = 64


def recall(path: Path, source: bytes) -> dict[str, Any] | None:
    with suppress(OSError):
        digest, _, body = (agents_home() / _FOLDER / _name(path)).read_bytes().partition(b"\n")
        if digest == _digest(source, body):
            data: dict[str, Any] = json.loads(body)
            return data
    return None


def remember(path: Path, source: bytes, data: dict[str, Any]) -> None:
    body = json.dumps(data).encode()
    with suppress(OSError):
        entry = private_folder(_FOLDER) / _name(path)
        entry.touch(mode=0o600)
        entry.write_bytes(_digest(source, body) + b"\n" + body)
        by_age = sorted(entry.parent.iterdir(), key=lambda each: each.stat().st_mtime_ns)
        for old in by_age[:-_MAX_ENTRIES]:
            old.unlink()


def _name(path: Path) -> str:
    return sha256(bytes(path)).hexdigest()[:32]


def _digest(source: bytes, body: bytes) -> bytes:
    package = Path(__file__).parent.parent
    rules = (schema_file("config"), package / "yaml_file.py", package / "schema_check.py")
    parts = (source, body, *(file.read_bytes() for file in rules))
    return sha256(b"".join(sha256(part).digest() for part in parts)).hexdigest().encode()
