"""The way out of a turn that cannot go on."""

SHORTFALLS = {
    "length": "The answer was cut off at the model's output limit.",
    "refused": "The model declined to answer.",
}
"""By how the last reply finished."""


class TurnFailure(Exception):
    """Ends the turn with this cause. The session stays usable."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable
