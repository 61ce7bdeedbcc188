"""Puts the calls that wait for a person to the user, one at a time, and reads the answers."""

import re
from typing import Literal

from dex_agents_cli_core.chat.cards import call_heading, proposal_card, short_title
from dex_agents_cli_core.chat.composer import Ask
from dex_agents_cli_core.chat.lines import ACCENT, BOLD, DIM, WARN, Line, marked
from dex_agents_cli_core.chat.transcript import Transcript
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.state import State
from dex_agents_cli_core.text import one_line

Always = Literal["command", "tool"] | None

_QUESTION_LABEL = "Answer"
_REJECTION = re.compile(r"(?:n(?:[\s,.:;!]+|$)|no(?:\s*[,.:;!]+\s*|$)|(?=no\s))(.*)", re.I | re.S)


class Asking:
    def __init__(self, transcript: Transcript, user: str) -> None:
        self._transcript, self._user = transcript, user
        self._session, self._screen = transcript.session, transcript.screen

    def advance(self) -> None:
        session, composer = self._session, self._screen.composer
        # An owner may find that its own mode lets a call run, and never hold it.
        waiting = [
            call
            for call in session.state.waiting
            if not session.ownership or call.ref in session.held
        ]
        current = composer.ask
        if current and any(_is_about(current, call) for call in waiting):
            if self._transcript.last_call != current.call.ref and not current.subject:
                title = short_title(current.call, self._transcript.workspace)
                current.subject = f"For {title}, further up:"
        elif waiting:
            composer.offer(self._present(waiting[0]))
            self._screen.bell()
        elif current:
            composer.offer(None)

    async def answer(self, ask: Ask, text: str) -> None:
        """Raises UsageError if the text is no answer."""
        call, session = ask.call, self._session
        if not _is_about(ask, call):
            accepted = False
        elif call.question and not call.awaits_decision:
            accepted = await session.answer(call, text.strip() or None, by=self._user)
        elif (word := text.strip().lower()) in (approvals := _approvals(call)):
            accepted = await session.decide(call, True, always=approvals[word], by=self._user)
        elif rejection := _REJECTION.fullmatch(text.strip()):
            accepted = await session.decide(call, False, reason=rejection[1], by=self._user)
        else:
            raise UsageError("Type y or n, then Enter.")
        if not accepted:
            self._screen.say("That was already answered elsewhere.")

    def _present(self, call: Call) -> Ask:
        width, mark = self._transcript.width_for(call), (f"{WARN} {BOLD}", "? ")
        if call.question and call.awaits_answer:
            question = call.question
            lines = marked(mark, [(BOLD, question.question)], width)
            for number, choice in enumerate(question.choices, 1):
                lines += marked((ACCENT, f"  {number}. "), [("", choice)], width)
            kinds = ["a number"] * bool(question.choices)
            kinds += ["your answer"] * (question.allows_free_text or not question.choices)
            hint = f"Type {' or '.join(kinds)}. An empty line declines."
            self._transcript.introduce(call, lines)
            return Ask(call, call.proposed_seq, [[(DIM, hint)]], _QUESTION_LABEL)
        assert call.proposed is not None
        is_command = call.proposed.proposal.format == "command"
        workspace = self._transcript.workspace
        heading = call_heading(call, workspace)[: 1 if is_command else 2]
        lines = marked(mark, heading, width) + proposal_card(call, workspace, width)
        if call.proposed.reason:
            lines += marked((WARN, "  ! "), [(WARN, call.proposed.reason)], width)
        self._transcript.introduce(call, lines)
        hints = [_keys_line(call)]
        if len(lines) > self._screen.output.get_size().rows - 5:
            hints.insert(0, [(WARN, f"This takes {len(lines):,} lines: scroll up to read it all.")])
        return Ask(call, call.proposed_seq, hints, "Approve?")


def is_early_answer(text: str, state: State) -> bool:
    """It was meant for an approval that was not yet on the screen, and is no message."""
    word = text.strip().lower()
    if word in ("yes", "no"):
        return bool(state.waiting)
    return word in ("y", "n", "a", "t") and state.open_turn is not None


def _is_about(ask: Ask, call: Call) -> bool:
    is_same_kind = (ask.label == _QUESTION_LABEL) == (call.question is not None)
    return ask.call.ref == call.ref and ask.proposal == call.proposed_seq and is_same_kind


def _approvals(call: Call) -> dict[str, Always]:
    words: dict[str, Always] = {"y": None, "yes": None}
    if call.proposed and not call.proposed.reason:
        if call.proposed.command is None:
            words["a"] = words["always"] = "tool"
        else:
            words["a"] = words["always"] = "command"
            words["t"] = "tool"
    return words


def _keys_line(call: Call) -> Line:
    keys, approvals = {"y": "yes", "n": "no (add why)"}, _approvals(call)
    if "t" in approvals:
        keys |= {"a": "always this command", "t": "any command (this session)"}
    elif "a" in approvals:
        keys["a"] = f"always {one_line(call.request.name, 40)} (this session)"
    line: Line = []
    for key, meaning in keys.items():
        # A no-break space keeps each key beside its meaning.
        line += [(DIM, " · "), (BOLD, key), (DIM, f"\xa0{meaning}")]
    return line[1:]
