"""What every request passes through first.

There is no cookie, which every port of the host would get. A page keeps its key in storage that
only its own origin can read, and sends it in a header, so another site's request carries nothing.
"""

import re

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dex_agents_cli_core.server.access import Access
from dex_agents_cli_core.server.web import refusal

LARGEST_BODY = 128 << 20
LARGEST_ANONYMOUS_BODY = 4096

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# These hold no data: the pages' code, and the two ways in, which check a one-time secret.
_OPEN = re.compile(
    r"(GET|HEAD) (/|/readyz|/v1/connectors(/oauth/callback)?|(/v1/connectors)?/static/\w[\w.-]*)"
    r"|POST /api/sign-in"
)
_OPEN_TO_READERS = re.compile(r"(GET|HEAD) .*|POST /api/links")


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                is_code = "/static/" in scope["path"]
                headers["Cache-Control"] = "no-cache" if is_code else "no-store"
            await send(message)

        app = self._app
        try:
            receive = _bounded(receive, self._admit(Request(scope)))
        except HTTPException as error:
            app = refusal(error.status_code, error.detail)
        await app(scope, receive, send_with_headers)

    def _admit(self, request: Request) -> int:
        """Returns the most bytes that the request may carry."""
        headers, action = request.headers, f"{request.method} {request.scope['path']}"
        origin = self._access.origins.get(headers.get("host", "").lower())
        # A load balancer's health check names no host of ours.
        if origin is None and action != "GET /readyz":
            raise HTTPException(403, "This server does not answer to that host name.")
        if headers.get("origin", origin) not in (origin, *self._access.origins.values()):
            raise HTTPException(403, "This server takes no request from another site.")
        request.state.origin = origin
        limit = LARGEST_ANONYMOUS_BODY
        if not _OPEN.fullmatch(action):
            scheme, _, credential = headers.get("authorization", "").partition(" ")
            user = self._access.identify(credential) if scheme.lower() == "bearer" else None
            if user is None:
                raise HTTPException(401, "This needs a token.")
            if not (user.may_operate or _OPEN_TO_READERS.fullmatch(action)):
                raise HTTPException(403, "This token only reads.")
            request.state.user, request.state.credential = user, credential
            limit = LARGEST_BODY
        if int(headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        return limit


def _bounded(receive: Receive, limit: int) -> Receive:
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise _too_large(limit)
        return message

    return counting


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"This request holds at most {limit:,} bytes.")
