"""The status line, and the words for time, tokens and money."""

import time
from contextlib import suppress

from dex_agents_cli_core.chat.lines import BAD, DIM, WARN, Line, cells, plain
from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.session import Session

_MODE_STYLES = {"edits": WARN, "full-auto": WARN, "bypass": BAD}
NEARLY_FULL = 0.7


def next_config(agent: Agent, session: Session) -> Config:
    """Settings that are not valid fail the next turn, which says why."""
    with suppress(UsageError):
        return agent.config_for(session)
    return agent.config


def context_size(config: Config, session: Session) -> int | None:
    if not session.state.main.tokens:
        return None
    from dex_agents_cli_core.session.speaker import context_window

    return context_window(config, session.state.main)


def status_line(
    agent: Agent, session: Session, config: Config, width: int, notes: tuple[str, ...] = ()
) -> Line:
    """On a narrow terminal the model's name goes first, and the mode last."""
    model = " ".join(filter(None, (config.model, config.reasoning_effort)))
    parts = [(DIM, model), (_MODE_STYLES.get(agent.mode, DIM), agent.mode)]
    parts += [(WARN, note) for note in notes]
    if window := context_size(config, session):
        fill = session.state.main.tokens / window
        parts.append((WARN if fill > NEARLY_FULL else DIM, f"{fill:.0%} context"))
    if cost := session.state.spending.cost_usd:
        parts.append((DIM, dollars(cost)))

    def joined() -> Line:
        return [("", "  "), *[piece for part in parts for piece in ((DIM, " · "), part)][1:]]

    if cells(plain(joined())) > width:
        del parts[0]
    while cells(plain(joined())) > width and len(parts) > 1:
        parts.pop()
    return joined()


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 0.1 else f"${cost:.4f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(int(seconds), 0), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def ago(moment: float) -> str:
    seconds = time.time() - moment
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit} ago"
    return "just now"
