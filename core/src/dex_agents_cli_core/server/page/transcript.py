"""A session as the numbered items that the page shows. Only those on show are ever rendered."""

from collections.abc import Sequence
from dataclasses import dataclass

from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.state import State, Turn, surviving


@dataclass(slots=True)
class Said:
    message: e.UserMessage
    at: float
    steered: bool


@dataclass(slots=True)
class Card:
    call: Call
    ended_at: float = 0
    output: str = ""
    """The end of what it has printed so far."""


@dataclass(slots=True)
class Ending:
    turn: Turn
    at: float


Item = Said | Card | Ending | e.Entry


class Transcript:
    def __init__(self, entries: Sequence[e.Entry]) -> None:
        self.items: list[Item] = []
        self.open_cards: dict[str, tuple[int, Card]] = {}
        self.model = ""
        # Its own fold, since a session's state forgets each call once the next reply arrives.
        self._state = State()
        for entry in surviving(entries, keep_messages=True):
            self.take(entry)

    def take(self, entry: e.Entry) -> list[int]:
        """Returns the positions of the items that it added or changed."""
        state, before = self._state, len(self.items)
        state.apply(entry)
        changed = []
        match event := entry.event:
            case e.Reply():
                self.model = event.message.model or self.model
                self.items.append(entry)
                for call in state.conversation(entry.thread).calls:
                    self.open_cards[call.ref] = (len(self.items), card := Card(call))
                    self.items.append(card)
            case e.ToolFinished() if event.call in self.open_cards:
                position, card = self.open_cards.pop(event.call)
                card.ended_at, card.output = entry.at, ""
                changed = [position]
            case e.ToolStarted() | e.CallProposed() | e.Decision() | e.QuestionAsked() | e.Answer():
                changed = [self.open_cards[event.call][0]] if event.call in self.open_cards else []
            case e.TurnStarted() if state.turn:
                self.items.append(Said(state.turn.message, entry.at, steered=False))
            case e.Steered() if state.turn:
                self.items.append(Said(state.turn.steers[event.message], entry.at, steered=True))
            case e.TurnEnded() if state.turn:
                self.items.append(Ending(state.turn, entry.at))
            case e.Stop() | e.Adopted():
                self.items.append(entry)
                changed = [position for position, _ in self.open_cards.values()]
            case e.SettingsChanged() | e.Compacted() | e.Forked() | e.Reminder():
                self.items.append(entry)
        return [*changed, *range(before, len(self.items))]
