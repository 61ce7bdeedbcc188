"""Gmail, through Google's own client libraries."""

import base64
import email
import email.policy
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage
from email.utils import getaddresses
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta

from dex_agents_cli_core.server.connectors.kit import (
    Connector,
    Credentials,
    Expired,
    Field,
    RateLimited,
    Refused,
    SignIn,
)

_STAND_IN = os.environ.get("DEX_AGENTS_GMAIL_URL")
API = _STAND_IN or "https://gmail.googleapis.com"
CONSENT = (_STAND_IN or "https://accounts.google.com") + "/o/oauth2/auth"
TOKENS = (_STAND_IN or "https://oauth2.googleapis.com") + "/token"
SCOPES = [f"https://www.googleapis.com/auth/gmail.{scope}" for scope in ("readonly", "send")]
_SHOWN = ("From", "To", "Cc", "Reply-To", "Date", "Subject")

MessageId = Annotated[str, Meta(pattern="^[A-Za-z0-9_-]+$", description="From a search.")]
Addresses = Annotated[list[Annotated[str, Meta(pattern="@")]], Meta(max_length=100)]


class _Transport:
    """Stands in for httplib2, which sends a request again when a connection drops."""

    def __init__(self, credentials: Credentials) -> None:
        self._account = _account(**credentials)

    def request(self, uri: str, method: str, body: Any = None, headers: Any = None) -> Any:
        from google.auth.transport import requests
        from httplib2 import Response

        session: Any = requests.AuthorizedSession
        with session(self._account) as http:
            answer = http.request(method, uri, data=body, headers=headers, timeout=20)
        return Response({**answer.headers, "status": answer.status_code}), answer.content


@lru_cache
def _account(**credentials: str) -> Any:
    """Kept, since it holds the access token."""
    from google.oauth2 import credentials as oauth

    account: Any = oauth.Credentials
    return account(None, token_uri=TOKENS, **credentials)


def _call(credentials: Credentials, request: Callable[[Any], Any]) -> Any:
    from google.auth.exceptions import RefreshError
    from googleapiclient.discovery import build
    from googleapiclient.errors import HttpError

    service = build("gmail", "v1", _Transport(credentials), client_options={"api_endpoint": API})
    try:
        return request(service.users()).execute()
    except RefreshError as error:
        raise (Refused if error.retryable else Expired)(error.args[0]) from error
    except HttpError as error:
        status = error.status_code
        if status == 429 or (status == 403 and b"ateLimitExceeded" in error.content):
            raise RateLimited(error.resp.get("retry-after")) from error
        if status == 401:
            raise Expired(error.reason) from error
        if 400 <= status < 500:
            raise Refused(f"Gmail refused: {error.reason}") from error
        raise


def _sign_in(fields: Credentials, redirect: str, state: str) -> SignIn:
    from google_auth_oauthlib.flow import Flow

    client = {"installed": {**fields, "auth_uri": CONSENT, "token_uri": TOKENS}}
    flow = Flow.from_client_config(
        client, SCOPES, redirect_uri=redirect, state=state, autogenerate_code_verifier=True
    )

    def finish(code: str) -> Credentials:
        try:
            return {
                **fields,
                "refresh_token": flow.fetch_token(code=code, timeout=20)["refresh_token"],
            }
        except Warning as warning:  # How oauthlib reports other scopes than were asked for.
            raise Refused("Allow both reading and sending on Google's page.") from warning

    return SignIn(flow.authorization_url(prompt="consent")[0], finish)


def _check(credentials: Credentials) -> str:
    return str(_call(credentials, lambda users: users.getProfile(userId="me"))["emailAddress"])


def _get(credentials: Credentials, id: str, format: str) -> Any:
    return _call(credentials, lambda users: users.messages().get(userId="me", id=id, format=format))


def _headers(found: Any) -> dict[str, str]:
    return {each["name"].lower(): each["value"] for each in found["payload"].get("headers", ())}


def _send(credentials: Credentials, headers: dict[str, str], text: str, **more: str) -> Any:
    message = EmailMessage(email.policy.SMTP)
    try:
        for name, value in headers.items():
            if value:
                message[name] = value
        message.set_content(text)
    except ValueError as error:
        raise Refused(f"The message is not valid: {error}.") from error
    body = {"raw": base64.urlsafe_b64encode(bytes(message)).decode(), **more}
    sent = _call(credentials, lambda users: users.messages().send(userId="me", body=body))
    return {"id": sent["id"], "threadId": sent["threadId"], "to": headers["To"]}


connector = Connector(
    "gmail",
    "Gmail",
    "Search and read your mail, and send or reply as you.",
    _check,
    fields=(Field("client_id", "Client ID", secret=False), Field("client_secret", "Client secret")),
    instructions="In the Google Cloud console, enable the Gmail API and create an OAuth client of "
    "the type Desktop app. Paste its ID and secret, then sign in with Google.",
    sign_in=_sign_in,
    needs={
        "googleapiclient": "google-api-python-client",
        "google_auth_oauthlib": "google-auth-oauthlib",
    },
)


@connector.read("searchMessages")
def search_messages(
    credentials: Credentials,
    query: Annotated[str, Meta(description="As in Gmail's search box: from:ann is:unread.")] = "",
    limit: Annotated[int, Meta(ge=1, le=50)] = 10,
    cursor: Annotated[str, Meta(description="The nextCursor of an earlier result.")] = "",
) -> Any:
    """Search Gmail, newest first."""
    options = {"q": query, "maxResults": limit, "pageToken": cursor or None}
    found = _call(credentials, lambda users: users.messages().list(userId="me", **options))

    def summary(hit: Any) -> Any:
        headers = _headers(message := _get(credentials, hit["id"], "metadata"))
        shown = {name: headers.get(name) for name in ("from", "date", "subject")}
        return {**hit, **shown, "snippet": message.get("snippet")}

    with ThreadPoolExecutor(5) as pool:
        messages = list(pool.map(summary, found.get("messages", ())))
    return {"nextCursor": found.get("nextPageToken"), "messages": messages}


@connector.read("getMessage")
def get_message(credentials: Credentials, id: MessageId) -> Any:
    """Get a Gmail message: its headers, its text and the names of its attachments."""
    from markdownify import markdownify

    found = _get(credentials, id, "raw")
    raw = base64.urlsafe_b64decode(found["raw"] + "==")
    message = email.message_from_bytes(raw, policy=email.policy.default)
    text = ""
    if part := message.get_body(("plain", "html")):
        text = part.get_content()
        text = markdownify(text) if part.get_content_subtype() == "html" else text
    return {
        "id": found["id"],
        "threadId": found["threadId"],
        **{name.lower(): str(message[name]) for name in _SHOWN if name in message},
        "attachments": [part.get_filename() for part in message.iter_attachments()],
        "text": text.replace("\r\n", "\n"),
    }


@connector.write("sendMessage")
def send_message(
    credentials: Credentials,
    to: Annotated[Addresses, Meta(min_length=1)],
    subject: str,
    body: str,
    cc: Addresses | None = None,
) -> Any:
    """Send a plain-text email from Gmail."""
    headers = {"To": ", ".join(to), "Cc": ", ".join(cc or ()), "Subject": subject}
    return _send(credentials, headers, body)


@connector.write("replyToMessage")
def reply_to_message(
    credentials: Credentials,
    id: MessageId,
    to: Annotated[str, Meta(description="The message's reply-to address, or else its from.")],
    body: str,
) -> Any:
    """Reply to the sender of a Gmail message, in its thread."""
    try:
        original = _headers(found := _get(credentials, id, "metadata"))
    except Refused:
        raise
    except Exception as error:
        raise Refused(f"Nothing was sent, since the message could not be read: {error}") from error
    # The person who approves sees only the arguments, so these must name the real recipient.
    senders = [original.get(name, "") for name in ("reply-to", "from")]
    allowed = {address.lower() for _, address in getaddresses([*filter(None, senders)])}
    named = [address for _, address in getaddresses([to])]
    if not named or not {address.lower() for address in named} <= allowed - {""}:
        raise Refused(f"A reply to this message goes to {' or '.join(sorted(allowed))}.")
    subject, earlier = original.get("subject", ""), original.get("message-id", "")
    headers = {
        "To": ", ".join(named),
        "Subject": subject if subject.lower().startswith("re:") else f"Re: {subject}",
        "In-Reply-To": earlier,
        "References": " ".join(f"{original.get('references', '')} {earlier}".split()),
    }
    return _send(credentials, headers, body, threadId=found["threadId"])
