"""A few connections that run one statement at a time, and wait out a restart.

No transaction spans two statements, so a frozen or vanished client holds no lock.
"""

import asyncio
import logging
import math
import os
import time
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from dex_agents_cli_core.encoding import well_formed
from dex_agents_cli_core.session.journal.base import AlreadyRecorded, JournalError
from dex_agents_cli_core.text import one_line

MOST_CONNECTIONS = 8
OUTAGE_SECONDS = 600
RETRY_SECONDS = 0.25

Connection = psycopg.AsyncConnection[tuple[Any, ...]]

# Without these, a peer that vanishes with no reset is noticed only after many minutes.
_DEFAULTS = {
    "fallback_application_name": "dex-agents",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
# A tool's start must be on disk before the tool runs, whatever the server's default is.
_SETTINGS = """
    SET default_transaction_isolation = 'read committed';
    SET tcp_user_timeout = '60s';
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""

log = logging.getLogger(__name__)


class Database:
    def __init__(self, address: str) -> None:
        self.address = address
        self.last_outage = -math.inf
        self._idle: list[Connection] = []
        self._slots = asyncio.Semaphore(MOST_CONNECTIONS)

    async def connect(self) -> Connection:
        timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5")}
        options: dict[str, Any] = _DEFAULTS | timeout | conninfo_to_dict(self.address)
        options["client_encoding"] = "utf8"
        connection = await Connection.connect(autocommit=True, **options)
        try:
            await connection.execute(_SETTINGS)
        except BaseException:
            await connection.close()
            raise
        return connection

    async def run(
        self, statement: str, patience: float = OUTAGE_SECONDS, /, **values: object
    ) -> list[tuple[Any, ...]]:
        """The statement is sent again if its answer is lost, so it must be safe to repeat."""
        values = {k: storable(v) if isinstance(v, str) else v for k, v in values.items()}
        deadline = time.monotonic() + patience
        while True:
            try:
                async with self._slots:
                    return await self._run_once(statement, values)
            except ConnectionError as error:
                if time.monotonic() >= deadline:
                    raise self._failure("reach", error) from error
                if time.monotonic() - self.last_outage > 10:
                    log.warning("Waiting for the journal: %s", error)
                self.last_outage = time.monotonic()
            except psycopg.errors.UniqueViolation as error:
                raise AlreadyRecorded from error
            except psycopg.Error as error:
                raise self._failure("use", error.diag.message_primary or error) from error
            await asyncio.sleep(RETRY_SECONDS)

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    async def _run_once(self, statement: str, values: dict[str, object]) -> list[tuple[Any, ...]]:
        connection = None
        try:
            connection = self._idle.pop() if self._idle else await self.connect()
            cursor = await connection.execute(statement, values or None)
            return await cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.OperationalError as error:
            if connection and not connection.closed:
                raise
            # Whatever broke this connection has broken the idle ones too.
            await self.aclose()
            raise ConnectionError(error) from error
        finally:
            if connection and connection.pgconn.transaction_status == _IDLE:
                self._idle.append(connection)
            elif connection:
                await connection.close()

    def _failure(self, verb: str, cause: object) -> JournalError:
        said = one_line(str(cause).partition("\n")[0], 300)
        return JournalError(f"Could not {verb} the journal {self.address}: {said}")


_IDLE = psycopg.pq.TransactionStatus.IDLE


def storable(text: str) -> str:
    """PostgreSQL's text holds neither NUL nor a lone surrogate."""
    return (text if text.isascii() else well_formed(text)).replace("\0", "\ufffd")
