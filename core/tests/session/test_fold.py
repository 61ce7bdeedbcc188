"""Random sessions, built from every step that a runner or a person could take next."""

import json
import random
import re

import pytest

from dex_agents_cli_core.encoding import encode_json
from dex_agents_cli_core.messages import (
    Assistant,
    Image,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    ToolReturn,
    User,
)
from dex_agents_cli_core.models.seam import Route
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.compaction import older_items
from dex_agents_cli_core.session.history import History, images_to_show, with_usable_call_ids
from dex_agents_cli_core.session.journal.summary import Summary, summarize
from dex_agents_cli_core.session.state import State, fold
from dex_agents_cli_core.session.stopping import abandoned
from dex_agents_cli_core.tools.base import Proposal

ORIGIN = e.Origin("example", "here", "host", "user", "/c.yaml", "/w", "dex-agents-example")
TEXTS = ["", " \n", "plain", "\0\x1b[2J", "\ud800", "长" * 300]
ARGUMENTS = [
    "",
    "{}",
    '{"a": 1}',
    '{"a": ',
    "[1]",
    "null",
    '{"a": NaN}',
    '{"a":"\\ud800"}',
    "[" * 5000,
]
ROUTES = [Route("one", "m"), Route("two", "m", images_in_results=True)]


class RandomSession:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.entries, self.state, self.summary = [], State(), Summary("s")
        self.add(e.SessionStarted(ORIGIN))

    def add(self, event, thread=""):
        entry = e.decode_entry(encode_json(e.Entry(1, len(self.entries) + 1, 0, event, thread)))
        self.entries.append(entry)
        self.summary = summarize(self.summary, entry)
        if isinstance(event, e.Rewound):
            self.state = fold(self.entries)
        else:
            self.state.apply(entry)

    def step(self):
        state, pick, roll = self.state, self.random.choice, self.random.random()
        if roll < 0.08 or (state.is_idle and roll < 0.8):
            self.add(e.UserMessage(pick(TEXTS), self.images(), steer=pick([True, False])))
        elif roll < 0.10:
            self.add(pick([e.Stop(), e.Adopted(ORIGIN)]))
        elif roll < 0.12 and state.queue:
            self.add(e.Withdrawn(pick(list(state.queue))))
        elif state.is_idle:
            points = [x.seq for x in self.entries if isinstance(x.event, e.TurnStarted | e.Rewound)]
            if points:
                self.add(e.Rewound(pick(points)))
        elif not state.open_turn:
            self.add(e.TurnStarted(next(iter(state.queue))))
        elif state.stop_requested or state.main.is_answered:
            for event in [abandoned(call, "Stopped.") for call in state.open_calls]:
                self.add(event)
            self.add(e.TurnEnded("stopped"))
        else:
            self.advance(state.main)

    def advance(self, conversation):
        pick, thread = self.random.choice, conversation.thread
        steers = [seq for seq, message in self.state.queue.items() if message.steer]
        if conversation.open_calls:
            self.advance_call(pick([c for c in conversation.calls if not c.finished]))
        elif steers and not thread:
            self.add(e.Steered(steers[0]))
        elif self.random.random() < 0.1 and (
            old := older_items(conversation, 2000, everything=False)
        ):
            self.add(e.Compacted("summary", old[-1].seq), thread)
        else:
            blocks = [self.block() for _ in range(self.random.randrange(4))]
            reply = Assistant(tuple(blocks), provider=pick(ROUTES).provider)
            self.add(e.Reply(with_usable_call_ids(reply, conversation)), thread)

    def advance_call(self, call):
        pick, roll, child = (
            self.random.choice,
            self.random.random(),
            self.state.subagents.get(call.ref),
        )
        if child and not child.is_answered:
            self.advance(child)
        elif call.awaits_decision:
            self.add(e.Decision(call.ref, call.proposed_seq, pick([True, False])), call.thread)
        elif roll < 0.2 and not (call.proposed or call.started):
            self.add(e.CallProposed(call.ref, Proposal(), asks=True), call.thread)
        elif roll < 0.6 and not call.started:
            self.add(e.ToolStarted(call.ref, "read"), call.thread)
        elif roll < 0.3 and call.started and not child and not call.thread:
            self.add(e.SubagentStarted("look"), call.ref)
        elif roll > 0.9:
            self.add(e.Reminder("note", "instructions", pick(["a", "b"])), call.thread)
        else:
            self.add(
                e.ToolFinished(call.ref, ToolResult(pick(TEXTS), images=self.images())), call.thread
            )

    def block(self):
        pick = self.random.choice
        call = ToolCall(
            pick(["", "same", "bad id!", "x" * 80, "call_dex_1"]),
            pick(["read", "", "a.b c", "9" * 99]),
            pick(ARGUMENTS),
            pick([None, "signed"]),
        )
        return pick([Text(pick(TEXTS)), Reasoning(pick(TEXTS), signature="signed"), call, call])

    def images(self):
        sizes = [
            self.random.choice([10, 3_000_000]) for _ in range(self.random.choice([0, 0, 0, 7]))
        ]
        return tuple(Image(self.random.randbytes(8).hex(), "image/png", size) for size in sizes)


def assert_valid(history, route):
    assert isinstance(history[0], User) and not isinstance(history[-1], Assistant)
    unanswered, ids, images = [], set(), []
    for message in history:
        if isinstance(message, ToolReturn):
            assert message.call_id == unanswered.pop(0) and message.text.strip()
            assert route.images_in_results or not message.images
            images += message.images
            continue
        assert not unanswered and message.content
        assert not isinstance(message.content[-1], Reasoning)
        for block in message.content:
            if isinstance(block, Image):
                images.append(block)
                continue
            assert block.signature is None or message.provider == route.provider
            if isinstance(block, Text):
                assert block.text.strip()
            elif isinstance(block, ToolCall):
                assert re.fullmatch(r"[\w-]{1,40}", block.id) and block.id not in ids
                assert re.fullmatch(r"[A-Za-z_][\w-]{0,63}", block.name)
                assert isinstance(json.loads(block.arguments), dict)
                ids.add(block.id)
                unanswered.append(block.id)
    assert not unanswered
    assert len(images) <= 20 and sum(image.size for image in images) <= 14_000_000


@pytest.mark.parametrize("seed", range(25))
def test_any_session_gives_a_valid_history_and_a_true_summary(seed):
    session, kept, route = RandomSession(seed), History(), ROUTES[seed % 2]
    checked = 0
    for _ in range(400):
        session.step()
        state, summary = session.state, session.summary
        assert (summary.queued, summary.turn_open) == (len(state.queue), bool(state.open_turn))
        assert (summary.status == "waiting") == bool(state.waiting)
        assert summary.stopping == state.stop_requested
        if state.open_turn and not state.main.open_calls and not state.main.is_answered:
            shown = {position for position, _ in images_to_show(state.main)}
            history = kept.build(state.main, route, shown)
            assert history == History().build(state.main, route, shown)
            assert_valid(history, route)
            checked += 1
    assert checked > 20
    assert fold(session.entries) == session.state


def test_rewinding_past_a_rewind_brings_the_conversation_back():
    session = RandomSession(0)
    for text in ("one", "two"):
        session.add(e.UserMessage(text))
        session.add(e.TurnStarted(session.state.seq))
        session.add(e.Reply(Assistant((Text(text),))))
        session.add(e.TurnEnded("completed"))
    whole = session.state.main.items.copy()

    session.add(e.Rewound(session.state.turn.seq))
    assert session.state.main.items == whole[:2]
    assert session.state.spending.model_calls == 2

    session.add(e.Rewound(session.state.seq))
    assert session.state.main.items == whole
