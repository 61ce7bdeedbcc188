"""Hacker News, through its Firebase API and Algolia's search. Neither has a Python client."""

import os
from typing import Annotated, Any, Literal

from msgspec import Meta

from dex_agents_cli_core.server.connectors.kit import Connector, Credentials, RateLimited, Refused

ITEMS = os.environ.get("DEX_AGENTS_HACKERNEWS_URL", "https://hacker-news.firebaseio.com")
SEARCH = os.environ.get("DEX_AGENTS_HACKERNEWS_URL", "https://hn.algolia.com")
MOST_SUBMISSIONS = 50


def _get(url: str, **query: str | int) -> Any:
    import httpx

    response = httpx.get(url, params=query, timeout=20)
    if response.status_code == 429:
        raise RateLimited(response.headers.get("retry-after"))
    if (found := response.raise_for_status().json()) is None:
        raise Refused("Hacker News has nothing by that id.")
    return found


def _check(_: Credentials) -> str:
    _get(f"{ITEMS}/v0/maxitem.json")
    return ""


connector = Connector(
    "hackernews", "Hacker News", "Read and search stories. It needs no account.", _check
)


@connector.read("listStoryIDs")
def list_story_ids(
    _: Credentials,
    feed: Literal["top", "new", "best", "ask", "show", "job"] = "top",
    limit: Annotated[int, Meta(ge=1, le=500)] = 30,
) -> Any:
    """List the ids of the stories in a Hacker News feed, in its order."""
    return {"ids": _get(f"{ITEMS}/v0/{feed}stories.json")[:limit]}


@connector.read("getItem")
def get_item(_: Credentials, id: Annotated[int, Meta(ge=1)]) -> Any:
    """Get a Hacker News story, comment, job or poll. `kids` are the ids of its comments."""
    return _get(f"{ITEMS}/v0/item/{id}.json")


@connector.read("getUser")
def get_user(_: Credentials, id: Annotated[str, Meta(pattern="^[A-Za-z0-9_-]{1,64}$")]) -> Any:
    """Get a Hacker News user by name, which is case-sensitive, with their latest item ids."""
    user = _get(f"{ITEMS}/v0/user/{id}.json")
    return user | {"submitted": user.get("submitted", [])[:MOST_SUBMISSIONS]}


@connector.read("searchStories")
def search_stories(
    _: Credentials,
    query: str,
    sort: Literal["relevance", "date"] = "relevance",
    limit: Annotated[int, Meta(ge=1, le=100)] = 20,
    page: Annotated[int, Meta(ge=0, description="The nextPage of an earlier result.")] = 0,
) -> Any:
    """Search Hacker News stories."""
    path = "search" if sort == "relevance" else "search_by_date"
    found = _get(f"{SEARCH}/api/v1/{path}", query=query, tags="story", hitsPerPage=limit, page=page)
    kept = ("title", "url", "author", "points", "num_comments", "created_at")
    stories = [
        {"id": int(hit["objectID"]), **{key: hit.get(key) for key in kept}} for hit in found["hits"]
    ]
    return {"stories": stories, "nextPage": page + 1 if page + 1 < found["nbPages"] else None}
