"""The journal that many machines share."""

from dex_agents_cli_core.extras import needing
from dex_agents_cli_core.session.journal.base import Journal


async def open_postgres(address: str) -> Journal:
    with needing("psycopg[binary]", "A PostgreSQL journal"):
        from dex_agents_cli_core.session.journal.postgres.journal import PostgresJournal

    return await PostgresJournal.open(address)
