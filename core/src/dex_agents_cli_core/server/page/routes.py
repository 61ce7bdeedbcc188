"""What the page reads and asks for. Each request is appended to the journal under its name."""

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.config.problems import ConfigError
from dex_agents_cli_core.config.writing import fresh_source
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.media.store import has_image, store_image
from dex_agents_cli_core.messages import Image, Record
from dex_agents_cli_core.paths import media_file
from dex_agents_cli_core.server.page import settings, stream
from dex_agents_cli_core.server.page.viewer import PAGE_ITEMS, Viewer
from dex_agents_cli_core.server.pasted_keys import mask_pasted
from dex_agents_cli_core.server.site import site_of
from dex_agents_cli_core.server.web import body_of, number_in, reply
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.environment import new_session_id
from dex_agents_cli_core.session.session import LONGEST_MESSAGE, MOST_IMAGES, Session
from dex_agents_cli_core.session.stopping import close_turn

MOST_ROWS = 1000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")

Typed = Annotated[str, Meta(max_length=LONGEST_MESSAGE)]
SessionRoute = Callable[[Request, Viewer], Awaitable[Response]]


class Upload(Record, frozen=True):
    name: str
    data: bytes


class Message(Record, frozen=True):
    text: Typed = ""
    images: Annotated[tuple[Upload, ...], Meta(max_length=MOST_IMAGES)] = ()
    steer: bool = False
    mode: e.Mode = "ask"
    environment: str = ""
    """Where a new session starts."""


class Withdrawal(Record, frozen=True):
    message: int


class Decision(Record, frozen=True):
    call: str
    proposal: int
    approved: bool
    reason: Typed = ""
    always: Literal["command", "tool"] | None = None


class Answer(Record, frozen=True):
    call: str
    text: Typed | None = None
    choice: Annotated[int, Meta(ge=0)] | None = None


class Settings(Record, frozen=True):
    fields: dict[Literal["model", "reasoning_effort", "system_prompt"], Typed]
    tools: Typed = ""


async def list_sessions(request: Request) -> Response:
    query = request.query_params.get("q", "").replace("\0", "")
    offset, limit = number_in(request, "offset", 0), number_in(request, "limit", 50)
    return reply(await site_of(request).listing.page(query, offset, min(limit, MOST_ROWS)))


async def list_environments(request: Request) -> Response:
    return reply(await site_of(request).listing.environments())


async def start_session(request: Request) -> Response:
    site, message = site_of(request), await body_of(request, Message)
    if (origin := await site.listing.origin_of(message.environment)) is None:
        raise UsageError("No worker or session is known in that environment.")
    session = Session.new(site.journal, new_session_id(origin.harness), origin)
    await _send(request, session, message)
    return reply({"id": session.id})


async def items(request: Request, viewer: Viewer) -> Response:
    end = number_in(request, "before", len(viewer.transcript.items))
    return reply(viewer.page(end - PAGE_ITEMS, end))


async def whole_item(request: Request, viewer: Viewer) -> Response:
    position = number_in(request, "position", 0)
    return reply(viewer.page(position, position + 1, whole=True))


async def image(request: Request, viewer: Viewer) -> Response:
    sha256, kind = (request.query_params.get(name, "") for name in ("sha256", "type"))
    if re.fullmatch("[0-9a-f]{64}", sha256) and kind in IMAGE_TYPES:
        wanted = Image(sha256, kind, number_in(request, "size", 0))
        if await has_image(wanted, _media_config(request, viewer.session)):
            return FileResponse(media_file(sha256), media_type=kind)
    raise HTTPException(404, "This server cannot reach that image.")


async def send(request: Request, viewer: Viewer) -> Response:
    await _send(request, viewer.session, await body_of(request, Message))
    return reply({})


async def withdraw(request: Request, viewer: Viewer) -> Response:
    given = await body_of(request, Withdrawal)
    message = viewer.session.state.queue.get(given.message)
    if not message or not await viewer.session.withdraw(given.message, by=request.state.user.name):
        raise HTTPException(409, "Too late: that message no longer waits.")
    return reply({"text": message.text, "images": message.images})


async def decide(request: Request, viewer: Viewer) -> Response:
    given = await body_of(request, Decision)
    call = _waiting_call(viewer, given.call)
    if call.proposed_seq != given.proposal:
        raise HTTPException(409, "This call has changed since it was shown. Look at it again.")
    reason, name = _masked(request, given.reason), request.state.user.name
    if not await viewer.session.decide(
        call, given.approved, reason=reason, always=given.always, by=name
    ):
        raise HTTPException(409, "Someone else decided first.")
    return reply({})


async def answer(request: Request, viewer: Viewer) -> Response:
    given = await body_of(request, Answer)
    call = _waiting_call(viewer, given.call)
    text = given.text and _masked(request, given.text)
    if given.choice is not None:
        if not call.question or given.choice >= len(call.question.choices):
            raise UsageError("The question has no such choice.")
        text = call.question.choices[given.choice]
    if not await viewer.session.answer(call, text, by=request.state.user.name):
        raise HTTPException(409, "Someone else answered first.")
    return reply({})


async def stop(request: Request, viewer: Viewer) -> Response:
    if await viewer.session.stop(by=request.state.user.name):
        await close_turn(viewer.session)
    return reply({})


async def read_settings(request: Request, viewer: Viewer) -> Response:
    current, origin = viewer.session.state.settings, _origin(viewer.session)
    rest = {key: value for key, value in current.items() if key not in settings.FIELDS}
    return reply(
        {
            "fields": {key: current[key] for key in settings.FIELDS if key in current},
            "tools": fresh_source(rest).decode() if rest else "",
            "efforts": origin.efforts,
            "hasFile": settings.config_of(origin) is not None,
        }
    )


async def change_settings(request: Request, viewer: Viewer) -> Response:
    given = await body_of(request, Settings)
    fields: dict[str, str] = {key: _masked(request, text) for key, text in given.fields.items()}
    try:
        tools = _masked(request, given.tools)
        checked = settings.checked_settings(_origin(viewer.session), fields, tools)
    except ConfigError as error:
        where = {"code": error.code, "pointer": error.pointer, "line": error.line}
        return reply({"error": error.reason, **where}, 400)
    await viewer.session.change_settings(checked, by=request.state.user.name)
    return reply({})


async def _send(request: Request, session: Session, message: Message) -> None:
    if not message.text.strip() and not message.images:
        raise UsageError("The message is empty.")
    images = await _stored(request, session, message.images) if message.images else []
    text, name = _masked(request, message.text), request.state.user.name
    await session.send(
        e.UserMessage(text, tuple(images), message.steer, mode=message.mode, by=name)
    )


async def _stored(request: Request, session: Session, uploads: Sequence[Upload]) -> list[Image]:
    config = _media_config(request, session)
    if config.media_store == "auto" and _origin(session).host != os.uname().nodename:
        raise UsageError("The session's machine could not read the image. Set media.store here.")
    images = []
    for upload in uploads:
        try:
            images.append(await store_image(upload.data, upload.name, config))
        except ValueError as error:
            raise UsageError(f"{upload.name} was not attached: {error}.") from error
    return images


def _waiting_call(viewer: Viewer, ref: str) -> Call:
    for call in viewer.session.state.waiting:
        if call.ref == ref:
            return call
    raise HTTPException(409, "This call no longer waits.")


def _masked(request: Request, text: str) -> str:
    return mask_pasted(text, site_of(request).fingerprints)


def _origin(session: Session) -> e.Origin:
    assert session.state.origin is not None
    return session.state.origin


def _media_config(request: Request, session: Session) -> Config:
    """The session's own store if its file can be read, or else the server's."""
    launch = site_of(request).launch
    return settings.config_of(_origin(session)) or Config(
        path=Path(),
        model="",
        workspace=Path(),
        media_store=launch.media_store,
        media_endpoint=launch.media_endpoint,
    )


def _of_session(method: str, name: str, handle: SessionRoute) -> Route:
    async def endpoint(request: Request) -> Response:
        async with site_of(request).viewers.of(request.path_params["id"]) as viewer:
            return await handle(request, viewer)

    return Route(f"/api/sessions/{{id}}/{name}", endpoint, methods=[method])


def page_routes() -> list[Route]:
    return [
        Route("/api/events", stream.events),
        Route("/api/environments", list_environments),
        Route("/api/sessions", list_sessions),
        Route("/api/sessions", start_session, methods=["POST"]),
        _of_session("GET", "items", items),
        _of_session("GET", "item", whole_item),
        _of_session("GET", "image", image),
        _of_session("GET", "settings", read_settings),
        _of_session("POST", "settings", change_settings),
        _of_session("POST", "messages", send),
        _of_session("POST", "withdrawal", withdraw),
        _of_session("POST", "decision", decide),
        _of_session("POST", "answer", answer),
        _of_session("POST", "stop", stop),
    ]
