"""Takes the conversation, the files, or both back to before a turn. See `rewind`."""
