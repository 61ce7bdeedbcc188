"""A durable terminal agent on Pydantic AI."""
