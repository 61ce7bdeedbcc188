"""The data behind the session page."""
