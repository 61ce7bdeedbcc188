"""`sessions show`: a session as text, as one object, or as its entries."""

from collections.abc import Iterator, Sequence

from dex_agents_cli_core.cli.invocation import Invocation
from dex_agents_cli_core.cli.printing import how_to_unblock, print_json, print_text
from dex_agents_cli_core.cli.result import usage_object, waiting_object
from dex_agents_cli_core.messages import ToolCall
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.describe import call_title, result_words
from dex_agents_cli_core.session.journal.base import Journal, UnknownSession
from dex_agents_cli_core.session.journal.summary import shown_statuses
from dex_agents_cli_core.session.state import fold, surviving


async def show(invocation: Invocation, journal: Journal, session_id: str) -> None:
    entries, summary = await journal.read(session_id), await journal.summary(session_id)
    if not entries or summary is None:
        raise UnknownSession(session_id)
    if invocation.arguments.output == "events":
        for entry in entries:
            print_json(entry)
        return
    state, [status] = fold(entries), await shown_statuses(journal, [summary])
    if invocation.arguments.output == "json":
        print_json(
            {
                "sessionId": session_id,
                "status": status,
                "origin": state.origin,
                "settings": state.settings,
                "turns": summary.turns,
                "usage": usage_object(state.spending.usage),
                "costUsd": state.spending.cost_usd,
                "text": state.turn.text if state.turn else "",
                "waiting": [waiting_object(call) for call in state.waiting],
            }
        )
        return
    lines = [
        f"{session_id}: {status}, in {summary.workspace}",
        *_transcript(surviving(entries, keep_messages=True)),
        *(f"\nQueued: {message.text}" for message in state.queue.values()),
        *(f"\n{how_to_unblock(invocation.command, session_id, c)}" for c in state.waiting),
    ]
    print_text("\n".join(lines))


def _transcript(entries: Sequence[e.Entry]) -> Iterator[str]:
    messages: dict[int, e.UserMessage] = {}
    calls: dict[str, ToolCall] = {}
    for entry in entries:
        indent = "    " if entry.thread else "  "
        match event := entry.event:
            case e.UserMessage():
                messages[entry.seq] = event
            case e.TurnStarted() | e.Steered():
                message = messages.pop(event.message)
                images = "".join(f" [{image.name}]" for image in message.images)
                yield f"\nYou: {'/compact ' if message.compact else ''}{message.text}{images}"
            case e.Reply():
                calls |= {f"{entry.seq}.{n}": c for n, c in enumerate(event.message.calls)}
                if event.message.text.strip() and not entry.thread:
                    yield f"Agent: {event.message.text.strip()}"
            case e.ToolFinished() if event.call in calls:
                outcome = f"{event.result.status}, {result_words(event.result)}"
                yield f"{indent}{call_title(calls.pop(event.call))}: {outcome}"
            case e.Compacted():
                yield f"{indent}(the conversation was summarized here)"
            case e.TurnEnded() if event.status != "completed":
                yield f"The turn {'failed: ' + event.error if event.error else 'was stopped.'}"
