"""A durable terminal agent on LiteLLM."""
