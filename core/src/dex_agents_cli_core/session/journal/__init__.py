"""The append-only store of events: SQLite on one machine, PostgreSQL for many."""
