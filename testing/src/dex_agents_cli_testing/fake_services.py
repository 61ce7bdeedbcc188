"""Slack, Gmail and Hacker News on one loopback port.

Paths and shapes follow slack_sdk's source and the Gmail discovery document that
google-api-python-client ships. No live service was compared.
"""

import base64
import email
import email.policy
import hashlib
import secrets
from email.message import EmailMessage
from pathlib import PurePosixPath
from typing import Any, Literal
from urllib.parse import urlencode

from dex_agents_cli_testing.loopback import Exchange, LoopbackServer
from dex_agents_cli_testing.provider import Hold
from dex_agents_cli_testing.waiting import PATIENCE

Json = dict[str, Any]
SLACK_TOKEN = "xoxb-0000-fake-slack-token"
GOOGLE_CLIENT = {"client_id": "fake.apps.example.com", "client_secret": "fake-Google-secret-0"}


class FakeServices(LoopbackServer):
    def __init__(self) -> None:
        super().__init__()
        self.routes: list[str] = []
        self.rate_limits: list[int] = []
        """Each of the next requests gets 429, with this Retry-After."""
        self.after_write: Hold | Literal["drop", "error"] | None = None
        """What happens once a write has taken effect, before its answer."""
        self.slack_tokens = {SLACK_TOKEN}
        self.posted: list[Json] = []
        self.refresh_tokens: set[str] = set()
        self.access_tokens: set[str] = set()
        self.consents = True
        self.inbox: dict[str, bytes] = {}
        self.sent: list[tuple[EmailMessage, str | None]] = []
        """Each message, with its thread."""
        self._grants: dict[str, Json] = {}

    @property
    def environment(self) -> dict[str, str]:
        urls = {f"DEX_AGENTS_{name}_URL": self.origin for name in ("SLACK", "GMAIL", "HACKERNEWS")}
        return urls | {"OAUTHLIB_INSECURE_TRANSPORT": "1"}

    def handle(self, exchange: Exchange) -> None:
        self.routes.append(route := exchange.route)
        if route in ("/o/oauth2/auth", "/token"):
            self._token(exchange) if route == "/token" else self._consent(exchange)
        elif self.rate_limits:
            body = {"ok": False, "error": "ratelimited"}
            exchange.answer(body, 429, Retry_After=str(self.rate_limits.pop(0)))
        elif route.startswith(("/v0/", "/api/v1/")):
            exchange.answer(_hacker_news(route, exchange.fields))
        elif route.startswith("/api/"):
            self._slack(exchange)
        else:
            self._gmail(exchange)

    def _written(self, exchange: Exchange, answer: Json) -> None:
        if isinstance(hold := self.after_write, Hold):
            hold.reached.set()
            hold.released.wait(PATIENCE)
        if self.after_write == "error":
            exchange.answer({"ok": False, "error": "internal_error"}, 500)
        elif self.after_write != "drop":
            exchange.answer(answer)

    def _slack(self, exchange: Exchange) -> None:
        method, fields = exchange.route.removeprefix("/api/"), exchange.fields
        if _bearer(exchange) not in self.slack_tokens:
            return exchange.answer({"ok": False, "error": "invalid_auth"})
        if method == "auth.test":
            return exchange.answer({"ok": True, "team": "Example", "user": "agent"})
        name, rows = "channels", [{"id": f"C{n}", "name": f"room-{n}"} for n in range(5)]
        if method != "conversations.list":
            if fields["channel"] not in [row["id"] for row in rows]:
                return exchange.answer({"ok": False, "error": "channel_not_found"})
            if method == "chat.postMessage":
                self.posted.append(fields)
                return self._written(
                    exchange, {"ok": True, "channel": fields["channel"], "ts": "9.1"}
                )
            about = f"reply to {fields['ts']}" if method == "conversations.replies" else "message"
            name, rows = "messages", [{"ts": f"{n}.1", "text": f"{about} {n}"} for n in range(5)]
        page, cursor = _page(rows, fields.get("cursor"), fields["limit"])
        return exchange.answer(
            {"ok": True, name: page, "response_metadata": {"next_cursor": cursor}}
        )

    def _consent(self, exchange: Exchange) -> None:
        fields, code = exchange.fields, secrets.token_hex(8)
        self._grants[code] = fields
        answer = {"code": code} if self.consents else {"error": "access_denied"}
        query = urlencode({"state": fields["state"], **answer})
        exchange.answer({}, 302, Location=f"{fields['redirect_uri']}?{query}")

    def _token(self, exchange: Exchange) -> None:
        fields, token = exchange.fields, secrets.token_hex(12)
        answer: Json = {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}
        digest = hashlib.sha256(fields.get("code_verifier", "").encode()).digest()
        grant = self._grants.pop(fields.get("code", ""), {})
        if grant.get("code_challenge") == base64.urlsafe_b64encode(digest).decode().rstrip("="):
            answer |= {"refresh_token": f"1//{secrets.token_hex(12)}", "scope": grant["scope"]}
            self.refresh_tokens.add(answer["refresh_token"])
        elif fields.get("refresh_token") not in self.refresh_tokens:
            refusal = {"error": "invalid_grant", "error_description": "Expired or revoked"}
            return exchange.answer(refusal, 400)
        self.access_tokens.add(token)
        return exchange.answer(answer)

    def _gmail(self, exchange: Exchange) -> None:
        fields, last = exchange.fields, exchange.route.rpartition("/")[2]
        if _bearer(exchange) not in self.access_tokens:
            exchange.answer({"error": {"code": 401, "message": "Invalid Credentials"}}, 401)
        elif last == "profile":
            exchange.answer({"emailAddress": "me@example.com"})
        elif last == "send":
            self.sent.append(
                (_parsed(base64.urlsafe_b64decode(fields["raw"])), fields.get("threadId"))
            )
            self._written(exchange, {"id": "sent", "threadId": fields.get("threadId", "new")})
        elif last == "messages":
            wanted = fields.get("q", "").encode()
            hits = [
                {"id": id, "threadId": f"t{id}"} for id, raw in self.inbox.items() if wanted in raw
            ]
            page, cursor = _page(hits, fields.get("pageToken"), fields["maxResults"])
            exchange.answer(
                {k: v for k, v in {"messages": page, "nextPageToken": cursor}.items() if v}
            )
        elif raw := self.inbox.get(last):
            headers = [{"name": name, "value": str(value)} for name, value in _parsed(raw).items()]
            content: Json = {"payload": {"headers": headers}}
            if fields["format"] == "raw":
                content = {"raw": base64.urlsafe_b64encode(raw).decode()}
            exchange.answer({"id": last, "threadId": f"t{last}", "snippet": "…", **content})
        else:
            exchange.answer({"error": {"code": 404, "message": "Not Found"}}, 404)


def _hacker_news(route: str, fields: Json) -> Any:
    name = PurePosixPath(route).stem
    if route.startswith("/v0/item/"):
        return {"id": int(name), "title": f"Story {name}"} if int(name) <= 100 else None
    if route.startswith("/v0/user/"):
        return {"id": name, "karma": 7, "submitted": list(range(1000))}
    if route.startswith("/v0/"):
        return 100 if name == "maxitem" else list(range(1, 101))
    size, page = int(fields["hitsPerPage"]), int(fields["page"])
    hits = [{"objectID": str(n), "title": f"{fields['query']} {n}"} for n in range(1, 6)]
    return {"hits": hits[page * size :][:size], "nbPages": -(-len(hits) // size)}


def _page(rows: list[Any], cursor: str | None, limit: str) -> tuple[list[Any], str]:
    end = (start := int(cursor or 0)) + int(limit)
    return rows[start:end], str(end) if end < len(rows) else ""


def _bearer(exchange: Exchange) -> str:
    return exchange.headers.get("authorization", "").removeprefix("Bearer ")


def _parsed(raw: bytes) -> EmailMessage:
    return email.message_from_bytes(raw, policy=email.policy.default)
