"""Keeps provider keys and our own secrets out of tool processes and out of what tools print."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache

from dex_agents_cli_core.paths import agents_home

PROVIDERS = (
    "AI_GATEWAY ANTHROPIC AZURE AZURE_AI AZURE_OPENAI CEREBRAS CODEX COHERE DASHSCOPE DEEPINFRA "
    "DEEPSEEK FIREWORKS FIREWORKS_AI GEMINI GOOGLE GOOGLE_GENERATIVE_AI GROQ HUGGINGFACE LITELLM "
    "LITELLM_PROXY MISTRAL MOONSHOT OLLAMA OPENAI OPENROUTER PERPLEXITYAI TOGETHER TOGETHERAI XAI"
)
OTHER_SECRETS = (
    "ANTHROPIC_AUTH_TOKEN AWS_BEARER_TOKEN_BEDROCK CLAUDE_CODE_OAUTH_TOKEN DEX_AGENTS_TOKEN "
    "PGPASSWORD TEMPORAL_API_KEY OTEL_EXPORTER_OTLP_HEADERS OTEL_EXPORTER_OTLP_TRACES_HEADERS"
)
# A configuration file may expand these, which does not make them secrets.
ORDINARY = re.compile(r"HOME|PATH|PWD|USER|LOGNAME|SHELL|TMPDIR|TERM|TZ|LANG|LC_\w+|XDG_\w+")
# Values that stand in for a key. Masking "ollama" or "postgres" would wreck ordinary text.
PLACEHOLDER = re.compile(r".{0,7}|[a-z]{8,11}|[A-Z]{8,11}|lm-studio|not-needed", re.DOTALL)
MASK = re.compile(r"\[masked:\w+\]")
NO_PROMPTS = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GH_PAGER": "cat",
    "AWS_PAGER": "",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "GIT_SEQUENCE_EDITOR": "false",
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
    "NO_COLOR": "1",
}

_variables = {f"{provider}_API_KEY" for provider in PROVIDERS.split()} | {*OTHER_SECRETS.split()}
_names: dict[str, str] = {}
"""Each secret's name. Empty until `protect` or `protect_value` is called."""


def protect(variable_names: Iterable[str] = ()) -> None:
    """Treat these variables, and the well-known provider keys, as secrets from now on."""
    _variables.update(name for name in variable_names if not ORDINARY.fullmatch(name))
    for name in sorted(_variables):
        protect_value(name, os.environ.get(name, ""))


def protect_value(name: str, value: str) -> None:
    """Mask a secret that is not in the environment."""
    value = value.strip()
    if not PLACEHOLDER.fullmatch(value):
        _names.setdefault(value, name)


def secret_variables() -> frozenset[str]:
    return frozenset(_variables)


def secret_values() -> dict[str, str]:
    """Each secret with its name, for another process of ours to pass to `protect_value`."""
    return dict(_names)


def tool_environment() -> dict[str, str]:
    """The user's environment without our secrets, set up so that nothing waits for a person."""
    _notice_server_token()
    secrets = tuple(_names)
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in _variables and value.strip() not in secrets
    }
    return kept | NO_PROMPTS


def mask(text: str) -> str:
    _notice_server_token()
    present = tuple(secret for secret in tuple(_names) if secret in text)
    if not present:
        return text
    return _any_of(present).sub(lambda found: f"[masked:{_names[found[0]]}]", text)


def count_masks(text: str) -> int:
    return len(MASK.findall(text))


class StreamMasker:
    """Masks text that arrives in pieces, holding back only what could be a secret's start."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, piece: str) -> str:
        _notice_server_token()
        text, secrets = self._held + piece, tuple(_names)
        cut = min((_unfinished_from(text, secret) for secret in secrets), default=len(text))
        if cut < len(text):
            for found in _any_of(secrets).finditer(text):
                if found.start() < cut < found.end():
                    cut = found.start()
        self._held = text[cut:]
        return mask(text[:cut])

    def flush(self) -> str:
        held, self._held = self._held, ""
        return mask(held)


def _unfinished_from(text: str, secret: str) -> int:
    start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
    while start != -1 and not secret.startswith(text[start:]):
        start = text.find(secret[0], start + 1)
    return len(text) if start == -1 else start


@lru_cache(maxsize=16)
def _any_of(secrets: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(secrets, key=len, reverse=True))))


def _notice_server_token() -> None:
    """The server may make or replace its token at any time."""
    path = _token_path(os.environ.get("HOME"))
    try:
        _read_server_token(path, os.stat(path).st_mtime_ns)
    except OSError:
        return


@lru_cache(maxsize=1)
def _token_path(_home: str | None) -> str:
    return str(agents_home() / "server-token")


@lru_cache(maxsize=1)
def _read_server_token(path: str, _modified: int) -> None:
    with open(path, errors="replace") as file:
        protect_value("SERVER_TOKEN", file.read())
