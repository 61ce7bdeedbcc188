"""The end of a resumed conversation, read from the last few entries whatever its length."""

from dataclasses import dataclass

from dex_agents_cli_core.chat.cards import message_card
from dex_agents_cli_core.chat.lines import DIM, Line, wrap
from dex_agents_cli_core.chat.markdown import parse, render
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.state import surviving
from dex_agents_cli_core.text import clip
from dex_agents_cli_core.tools.arguments import counted

ENTRIES_READ = 500
TURNS_SHOWN = 3
LONGEST_ANSWER = 4000


@dataclass
class _Exchange:
    message: e.UserMessage | None
    calls: int = 0
    answer: str = ""


async def recap(session: Session, width: int) -> list[Line]:
    state = session.state
    entries = await session.journal.read(session.id, max(0, state.seq - ENTRIES_READ))
    exchanges = _exchanges(surviving([entry for entry in entries if entry.seq <= state.seq]))
    if len(exchanges) == 1 and exchanges[0].answer and state.turn:
        exchanges[0].message = state.turn.message
    shown = [exchange for exchange in exchanges if exchange.message][-TURNS_SHOWN:]
    lines: list[Line] = []
    for exchange in shown:
        assert exchange.message is not None
        lines += [[], *message_card(exchange.message, width, most_lines=3)]
        if exchange.calls:
            lines.append([(DIM, f"  {counted(exchange.calls, 'tool call')}")])
        answer = render(parse(clip(exchange.answer, LONGEST_ANSWER)), width)
        most = 15 if exchange is shown[-1] else 3
        if len(answer) > most + 1:
            answer = [*wrap([(DIM, "…")], width), *answer[-most:]]
        lines += [[], *answer] if answer else []
    return lines


def _exchanges(entries: list[e.Entry]) -> list[_Exchange]:
    """The first has no message: it holds the end of a turn that began before the entries."""
    messages: dict[int, e.UserMessage] = {}
    exchanges = [_Exchange(None)]
    for entry in entries:
        match event := entry.event:
            case e.UserMessage():
                messages[entry.seq] = event
            case e.TurnStarted() | e.Steered():
                exchanges.append(_Exchange(messages.get(event.message)))
            case e.Reply() if not entry.thread:
                exchanges[-1].calls += len(event.message.calls)
                exchanges[-1].answer = event.message.text or exchanges[-1].answer
    return exchanges
