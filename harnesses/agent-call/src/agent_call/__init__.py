"""One call spec for any agent CLI."""
