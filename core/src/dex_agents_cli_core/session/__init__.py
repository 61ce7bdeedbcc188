"""State folded from events, and the turn runner that acts on it."""
