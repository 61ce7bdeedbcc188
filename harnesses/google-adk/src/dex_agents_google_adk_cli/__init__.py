"""A durable terminal agent on Google ADK."""
