"""Each module here is one connector."""
