"""The way out of a turn that cannot go on."""


class TurnFailure(Exception):
    """Ends the turn with this cause. The session stays usable."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable
