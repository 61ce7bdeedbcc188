"""What the Connectors page asks for: list, authorize, test and remove. No answer holds a secret."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from dex_agents_cli_core.connectors import connections
from dex_agents_cli_core.connectors.connections import Connection, load_connections
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.server.connectors.kit import Connector, Expired, SignIn
from dex_agents_cli_core.server.connectors.registry import Registry
from dex_agents_cli_core.server.connectors.running import explain, use
from dex_agents_cli_core.server.web import body_of, reply
from dex_agents_cli_core.tasks import in_background
from dex_agents_cli_core.text import one_line

T = TypeVar("T")

PAGE = "/v1/connectors"
CALLBACK = f"{PAGE}/oauth/callback"
SIGN_IN_SECONDS = 600
LONGEST_NAME = 256
LONGEST_VALUE = 4096


class Form(msgspec.Struct, forbid_unknown_fields=True):
    connector: str
    name: str = ""
    values: dict[str, str] = {}
    replace: bool = False


@dataclass(frozen=True)
class PendingSignIn:
    connector: Connector
    name: str
    sign_in: SignIn
    ends: float


class Page:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._pending: dict[str, PendingSignIn] = {}
        self._failed_sign_ins: dict[str, str] = {}

    async def statuses(self, request: Request) -> Response:
        rows = [
            {"connectorId": each.connector, "connectionName": each.name, **self._standing(each)}
            for each in load_connections().values()
        ]
        return reply({"connections": rows})

    async def overview(self, request: Request) -> Response:
        stored = load_connections().values()
        described = [
            {
                "id": connector.id,
                "title": connector.title,
                "about": connector.about,
                "instructions": connector.instructions,
                "fields": connector.fields,
                "signsIn": connector.sign_in is not None,
                "install": connector.what_to_install(),
                "operations": [
                    {"name": operation.name, "asks": operation.effect != "read"}
                    for operation in connector.operations
                ],
                "connections": [
                    {"name": each.name, "account": each.account, **self._standing(each)}
                    for each in stored
                    if each.connector == connector.id
                ],
            }
            for connector in self._registry.connectors.values()
        ]
        failed = self._failed_sign_ins.pop(request.query_params.get("failed", ""), None)
        problems = [*filter(None, [failed]), *self._registry.problems]
        return reply({"connectors": described, "problems": problems})

    async def authorize(self, request: Request) -> Response:
        form = await body_of(request, Form)
        connector = self._connector(form.connector)
        if missing := connector.what_to_install():
            raise UsageError(missing)
        connection = _connection_from(form, connector)
        if not form.replace and str(connection) in load_connections():
            raise UsageError(f"{connection} exists. Choose another name, or remove it first.")
        if not (start := connector.sign_in):
            await _attempt(connector, lambda: _check_and_save(connector, connection))
            return reply({})
        state, callback = secrets.token_urlsafe(32), request.state.origin + CALLBACK
        sign_in = await _attempt(connector, lambda: start(connection.credentials, callback, state))
        now = time.monotonic()
        self._pending = {key: each for key, each in self._pending.items() if each.ends > now}
        self._pending[state] = PendingSignIn(
            connector, connection.name, sign_in, now + SIGN_IN_SECONDS
        )
        return reply({"signIn": sign_in.url})

    async def callback(self, request: Request) -> Response:
        """Open to anyone, so it acts only on a state that `authorize` made, and only once."""
        query = request.query_params
        state = query.get("state", "")
        pending = self._pending.pop(state, None)
        if pending is None or pending.ends < time.monotonic():
            return RedirectResponse(f"{PAGE}?failed=expired", 303)
        connector = pending.connector

        def finish() -> None:
            credentials = dict(pending.sign_in.finish(query["code"]))
            _check_and_save(connector, Connection(connector.id, pending.name, credentials))

        try:
            if "code" not in query:
                raise UsageError(one_line(query.get("error", "no code came back"), 200))
            await _attempt(connector, finish)
        except UsageError as error:
            self._failed_sign_ins[state] = f"{connector.title} was not connected: {error}"
            return RedirectResponse(f"{PAGE}?{urlencode({'failed': state})}", 303)
        return RedirectResponse(PAGE, 303)

    async def test(self, request: Request) -> Response:
        connection = await _stored(request)
        connector = self._connector(connection.connector)
        await _attempt(connector, lambda: use(connector, connection, connector.check))
        return reply({})

    async def remove(self, request: Request) -> Response:
        connections.remove(await _stored(request))
        return reply({})

    def _connector(self, id: str) -> Connector:
        if id not in self._registry.connectors:
            raise UsageError(f"There is no connector {one_line(id, 80)}.")
        return self._registry.connectors[id]

    def _standing(self, connection: Connection) -> dict[str, Any]:
        connector = self._registry.connectors.get(connection.connector)
        if missing := connector.what_to_install() if connector else "Its connector did not load.":
            return {"status": "Missing", "detail": missing}
        return {"status": "Expired" if connection.expired else "Ready"}


def _connection_from(form: Form, connector: Connector) -> Connection:
    name = form.name.strip() or connections.DEFAULT_NAME
    if len(name) > LONGEST_NAME or "/" in name or not name.isprintable():
        raise UsageError(f"A name has at most {LONGEST_NAME} characters, and no slash.")
    values = {field.name: form.values.get(field.name, "").strip() for field in connector.fields}
    for field in connector.fields:
        if not 0 < len(value := values[field.name]) <= LONGEST_VALUE or not value.isprintable():
            raise UsageError(
                f"{field.label} must be one line of 1 to {LONGEST_VALUE:,} characters."
            )
    return Connection(connector.id, name, values)


def _check_and_save(connector: Connector, connection: Connection) -> None:
    public = tuple(field.name for field in connector.fields if not field.secret)
    connection = msgspec.structs.replace(connection, public=public)
    account = use(connector, connection, connector.check) if connector.fields else ""
    connections.save(msgspec.structs.replace(connection, account=one_line(account, 200)))


async def _stored(request: Request) -> Connection:
    form = await body_of(request, Form)
    if connection := load_connections().get(f"{form.connector}/{form.name}"):
        return connection
    raise UsageError("There is no such connection. It may have been removed.")


async def _attempt(connector: Connector, work: Callable[[], T]) -> T:
    try:
        return await in_background(work)
    except Exception as error:
        if isinstance(cause := error.__cause__, Expired):
            reason = explain(connector, cause)
            raise UsageError(f"{connector.title} refused the credentials: {reason}.") from error
        raise UsageError(explain(connector, error)) from error
