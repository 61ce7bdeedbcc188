"""Turns a session's entries and live output into the updates that an editor shows."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dex_agents_cli_core.acp.channel import Json
from dex_agents_cli_core.acp.content import image_block, text_block
from dex_agents_cli_core.acp.editor import aside, chunk, new_message_id
from dex_agents_cli_core.acp.tool_calls import LONGEST_OUTPUT, ShownCall
from dex_agents_cli_core.messages import Assistant, Reasoning
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.state import surviving

OUTPUT_SECONDS = 0.1
"""Each update holds all of a call's output again, so they come no more often than this."""
VOIDED = "The unfinished answer above was discarded."


@dataclass
class _Stream:
    speaker: str
    id: str = field(default_factory=new_message_id)
    pieces: list[str] = field(default_factory=list)


class Transcript:
    def __init__(self, workspace: Path, emit: Callable[[Json], None]) -> None:
        self.calls: dict[str, ShownCall] = {}
        self._workspace, self._emit = workspace, emit
        self._messages: dict[int, e.UserMessage] = {}
        self._text, self._thought = _Stream("agent_message"), _Stream("agent_thought")
        self._due: set[str] = set()

    def replay(self, entries: Sequence[e.Entry]) -> list[Json]:
        """The conversation as it stands, with each call once, in its latest state."""
        updates: list[Json] = []
        calls: dict[str, Json] = {}

        def collect(update: Json) -> None:
            if update["sessionUpdate"] == "tool_call_update":
                calls[update["toolCallId"]].update(update, sessionUpdate="tool_call")
                return
            updates.append(update)
            if update["sessionUpdate"] == "tool_call":
                calls[update["toolCallId"]] = update

        self.calls.clear()
        arriving = self._thought, self._text
        self._next_reply()
        emit, self._emit = self._emit, collect
        for entry in surviving(entries, keep_messages=True):
            self.show(entry)
        self._emit = emit
        self._thought, self._text = arriving
        so_far = (
            chunk(s.speaker, text_block("".join(s.pieces)), s.id) for s in arriving if s.pieces
        )
        return [*updates, *so_far]

    def show(self, entry: e.Entry) -> None:
        match event := entry.event:
            case e.UserMessage():
                self._messages[entry.seq] = event
            case e.TurnStarted() | e.Steered() if event.message in self._messages:
                self._show_message(self._messages.pop(event.message))
            case e.Reply():
                self._show_reply(entry, event.message)
            case e.CallProposed() if event.call in self.calls:
                self._change(event.call, self.calls[event.call].propose(event.proposal))
            case e.ToolStarted() if event.call in self.calls:
                self._change(event.call, {"status": "in_progress"})
            case e.ToolFinished() if event.call in self.calls:
                self._change(event.call, self.calls.pop(event.call).finish(event.result))
            case e.Compacted() if not entry.thread:
                self._emit(aside("The earlier conversation was summarized."))
            case e.TurnEnded():
                self._next_reply()
                if event.error:
                    self._emit(aside(f"The turn failed: {event.error}"))

    def show_live(self, live: e.Live) -> None:
        if live.kind == "output":
            self._add_output(live.call, live.text)
        elif live.thread:
            if live.kind == "retry" and live.thread in self.calls:
                self.calls[live.thread].output = ""
            if live.kind == "text":
                self._add_output(live.thread, live.text)
        elif live.kind == "text":
            self._add(self._text, live.text)
        elif live.kind == "reasoning":
            self._add(self._thought, live.text)
        elif live.kind == "retry":
            self._void()

    def _show_message(self, message: e.UserMessage) -> None:
        text = f"/compact {message.text}".strip() if message.compact else message.text
        message_id = new_message_id()
        for block in (*[text_block(text)] * bool(text), *map(image_block, message.images)):
            self._emit(chunk("user_message", block, message_id))

    def _show_reply(self, entry: e.Entry, reply: Assistant) -> None:
        if entry.thread in self.calls:
            self.calls[entry.thread].output = ""
            self._add_output(entry.thread, reply.text)
        elif not entry.thread:
            if not reply.text.startswith("".join(self._text.pieces)):
                self._void()
            thought = "".join(b.text for b in reply.content if isinstance(b, Reasoning))
            for stream, whole in ((self._thought, thought), (self._text, reply.text)):
                if whole.startswith(streamed := "".join(stream.pieces)):
                    self._add(stream, whole[len(streamed) :])
            self._next_reply()
        for position, request in enumerate(reply.calls):
            ref = f"{entry.seq}.{position}"
            call = self.calls[ref] = ShownCall(request, self._workspace, bool(entry.thread))
            self._emit({"sessionUpdate": "tool_call", "toolCallId": ref} | call.introduce())

    def _add(self, stream: _Stream, text: str) -> None:
        if text:
            stream.pieces.append(text)
            self._emit(chunk(stream.speaker, text_block(text), stream.id))

    def _void(self) -> None:
        """The protocol cannot take text back, so say that it does not count."""
        if streamed := "".join(self._text.pieces):
            if sum(line.lstrip().startswith("```") for line in streamed.split("\n")) % 2:
                self._add(self._text, "\n```")
            self._emit(aside(VOIDED))
        self._next_reply()

    def _next_reply(self) -> None:
        self._text, self._thought = _Stream("agent_message"), _Stream("agent_thought")

    def _add_output(self, ref: str, text: str) -> None:
        if call := self.calls.get(ref):
            call.output = (call.output + text)[-LONGEST_OUTPUT:]
            if not self._due:
                asyncio.get_running_loop().call_later(OUTPUT_SECONDS, self._show_output)
            self._due.add(ref)

    def _show_output(self) -> None:
        for ref in self._due & self.calls.keys():
            self._change(ref, self.calls[ref].progress())
        self._due.clear()

    def _change(self, ref: str, fields: Json) -> None:
        if fields:
            self._emit({"sessionUpdate": "tool_call_update", "toolCallId": ref} | fields)
