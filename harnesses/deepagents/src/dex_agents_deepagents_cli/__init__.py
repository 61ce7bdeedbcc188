"""A durable terminal agent on Deep Agents."""
