"""Turns a transcript's items into the JSON that the page draws."""

import json
from typing import Any

from dex_agents_cli_core.messages import Reasoning
from dex_agents_cli_core.server.page.markdown import markdown_tree
from dex_agents_cli_core.server.page.transcript import Card, Ending, Item, Said
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call, parse_arguments
from dex_agents_cli_core.session.describe import call_subject, result_words
from dex_agents_cli_core.session.state import Spending, State
from dex_agents_cli_core.text import clip, one_line, printable

LONG_PROSE = 20_000
LONG_OUTPUT = 6_000

Json = dict[str, Any]


class _Cutter:
    """Shortens the long texts of one item, and remembers whether it did."""

    def __init__(self, whole: bool) -> None:
        self._whole, self.has_cut = whole, False

    def __call__(self, text: str, limit: int = LONG_OUTPUT) -> str:
        if self._whole or len(text) <= limit:
            return text
        self.has_cut = True
        return clip(text, limit)


def shown(text: str) -> str:
    return printable(text.replace("\r\n", "\n"))


def render(position: int, item: Item, state: State, *, whole: bool = False) -> Json:
    # Nobody is asked to approve what they cannot see.
    waits = isinstance(item, Card) and item.call.is_waiting and not state.stop_requested
    cut = _Cutter(whole or waits)
    match item:
        case Said():
            data = _message(item.message, cut) | {"at": item.at, "steered": item.steered}
        case Card():
            data = _card(item, waits, cut)
        case Ending():
            data = _ending(item)
        case e.Entry():
            data = _entry(item.event, cut) | {"thread": item.thread}
    return data | {"position": position, "isCut": cut.has_cut}


def queued(seq: int, message: e.UserMessage) -> Json:
    text = one_line(message.text, 200)
    return {"message": seq, "text": text, "steer": message.steer, "by": shown(message.by)}


def spending(spent: Spending) -> Json:
    usage = spent.usage
    return {
        "modelCalls": spent.model_calls,
        "input": usage.input_tokens,
        "cached": usage.cache_read_tokens,
        "output": usage.output_tokens,
        "costUsd": spent.cost_usd,
    }


def _message(message: e.UserMessage, cut: _Cutter) -> Json:
    text = f"/compact {message.text}" if message.compact else message.text
    return {
        "kind": "message",
        "text": shown(cut(text, LONG_PROSE)),
        "images": message.images,
        "by": shown(message.by),
    }


def _card(card: Card, waits: bool, cut: _Cutter) -> Json:
    call = card.call
    data: Json = {
        "kind": "call",
        "ref": call.ref,
        "thread": call.thread,
        "name": one_line(call.request.name, 80),
        "subject": call_subject(call.request, 200),
        "status": "waiting" if waits else _status(call),
        "arguments": printable(cut(_indented(call.request.arguments))),
        "output": shown(card.output),
    }
    if proposed := call.proposed:
        data["proposal"] = {
            "seq": call.proposed_seq,
            "detail": printable(cut(proposed.proposal.detail)),
            "format": proposed.proposal.format,
            "reason": shown(proposed.reason),
            "always": None if proposed.reason else "command" if proposed.command else "tool",
        }
    if decision := call.decision:
        verdict = "Approved" if decision.approved else "Rejected"
        reason = f": {decision.reason}" if decision.reason else ""
        data["verdict"] = shown(cut(f"{verdict}{_by(decision.by)}{reason}"))
    if question := call.question:
        data["question"] = {
            "text": shown(cut(question.question)),
            "choices": [shown(choice) for choice in question.choices],
            "allowsFreeText": question.allows_free_text or not question.choices,
        }
    if answer := call.answer:
        data["verdict"] = shown(("Answered" if answer.text else "Declined") + _by(answer.by))
    if call.finished:
        result = call.finished.result
        data |= {"output": shown(cut(result.text)), "images": result.images}
        data["summary"] = result_words(result, 60)
        if call.started and not question:
            data["seconds"] = card.ended_at - call.started_at
    return data


def _status(call: Call) -> str:
    if call.finished:
        return call.finished.result.status
    return "running" if call.started else "pending"


def _indented(arguments: str) -> str:
    try:
        return json.dumps(parse_arguments(arguments), indent=2, ensure_ascii=False)
    except ValueError:
        return arguments


def _ending(ending: Ending) -> Json:
    turn = ending.turn
    assert turn.ended is not None
    return {
        "kind": "ending",
        "status": turn.ended.status,
        "error": shown(clip(turn.ended.error or "", LONG_OUTPUT)),
        "seconds": ending.at - turn.started_at,
        "spending": spending(turn.spending),
    }


def _entry(event: e.Event, cut: _Cutter) -> Json:
    text = detail = ""
    match event:
        case e.Reply(message=reply):
            thoughts = (block.text for block in reply.content if isinstance(block, Reasoning))
            return {
                "kind": "reply",
                "tree": markdown_tree(cut(reply.text, LONG_PROSE)),
                "reasoning": shown(cut("\n\n".join(thoughts).strip(), LONG_PROSE)),
            }
        case e.Stop():
            text = f"Stop requested{_by(event.by)}"
        case e.SettingsChanged():
            text = f"Settings changed{_by(event.by)}"
            detail = json.dumps(event.settings, indent=2, ensure_ascii=False)
        case e.Compacted():
            text, detail = "The conversation was summarized here", event.summary
        case e.Adopted(origin=origin):
            text = f"Moved to dex-agents-{origin.harness} in {origin.workspace} on {origin.host}"
        case e.Forked():
            text = f"Copied here from {event.source}"
        case e.Reminder():
            text = f"Instructions from {event.path}" if event.path else "A note to the model"
            detail = event.text
    return {"kind": "note", "text": shown(text), "detail": shown(cut(detail))}


def _by(name: str) -> str:
    return f" by {name}" if name else ""
