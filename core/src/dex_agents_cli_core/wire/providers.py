"""Reads the `provider/model` and `provider:model` ids of frameworks that reach many providers."""

from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.models.seam import Route

_NAMED_AFTER_THEIR_KEY = ("cerebras", "deepseek", "groq", "mistral", "openrouter", "xai")


def split_model_id(model_id: str, separator: str, example: str) -> tuple[str, str]:
    provider, _, model = model_id.partition(separator)
    if not provider or not model:
        raise UsageError(
            f"the model {model_id!r} is not of the form provider{separator}model, such as {example}"
        )
    return provider, model


def openai_chat_route(model: str) -> Route:
    """Chat Completions, where the Responses API's encrypted reasoning is not valid."""
    return Route("openai-chat", model, ("OPENAI_API_KEY",))


def other_route(provider: str, model: str) -> Route:
    keys = (f"{provider.upper()}_API_KEY",) if provider in _NAMED_AFTER_THEIR_KEY else ()
    return Route(provider, model, keys)
