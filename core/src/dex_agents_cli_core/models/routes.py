"""The providers that more than one harness reaches, and their keys."""

import os

from dex_agents_cli_core.models.seam import Route


def openai_route(model: str) -> Route:
    return Route("openai", model, ("OPENAI_API_KEY",))


def anthropic_route(model: str) -> Route:
    keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    return Route("anthropic", model, keys, images_in_results=True)


def gemini_route(model: str) -> Route:
    return Route("google", model, ("GOOGLE_API_KEY", "GEMINI_API_KEY"))


def missing_key(route: Route) -> str | None:
    """The line that says which variable to set, unless one is set."""
    if not route.key_variables or any(os.environ.get(v, "").strip() for v in route.key_variables):
        return None
    return f"Set {route.key_variables[0]} to use the model {route.model}."
