"""Opens the journal that `dex.server` names."""

from dex_agents_cli_core.paths import private_folder
from dex_agents_cli_core.session.journal.base import Journal
from dex_agents_cli_core.session.journal.sqlite import SqliteJournal


async def open_journal(address: str) -> Journal:
    """`address` is `auto` or a postgresql:// URL."""
    if address == "auto":
        return SqliteJournal(private_folder())
    from dex_agents_cli_core.session.journal.postgres import open_postgres

    return await open_postgres(address)
