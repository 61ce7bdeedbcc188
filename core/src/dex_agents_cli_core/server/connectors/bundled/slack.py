"""Slack, through slack_sdk."""

import os
import re
from typing import Annotated, Any

from msgspec import Meta

from dex_agents_cli_core.server.connectors.kit import (
    Connector,
    Credentials,
    Expired,
    Field,
    RateLimited,
    Refused,
)

API = os.environ.get("DEX_AGENTS_SLACK_URL", "https://slack.com") + "/api/"
_EXPIRED = ("invalid_auth", "not_authed", "token_expired", "token_revoked", "account_inactive")
_UNSURE = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_OF_CHANNELS = ("id", "name", "is_private", "is_member", "num_members")
_OF_MESSAGES = ("ts", "user", "username", "text", "subtype", "thread_ts", "reply_count")

Channel = Annotated[str, Meta(min_length=1, description="A channel's id, such as C0123456789.")]
Thread = Annotated[str, Meta(min_length=1, description="The ts of the thread's first message.")]
Text = Annotated[str, Meta(min_length=1, max_length=40_000, description="In Slack's mrkdwn.")]
Limit = Annotated[int, Meta(ge=1, le=200)]
Cursor = Annotated[str, Meta(description="The nextCursor of an earlier result.")]


def _call(credentials: Credentials, method: str, **arguments: Any) -> Any:
    from slack_sdk import WebClient
    from slack_sdk.errors import SlackApiError

    # The default handlers would post a message again when a connection drops.
    client = WebClient(credentials["token"], base_url=API, timeout=20, retry_handlers=[])
    given = {name: value for name, value in arguments.items() if value != ""}
    try:
        return getattr(client, method)(**given).data
    except SlackApiError as error:
        response = error.response
        status, code = getattr(response, "status_code", 500), response.get("error")
        if status == 429:
            raise RateLimited(response.headers.get("Retry-After")) from error
        if code in _EXPIRED:
            raise Expired(code) from error
        if status >= 500 or code in _UNSURE or not re.fullmatch(r"\w+", code or ""):
            raise
        needed = f" The app needs the scope {response['needed']}." if response.get("needed") else ""
        raise Refused(f"Slack refused: {code}.{needed}") from error


def _page(found: Any, name: str, keys: tuple[str, ...]) -> Any:
    rows = [{key: row[key] for key in keys if key in row} for row in found[name]]
    return {"nextCursor": found.get("response_metadata", {}).get("next_cursor") or None, name: rows}


def _post(credentials: Credentials, **message: str) -> Any:
    # Unfurling would have Slack fetch any link that the model wrote.
    sent = _call(credentials, "chat_postMessage", unfurl_links=False, unfurl_media=False, **message)
    return {"channel": sent["channel"], "ts": sent["ts"]}


def _check(credentials: Credentials) -> str:
    return "{user} in {team}".format_map(_call(credentials, "auth_test"))


connector = Connector(
    "slack",
    "Slack",
    "Read channels and threads, and post in them.",
    _check,
    fields=(Field("token", "Bot token"),),
    instructions="Create an app at api.slack.com/apps with the scopes channels:read, "
    "channels:history and chat:write. Install it, invite it to your channels, and paste its "
    "token, which starts with xoxb-.",
    needs={"slack_sdk": "slack-sdk"},
)


@connector.read("listChannels")
def list_channels(
    credentials: Credentials, private: bool = False, limit: Limit = 100, cursor: Cursor = ""
) -> Any:
    """List Slack's public channels, or the private ones that the app is in."""
    kind = "private_channel" if private else "public_channel"
    options = {"types": kind, "exclude_archived": True, "limit": limit, "cursor": cursor}
    return _page(_call(credentials, "conversations_list", **options), "channels", _OF_CHANNELS)


@connector.read("listChannelMessages")
def list_channel_messages(
    credentials: Credentials,
    channel: Channel,
    oldest: Annotated[str, Meta(description="Only messages after this ts or Unix time.")] = "",
    limit: Limit = 50,
    cursor: Cursor = "",
) -> Any:
    """List the messages of a Slack channel, newest first."""
    options = {"channel": channel, "oldest": oldest, "limit": limit, "cursor": cursor}
    return _page(_call(credentials, "conversations_history", **options), "messages", _OF_MESSAGES)


@connector.read("listThreadMessages")
def list_thread_messages(
    credentials: Credentials,
    channel: Channel,
    thread_ts: Thread,
    limit: Limit = 50,
    cursor: Cursor = "",
) -> Any:
    """List the messages of a Slack thread, oldest first."""
    options = {"channel": channel, "ts": thread_ts, "limit": limit, "cursor": cursor}
    return _page(_call(credentials, "conversations_replies", **options), "messages", _OF_MESSAGES)


@connector.write("postChannelMessage")
def post_channel_message(credentials: Credentials, channel: Channel, text: Text) -> Any:
    """Post a message in a Slack channel."""
    return _post(credentials, channel=channel, text=text)


@connector.write("postThreadReply")
def post_thread_reply(
    credentials: Credentials, channel: Channel, thread_ts: Thread, text: Text
) -> Any:
    """Reply in a Slack thread."""
    return _post(credentials, channel=channel, thread_ts=thread_ts, text=text)
