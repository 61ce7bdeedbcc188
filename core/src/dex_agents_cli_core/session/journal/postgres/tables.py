"""The tables, created on first use in the first schema of the search path."""

from dex_agents_cli_core.session.events import FORMAT_VERSION
from dex_agents_cli_core.session.journal.base import JournalError, NewerFormat
from dex_agents_cli_core.session.journal.postgres.database import Database

# One message, and so one transaction. The lock makes racing first runs take turns.
_CREATE = f"""
    SELECT pg_advisory_xact_lock(hashtext('dex_format'));
    CREATE TABLE IF NOT EXISTS dex_format AS SELECT {FORMAT_VERSION} AS version;
    CREATE TABLE IF NOT EXISTS dex_sessions (
        id text PRIMARY KEY, environment text NOT NULL, updated float8 NOT NULL,
        has_work boolean NOT NULL, summary text NOT NULL
    );
    CREATE TABLE IF NOT EXISTS dex_events (
        session text REFERENCES dex_sessions ON DELETE CASCADE, seq integer,
        type text NOT NULL, key text, body text NOT NULL, words text, batch bigint NOT NULL,
        PRIMARY KEY (session, seq)
    );
    CREATE TABLE IF NOT EXISTS dex_leases (
        name text PRIMARY KEY, epoch bigint NOT NULL, expires timestamptz NOT NULL, note text
    );
    DO $$ BEGIN IF to_regclass('dex_once') IS NULL THEN
        CREATE UNIQUE INDEX dex_once ON dex_events (session, key) WHERE key IS NOT NULL;
        CREATE INDEX dex_latest ON dex_sessions (updated);
        CREATE INDEX dex_latest_here ON dex_sessions (environment, updated);
        CREATE INDEX dex_work ON dex_sessions (environment, updated) WHERE has_work;
    END IF; END $$"""


async def prepare_tables(database: Database) -> None:
    """Fails at once if the database cannot be reached."""
    [(exists, encoding)] = await database.run(
        "SELECT to_regclass('dex_format') IS NOT NULL, current_setting('server_encoding')", 0
    )
    if encoding != "UTF8":
        raise JournalError(
            f"The database {database.address} is encoded in {encoding}, which cannot hold every "
            "text. Create one with: createdb --encoding UTF8 --template template0 NAME"
        )
    if not exists:
        await database.run(_CREATE, 0)
    [(version,)] = await database.run("SELECT version FROM dex_format", 0)
    if version > FORMAT_VERSION:
        raise NewerFormat(database.address)
