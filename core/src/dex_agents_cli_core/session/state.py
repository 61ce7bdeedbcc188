"""A session's state: a pure fold over its entries."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from dex_agents_cli_core.messages import Usage
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.conversation import Call, Conversation


class Spending(Struct):
    model_calls: int = 0
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0
    """None once a model with no known price has been used."""

    def add(self, usage: Usage, cost_usd: float | None) -> None:
        self.model_calls += 1
        self.usage += usage
        if self.cost_usd is not None:
            self.cost_usd = None if cost_usd is None else self.cost_usd + cost_usd


class Turn(Struct):
    seq: int
    started_at: float
    message_seq: int
    message: e.UserMessage
    settings: dict[str, Any]
    """The session's settings when the turn began."""
    steers: dict[int, e.UserMessage] = {}
    spending: Spending = field(default_factory=Spending)
    text: str = ""
    """The latest thing that the model said."""
    schema_retries: int = 0
    compacted: bool = False
    ended: e.TurnEnded | None = None


class State(Struct):
    seq: int = 0
    started_at: float = 0
    origin: e.Origin | None = None
    adopted_seq: int = 0
    settings: dict[str, Any] = {}
    queue: dict[int, e.UserMessage] = {}
    withdrawn: set[int] = set()
    turn: Turn | None = None
    """The latest turn, open or ended."""
    stop_requested: bool = False
    restore: e.RestoreStarted | None = None
    """An undo that has begun and not finished."""
    open_checkpoints: dict[str, e.Checkpoint] = {}
    """By path. A crash can leave one open past the end of its turn."""
    main: Conversation = field(default_factory=Conversation)
    subagents: dict[str, Conversation] = {}
    calls: dict[str, Call] = {}
    """The calls of each conversation's latest reply."""
    grants: set[tuple[str, str | None]] = set()
    """What was approved for the whole session: a tool, and one exact command or None for all."""
    spending: Spending = field(default_factory=Spending)

    @property
    def open_turn(self) -> Turn | None:
        return self.turn if self.turn and not self.turn.ended else None

    @property
    def is_idle(self) -> bool:
        return not self.open_turn and not self.queue

    @property
    def open_calls(self) -> list[Call]:
        """Subagents' come first, since a subagent ends with the call that started it."""
        calls = (call for call in self.calls.values() if not call.finished)
        return sorted(calls, key=lambda call: not call.thread)

    @property
    def waiting(self) -> list[Call]:
        """The calls, subagents' too, that need a person's decision or answer."""
        return [] if self.stop_requested else [c for c in self.calls.values() if c.is_waiting]

    @property
    def is_parked(self) -> bool:
        """Nothing more can happen until a person acts."""
        return not self.stop_requested and self._is_blocked(self.main)

    def conversation(self, thread: str) -> Conversation:
        return self.subagents[thread] if thread else self.main

    def _is_blocked(self, conversation: Conversation) -> bool:
        blocked = False
        for call in conversation.calls:
            child = self.subagents.get(call.ref)
            if call.is_waiting or (child and self._is_blocked(child)):
                blocked = True
            elif (call.started or call.decision) and not call.finished:
                return False
        return blocked

    def apply(self, entry: e.Entry) -> None:
        """Fold in any entry but `rewound`, which needs the earlier ones: see `fold`."""
        self.seq = entry.seq
        match event := entry.event:
            case (
                e.ToolStarted()
                | e.ToolFinished()
                | e.CallProposed()
                | e.Decision()
                | e.QuestionAsked()
                | e.Answer()
            ):
                # A request can arrive after its call has ended.
                if (call := self.calls.get(event.call)) and not call.finished:
                    self._advance_call(call, entry)
            case e.UserMessage():
                self.queue[entry.seq] = event
            case e.Withdrawn() if event.message in self.queue:
                del self.queue[event.message]
                self.withdrawn.add(event.message)
                self.stop_requested &= not self.is_idle
            case e.TurnStarted():
                message = self.queue.pop(event.message)
                self.turn = Turn(entry.seq, entry.at, event.message, message, self.settings)
                self.main.malformed_rounds = 0
                if not message.compact:
                    self.main.add_request(entry.seq, message.text, message.images)
            case e.Stop():
                self.stop_requested = not self.is_idle
            case e.SettingsChanged():
                self.settings = event.settings
            case e.SessionStarted():
                self.origin, self.started_at = event.origin, entry.at
            case e.Adopted():
                self._adopt(event.origin)
            case e.Forked():
                self.queue.clear()
                self.stop_requested = False
            case e.Checkpoint(moment="before"):
                self.open_checkpoints[event.path] = event
            case e.Checkpoint():
                self.open_checkpoints.pop(event.path, None)
            case e.RestoreStarted():
                self.restore = event
            case e.RestoreFinished():
                self.restore = None
            case e.Reminder():
                self._remind(entry, event)
            case _ if self.turn:
                self._advance_turn(self.turn, entry)

    def _advance_turn(self, turn: Turn, entry: e.Entry) -> None:
        match event := entry.event:
            case e.Reply(message=reply):
                conversation = self.conversation(entry.thread)
                for call in conversation.calls:
                    self.calls.pop(call.ref, None)
                conversation.add_reply(entry.seq, reply)
                for call in conversation.calls:
                    self.calls[call.ref] = call
                for spending in (self.spending, turn.spending):
                    spending.add(reply.usage, reply.cost_usd)
                if not entry.thread:
                    turn.text = reply.text
            case e.Steered():
                message = turn.steers[event.message] = self.queue.pop(event.message)
                self.main.add_request(entry.seq, message.text, message.images, joins=True)
            case e.SubagentStarted():
                self.subagents[entry.thread] = Conversation(entry.thread)
                self.subagents[entry.thread].add_request(entry.seq, event.prompt)
            case e.Compacted():
                self.conversation(entry.thread).compact(event)
                turn.compacted = True
                for spending in (self.spending, turn.spending):
                    spending.add(event.usage, event.cost_usd)
            case e.TurnEnded():
                turn.ended = event
                self.stop_requested = False

    def _advance_call(self, call: Call, entry: e.Entry) -> None:
        match event := entry.event:
            case e.ToolStarted():
                call.started, call.started_at = event, entry.at
                if event.effect != "read":
                    call.may_have_acted = self.calls.get(call.thread, call).may_have_acted = True
            case e.ToolFinished():
                self.conversation(call.thread).finish_call(entry.seq, call, event)
                if child := self.subagents.pop(call.ref, None):
                    for child_call in child.calls:
                        self.calls.pop(child_call.ref, None)
            case e.CallProposed():
                call.proposed, call.proposed_seq, call.decision = event, entry.seq, None
            case e.Decision() if event.proposal == call.proposed_seq and not call.started:
                call.decision = event
                self._grant(call, event)
            case e.QuestionAsked():
                call.question = event
            case e.Answer():
                call.answer = event

    def _grant(self, call: Call, decision: e.Decision) -> None:
        if not decision.approved or not call.proposed or call.proposed.reason:
            return
        if decision.always == "tool":
            self.grants.add((call.request.name, None))
        elif decision.always and call.proposed.command is not None:
            self.grants.add((call.request.name, call.proposed.command))

    def _remind(self, entry: e.Entry, reminder: e.Reminder) -> None:
        conversation = self.conversation(entry.thread)
        conversation.add_user(entry.seq, reminder.text)
        if reminder.path:
            conversation.instructions[reminder.path] = reminder.text
        if reminder.source == "output_schema" and self.turn:
            self.turn.schema_retries += 1

    def _adopt(self, origin: e.Origin) -> None:
        """Approvals were given for the old environment, so none carries over."""
        if self.origin and self.origin.workspace != origin.workspace:
            self.open_checkpoints.clear()
            self.restore = self.restore and e.RestoreStarted(self.restore.to)
        self.origin, self.adopted_seq = origin, self.seq
        self.grants.clear()
        for call in self.calls.values():
            if call.started or not call.decision or call.decision.approved:
                call.proposed, call.proposed_seq, call.decision = None, 0, None


def fold(entries: Sequence[e.Entry]) -> State:
    state = State()
    was_rewound = False
    for entry in entries:
        state.apply(entry)
        was_rewound = was_rewound or isinstance(entry.event, e.Rewound)
    if was_rewound:
        # Spending, settings and grants stand; only the conversation goes back.
        rewound = fold(surviving(entries, keep_messages=True))
        state.main, state.subagents, state.calls = rewound.main, rewound.subagents, rewound.calls
        if not rewound.turn or (state.turn and state.turn.seq != rewound.turn.seq):
            state.turn = rewound.turn
    return state


def surviving(entries: Sequence[e.Entry], *, keep_messages: bool = False) -> list[e.Entry]:
    """The entries that no rewind has taken back. Rewinding past a rewind cancels it."""
    kept: list[e.Entry] = []
    limit = float("inf")
    for entry in reversed(entries):
        if entry.seq < limit and isinstance(entry.event, e.Rewound):
            limit = entry.event.to
        elif entry.seq < limit or (keep_messages and isinstance(entry.event, e.UserMessage)):
            kept.append(entry)
    return kept[::-1]
