"""The providers that more than one harness reaches."""

from dex_agents_cli_core.models.seam import Route


def openai_route(model: str) -> Route:
    return Route("openai", model, ("OPENAI_API_KEY",))


def anthropic_route(model: str) -> Route:
    keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    return Route("anthropic", model, keys, images_in_results=True)


def gemini_route(model: str) -> Route:
    return Route("google", model, ("GOOGLE_API_KEY", "GEMINI_API_KEY"))
