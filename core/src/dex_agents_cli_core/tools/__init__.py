"""The tools that run in the command's own process."""
