"""The server's routes, behind its guard."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from dex_agents_cli_core.errors import CommandError, UsageError
from dex_agents_cli_core.messages import Record
from dex_agents_cli_core.server import lazy_connectors
from dex_agents_cli_core.server.access import OWN
from dex_agents_cli_core.server.client import SERVICE
from dex_agents_cli_core.server.guard import Guard
from dex_agents_cli_core.server.page.routes import page_routes
from dex_agents_cli_core.server.pasted_keys import Fingerprint
from dex_agents_cli_core.server.site import Site, site_of
from dex_agents_cli_core.server.web import body_of, refusal, reply
from dex_agents_cli_core.session.journal.base import UnknownSession

STATIC = Path(__file__).with_name("static")


class SignIn(Record, frozen=True):
    code: str = ""
    token: str = ""


def build_app(site: Site) -> ASGIApp:
    routes: list[BaseRoute] = [
        Route("/", index),
        Mount("/static", StaticFiles(directory=STATIC)),
        Route("/readyz", ready),
        Route("/api/sign-in", sign_in, methods=["POST"]),
        Route("/api/links", new_link, methods=["POST"]),
        Route("/api/me", me),
        Route("/api/journal", journal_address),
        Route("/api/fingerprints", learn_fingerprints, methods=["POST"]),
        *page_routes(),
    ]
    if site.launch.journal == "auto":
        routes += [Route(path, site.connectors) for path in lazy_connectors.PATHS]
    handlers = dict.fromkeys((CommandError, HTTPException, Exception), _explain)
    app = Starlette(routes=routes, exception_handlers=handlers)
    app.state.site = site
    return Guard(app, site.access)


async def index(request: Request) -> Response:
    return FileResponse(STATIC / "index.html")


async def ready(request: Request) -> Response:
    access, asked = site_of(request).access, request.query_params
    answer = {"status": "ready", "service": SERVICE}
    if request.state.origin and (token := access.token(asked.get("token", ""))):
        proof = token.proof(asked.get("challenge", ""), request.headers["host"], access.instance)
        answer |= {"instance": access.instance, "proof": proof}
    return reply(answer)


async def sign_in(request: Request) -> Response:
    access, given = site_of(request).access, await body_of(request, SignIn)
    if token := access.redeem(given.code) if given.code else access.identify(given.token.strip()):
        return reply({"key": token.key(access.instance)})
    if given.code:
        return refusal(401, "That link has been used, or is over ten minutes old.")
    return refusal(401, "This server does not know that token.")


async def new_link(request: Request) -> Response:
    return reply({"code": site_of(request).access.new_link(request.state.user)})


async def me(request: Request) -> Response:
    user, launch = request.state.user, site_of(request).launch
    has_connectors = launch.journal == "auto" and OWN in user.permissions
    connectors = f"{launch.dexcli_url or ''}/v1/connectors" if has_connectors else None
    return reply({"name": user.name, "mayOperate": user.may_operate, "connectors": connectors})


async def journal_address(request: Request) -> Response:
    address = site_of(request).launch.journal
    if not request.state.user.may_operate:
        return refusal(403, "This token only reads, so it opens the page but not the journal.")
    if address == "auto":
        return refusal(409, "Its journal is a local file. Start it with dex.server: postgresql://…")
    return reply({"address": address})


async def learn_fingerprints(request: Request) -> Response:
    if OWN not in request.state.user.permissions:
        return refusal(403, "This is only for the user who runs this server.")
    site_of(request).fingerprints.update(await body_of(request, list[Fingerprint]))
    return reply({})


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail)
        case UnknownSession():
            return refusal(404, "There is no such session.")
        case CommandError():
            return refusal(400 if isinstance(error, UsageError) else 503, str(error))
    return refusal(500, "The server failed. Its log has the details.")
