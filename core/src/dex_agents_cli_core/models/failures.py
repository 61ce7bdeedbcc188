"""Why a model request failed, in the same terms for every framework."""

import re
import time
from collections.abc import Iterator, Mapping
from typing import Literal

FailureKind = Literal["key", "access", "quota", "transient", "context", "request"]

_QUOTA = re.compile(
    r"insufficient_quota|credit balance is too low|billing_hard_limit|billing_error"
    r"|usage limits?|PerDay",
    re.IGNORECASE,
)
_CONTEXT = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|too many tokens"
    r"|request_too_large|maximum prompt length|input token count.*exceeds",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API[ _]key[ _](not valid|invalid|expired)", re.IGNORECASE)
_BROKEN_CONNECTION = re.compile(
    r"Connect|Timeout|Transport|Protocol|ReadError|Payload|Incomplete|JSONDecode|^APIError$"
)
_LONGEST_MESSAGE = 600


class ModelError(Exception):
    """`transient` is retried, `context` compacts and retries, and the rest end the turn."""

    def __init__(self, kind: FailureKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(" ".join(message.split())[:_LONGEST_MESSAGE])
        self.kind = kind
        self.retry_after = retry_after

    @classmethod
    def cut_off(cls) -> "ModelError":
        return cls("transient", "the reply ended before it was complete")

    @classmethod
    def from_response(
        cls, status: int, body: str, headers: Mapping[str, str] | None = None
    ) -> "ModelError":
        kind: FailureKind = "request"
        if status == 401 or (status in (400, 403) and _BAD_KEY.search(body)):
            kind = "key"
        elif status == 402 or (status in (200, 400, 403, 429) and _QUOTA.search(body)):
            kind = "quota"
        elif _is_too_long(status, body):
            kind = "context"
        elif status in (403, 404):
            kind = "access"
        # An error that comes with status 200 arrived in the middle of a stream.
        elif status in (200, 408, 409, 429) or status >= 500:
            kind = "transient"
        wait = _retry_after({name.lower(): value for name, value in (headers or {}).items()}, body)
        return cls(kind, f"HTTP {status}: {_provider_message(body)}", wait)

    @classmethod
    def from_exception(cls, error: BaseException) -> "ModelError":
        """Frameworks wrap their client's error; the innermost one has the provider's own words."""
        chain = list(_causes(error))
        if known := next((cause for cause in chain if isinstance(cause, ModelError)), None):
            return known
        for cause in reversed(chain):
            response = getattr(cause, "response", None)
            statuses = (
                getattr(cause, "status_code", None),
                getattr(cause, "code", None),
                getattr(response, "status_code", None),
            )
            if status := next((s for s in statuses if isinstance(s, int) and s >= 200), None):
                headers = getattr(response, "headers", None) or getattr(cause, "headers", None)
                bodies = dict.fromkeys(str(getattr(c, "body", None) or "") for c in reversed(chain))
                said = " ".join([*bodies, str(cause)]).strip()
                return cls.from_response(status, said, headers)
        message = f"{type(error).__name__}: {error}"
        said = " ".join([message, *(str(getattr(cause, "body", "")) for cause in chain)])
        if _QUOTA.search(said):
            return cls("quota", message)
        if _CONTEXT.search(said):
            return cls("context", message)
        names = (kind.__name__ for cause in chain for kind in type(cause).__mro__)
        broken = any(_BROKEN_CONNECTION.search(name) for name in names)
        return cls("transient" if broken else "request", message)


def _is_too_long(status: int, body: str) -> bool:
    if status == 429:
        # OpenAI's words for one request that is over a whole minute's limit. No wait can help.
        return "Request too large" in body
    return status == 413 or (status in (200, 400, 422) and bool(_CONTEXT.search(body)))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__


def _provider_message(body: str) -> str:
    """Clients quote the error body as JSON or as a Python dict. People need only its message."""
    found = re.search(r"""["']message["']: ?(["'])((?:\\.|(?!\1).)+)\1""", body[:10_000])
    return found[2] if found else body


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    if value:
        from email.utils import mktime_tz, parsedate_tz

        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    # Gemini puts the wait in the body.
    found = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", body)
    return float(found[1]) if found else None
