"""Failures that a person reads as one line, never as a traceback."""


class CommandError(Exception):
    """A failure at run time. The message names the cause and, where there is one, the fix."""

    exit_code = 1


class UsageError(CommandError):
    """A mistake in the arguments or the configuration."""

    exit_code = 2
