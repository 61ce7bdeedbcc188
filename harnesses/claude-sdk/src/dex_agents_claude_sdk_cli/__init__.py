"""A durable terminal agent on the Claude Agent SDK."""
