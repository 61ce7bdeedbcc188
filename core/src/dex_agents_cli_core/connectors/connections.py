"""The bundled server's connections, with their credentials, in one private file."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from dex_agents_cli_core.config.writing import write_atomically
from dex_agents_cli_core.connectors.contract import connections_file
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import protect_value
from dex_agents_cli_core.paths import private_folder

DEFAULT_NAME = "default"


class Connection(msgspec.Struct, frozen=True):
    connector: str
    name: str
    credentials: dict[str, str] = {}
    public: tuple[str, ...] = ()
    """The credentials that are no secret."""
    account: str = ""
    expired: bool = False

    def __str__(self) -> str:
        return f"{self.connector}/{self.name}"

    def protect(self) -> None:
        for name, value in self.credentials.items():
            if name not in self.public:
                protect_value(re.sub(r"\W", "_", f"{self.connector}_{name}".upper()), value)


def load_connections() -> dict[str, Connection]:
    """By CONNECTOR/NAME."""
    file = connections_file()
    try:
        connections = msgspec.json.decode(file.read_bytes(), type=list[Connection])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise CommandError(f"Cannot read {file}: {error}. Repair or remove it.") from error
    return {str(connection): connection for connection in connections}


def save(connection: Connection) -> None:
    with _editing() as connections:
        connections[str(connection)] = connection


def remove(connection: Connection) -> None:
    with _editing() as connections:
        connections.pop(str(connection), None)


def mark(connection: Connection, *, expired: bool) -> None:
    """Does nothing if the connection was removed or authorized again meanwhile."""
    if connection.expired != expired:
        with _editing() as connections:
            if connections.get(str(connection)) == connection:
                connections[str(connection)] = replace(connection, expired=expired)


@contextmanager
def _editing() -> Iterator[dict[str, Connection]]:
    file = connections_file()
    folder = os.open(private_folder(file.parent.name), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield (connections := load_connections())
        if connections:
            write_atomically(file, msgspec.json.encode(list(connections.values())))
        else:
            file.unlink(missing_ok=True)
    finally:
        os.close(folder)
