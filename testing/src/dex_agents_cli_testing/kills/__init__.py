"""Kills a command again and again in the middle of its work, and checks what is left."""
