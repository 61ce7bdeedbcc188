"""A durable terminal agent on the OpenAI Agents SDK."""
