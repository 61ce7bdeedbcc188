"""Shows a session's events as they happen: what is final above, what is under way below."""

import time

from dex_agents_cli_core.chat.cards import (
    OutputTail,
    call_heading,
    message_card,
    proposal_card,
    short_title,
)
from dex_agents_cli_core.chat.lines import (
    ACCENT,
    BAD,
    DIM,
    GOOD,
    WARN,
    Line,
    cut,
    first_lines,
    indent,
    marked,
)
from dex_agents_cli_core.chat.screen import Screen
from dex_agents_cli_core.chat.status import duration
from dex_agents_cli_core.chat.stream import MarkdownStream
from dex_agents_cli_core.messages import Assistant, Reasoning
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent_tools import AskUser
from dex_agents_cli_core.session.conversation import Call
from dex_agents_cli_core.session.describe import result_words
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.text import one_line

LONG_TURN_SECONDS = 10
UNASKED_DIFF_LINES = 20
SHOWN_QUEUED = 3

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STYLES = {"reasoning": f"{DIM} italic", "text": ""}
_MARKS = {"succeeded": (GOOD, "✓ "), "failed": (BAD, "✗ "), "rejected": (WARN, "✗ ")}


class Transcript:
    def __init__(self, session: Session, screen: Screen, workspace: str) -> None:
        self.session, self.screen, self.workspace = session, screen, workspace
        self._streams: dict[str, MarkdownStream] = {}
        self._streamed_reasoning = False
        self._doing = ""
        self._argument_size = 0
        self._outputs: dict[str, OutputTail] = {}
        self._joined_at = time.time()
        self._introduced: set[str] = set()
        self.last_call = ""
        """The call whose lines end the scrollback, if any does."""

    def show(self, update: e.Entry | e.Live) -> None:
        if isinstance(update, e.Live):
            self._show_live(update)
        else:
            self._show_entry(update)
            self.screen.invalidate()

    def advance(self) -> None:
        # A follower may have missed some of the text, so it prints only finished replies.
        if self.session.ownership:
            for stream in self._streams.values():
                is_new = not stream.has_printed
                self._print(stream.advance(self.screen.width), apart=is_new)

    def activity(self) -> list[Line]:
        state, width = self.session.state, self.screen.width
        lines: list[Line] = []
        for stream in list(self._streams.values())[-1:]:
            lines += [*([] if stream.has_printed else [[]]), *stream.preview(width)]
        for ref, tail in list(self._outputs.items())[-1:]:
            if call := state.calls.get(ref):
                lines += self._nested(call, tail.lines(self.width_for(call)))
        if (turn := state.open_turn) and not state.is_parked:
            spinner = _SPINNER[int(time.time() * 10) % len(_SPINNER)]
            note = f" {duration(self._shown_seconds())} · Ctrl-C stops"
            lines += [[], cut([(ACCENT, f"{spinner} {self._verb()}"), (DIM, note)], width)]
        queued = list(state.queue.values()) if turn or not self.session.ownership else []
        for message in queued[:SHOWN_QUEUED]:
            when = "  ↳ steering: " if message.steer else "  ↳ next turn: "
            lines.append(
                cut([(DIM, when), ("", "/compact" * message.compact + message.text)], width)
            )
        if len(queued) > SHOWN_QUEUED:
            lines.append([(DIM, f"  ↳ and {len(queued) - SHOWN_QUEUED:,} more")])
        return lines

    def introduce(self, call: Call, lines: list[Line]) -> None:
        """Print the lines that stand for a call's start."""
        self._introduced.add(call.ref)
        is_tight = bool(self.last_call) and len(lines) <= 2 and not call.is_waiting
        self._print(self._nested(call, lines), apart=not is_tight)
        self.last_call = call.ref

    def width_for(self, call: Call) -> int:
        return self.screen.width - (4 if call.thread else 0)

    def _show_live(self, live: e.Live) -> None:
        if live.kind == "output":
            self._outputs.setdefault(live.call, OutputTail()).add(live.text)
        elif live.kind in ("retry", "warning"):
            text = live.text
            if live.kind == "retry" and not live.thread:
                if any(stream.has_printed for stream in self._streams.values()):
                    text += ". The unfinished reply above is discarded."
                self._forget_reply()
                self._doing = "Retrying"
            mark = "↻ " if live.kind == "retry" else "! "
            self._print(marked((WARN, mark), [(WARN, text)], self.screen.width), apart=True)
        elif live.thread:
            return
        elif live.kind == "compacting":
            self._doing = "Summarizing"
        elif live.kind == "arguments":
            self._argument_size += len(live.text)
            self._doing = f"Preparing a call ({self._argument_size:,} characters)"
        else:
            self._stream(live.kind, live.text)

    def _stream(self, kind: str, text: str) -> None:
        self._doing = "Thinking" if kind == "reasoning" else "Writing"
        if kind == "reasoning" and "text" in self._streams:
            return
        if kind not in self._streams:
            if self.session.ownership and "reasoning" in self._streams:
                self._finish_stream("reasoning")
                self._streamed_reasoning = True
            self._streams[kind] = MarkdownStream(_STYLES[kind])
        self._streams[kind].feed(text)

    def _finish_stream(self, kind: str, whole: str | None = None) -> None:
        stream = self._streams.pop(kind, None) or MarkdownStream(_STYLES[kind])
        is_new = not stream.has_printed
        self._print(stream.finish(self.screen.width, whole), apart=is_new)

    def _forget_reply(self) -> None:
        self._streams.clear()
        self._streamed_reasoning, self._doing, self._argument_size = False, "", 0

    def _show_entry(self, entry: e.Entry) -> None:
        state, width = self.session.state, self.screen.width
        match event := entry.event:
            case e.TurnStarted() | e.Steered() if state.turn:
                message = state.turn.steers.get(event.message, state.turn.message)
                self._print(message_card(message, width), apart=True)
            case e.Reply() if not entry.thread:
                self._show_reply(event.message)
            case e.ToolStarted() if event.call in state.calls:
                # A question introduces itself.
                if (call := state.calls[event.call]).request.name != AskUser.spec.name:
                    self._show_start(call)
            case e.ToolFinished() if event.call in state.calls:
                self._show_end(state.calls[event.call], event, entry.at)
            case e.Compacted():
                self._doing = ""
                whose = "a subagent's" if entry.thread else "the"
                self._note(f"Summarized {whose} conversation so far, to make room.")
            case e.Reminder(source="instructions") if event.path:
                self._note(f"Following the instructions in {event.path}")
            case e.Reminder(source="hook"):
                self._note(one_line(event.text, 300))
            case e.Rewound() if not self.session.ownership:
                self._note("The other command took the conversation back to an earlier turn.")
            case e.TurnEnded():
                self._show_turn_end(event, entry.at)

    def _show_reply(self, reply: Assistant) -> None:
        if not self._streamed_reasoning:
            thoughts = (block.text for block in reply.content if isinstance(block, Reasoning))
            streamed = self.session.ownership and "reasoning" in self._streams
            self._finish_stream("reasoning", None if streamed else "\n\n".join(thoughts))
        self._finish_stream("text", reply.text)
        self._forget_reply()

    def _show_start(self, call: Call) -> None:
        if call.ref in self._introduced:
            return
        width = self.width_for(call)
        lines = marked((ACCENT, "● "), call_heading(call, self.workspace), width)
        if call.proposed and call.proposed.proposal.format == "diff":
            lines += first_lines(proposal_card(call, self.workspace, width), UNASKED_DIFF_LINES)
        self.introduce(call, lines)

    def _show_end(self, call: Call, finished: e.ToolFinished, at: float) -> None:
        self._show_start(call)
        result, width = finished.result, self.width_for(call)
        words = result_words(result, 300)
        if call.answer and call.answer.text:
            words = call.answer.text[:300]
        elif call.decision and not call.decision.approved:
            words = ": ".join(filter(None, ("rejected", call.decision.reason[:300])))
        is_timed = call.started and not call.question and not self._began_before_a_crash(call)
        if is_timed and result.status != "outcome_unknown" and at - call.started_at >= 1:
            words += f" · {duration(at - call.started_at)}"
        if self.last_call != call.ref:
            words = f"{short_title(call, self.workspace)}: {words}"
        style, mark = _MARKS.get(result.status, (WARN, "? "))
        text = [(DIM if result.status == "succeeded" else style, words)]
        lines = self._outputs.pop(call.ref, OutputTail()).lines(width)
        lines += marked((style, f"  {mark}"), text, width)
        self._print(self._nested(call, lines))
        self.last_call = call.ref
        self._introduced.discard(call.ref)

    def _show_turn_end(self, ended: e.TurnEnded, at: float) -> None:
        for kind in list(self._streams):
            self._finish_stream(kind)
        self._forget_reply()
        self._outputs.clear()
        turn = self.session.state.turn
        seconds = self._elapsed(at)
        if ended.status == "failed":
            self.screen.complain(f"{ended.error}" + "\n/retry tries again." * ended.retryable)
        elif ended.status == "stopped":
            self.screen.say("■ Stopped.", WARN)
        elif turn and turn.message.compact and not turn.compacted:
            self._note("There is nothing to summarize yet.")
        elif turn and not turn.message.compact and not turn.text.strip():
            self._note("The model ended its turn with no text.")
        elif seconds >= LONG_TURN_SECONDS:
            self._note(f"Took {duration(seconds)}")
        if seconds >= LONG_TURN_SECONDS and ended.status != "stopped":
            self.screen.bell()

    def _verb(self) -> str:
        if self.session.state.stop_requested:
            return "Stopping"
        call = self._running_call()
        return f"Running {call.request.name}" if call else self._doing or "Working"

    def _running_call(self) -> Call | None:
        return next((call for call in self.session.state.open_calls if call.started), None)

    def _began_before_a_crash(self, call: Call) -> bool:
        return bool(self.session.ownership) and call.started_at < self._joined_at

    def _shown_seconds(self) -> float:
        """Those of the call that the line names, or else of the turn."""
        if (call := self._running_call()) and not self._began_before_a_crash(call):
            return time.time() - call.started_at
        return self._elapsed(time.time())

    def _elapsed(self, now: float) -> float:
        """A resumed turn may have begun days ago."""
        turn = self.session.state.turn
        return now - max(turn.started_at if turn else 0, self._joined_at)

    def _nested(self, call: Call, lines: list[Line]) -> list[Line]:
        return indent(lines, (DIM, "  │ "), (DIM, "  │ ")) if call.thread else lines

    def _note(self, text: str) -> None:
        self.last_call = ""
        self.screen.say(text)

    def _print(self, lines: list[Line], *, apart: bool = False) -> None:
        if lines:
            self.last_call = ""
            self.screen.print(lines, apart=apart)
