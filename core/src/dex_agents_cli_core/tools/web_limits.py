"""How much of a page the model gets."""

from dex_agents_cli_core.masking import mask

PAGE_CHARACTERS = 100_000
SNAPSHOT_CHARACTERS = 50_000


def beginning(text: str, limit: int) -> str:
    text = mask(text)  # Before the cut, which could leave half of a secret.
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut at {limit:,} characters. The page goes on.]"
