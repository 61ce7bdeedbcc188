"""Everything that can happen in a session. These types are the journal's format."""

import shlex
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from dex_agents_cli_core.messages import Assistant, Effect, Image, Record, ToolResult, Usage
from dex_agents_cli_core.tools.base import Proposal

FORMAT_VERSION = 1

Mode = Literal["read-only", "ask", "edits", "full-auto", "bypass"]
Moment = Literal["before", "after"]
TurnStatus = Literal["completed", "stopped", "failed"]


class Origin(Record, frozen=True):
    """Where a session runs. Only a command with the same `environment` may own it."""

    harness: str
    environment: str
    host: str
    user: str
    config: str
    workspace: str
    resume_command: str
    """The command line, without `--resume ID`, that reaches this environment."""
    efforts: tuple[str, ...] = ()

    def resume_line(self, session_id: str) -> str:
        return f"{self.resume_command} --resume {shlex.quote(session_id)}"


class TurnOptions(Record, frozen=True):
    """What a caller asks of one turn. Stored with the message, so a resumed turn keeps it."""

    model: str | None = None
    reasoning_effort: str | None = None
    system_prompt: str | None = None
    append_system_prompt: str | None = None
    only_tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    max_model_calls: int | None = None
    max_cost_usd: float | None = None
    output_schema: dict[str, Any] | None = None


# Requests: anyone may append these.


class UserMessage(Record, frozen=True, tag="message"):
    """With neither text nor images, it asks the model to carry on."""

    text: str = ""
    images: tuple[Image, ...] = ()
    steer: bool = False
    """Join the open turn before its next model call, instead of waiting for it to end."""
    compact: bool = False
    """Summarize the conversation instead of answering; `text` says what to keep."""
    mode: Mode | None = None
    options: TurnOptions = TurnOptions()
    by: str = ""


class Withdrawn(Record, frozen=True, tag="withdrawn"):
    """Takes back a message that no turn has taken."""

    message: int
    by: str = ""


class Decision(Record, frozen=True, tag="decision"):
    call: str
    proposal: int
    """The `call_proposed` entry, which fixes the arguments, the target and the environment."""
    approved: bool
    reason: str = ""
    always: Literal["command", "tool"] | None = None
    by: str = ""


class Answer(Record, frozen=True, tag="answer"):
    call: str
    text: str | None
    """None declines the question."""
    by: str = ""


class Stop(Record, frozen=True, tag="stop"):
    by: str = ""


class SettingsChanged(Record, frozen=True, tag="settings"):
    settings: dict[str, Any]
    by: str = ""


# Facts: the session's creator or its owner appends these.


class SessionStarted(Record, frozen=True, tag="session_started"):
    origin: Origin


class Adopted(Record, frozen=True, tag="adopted"):
    origin: Origin


class Forked(Record, frozen=True, tag="forked"):
    source: str


class TurnStarted(Record, frozen=True, tag="turn_started"):
    message: int


class Steered(Record, frozen=True, tag="steered"):
    message: int


class SubagentStarted(Record, frozen=True, tag="subagent_started"):
    prompt: str


class Reminder(Record, frozen=True, tag="reminder"):
    """Text for the model that the user did not type."""

    text: str
    source: Literal["instructions", "hook", "output_schema", "undo"]
    path: str = ""
    """The instruction file. These reminders outlive compaction."""


class Reply(Record, frozen=True, tag="reply"):
    """Its calls are named `SEQ.POSITION`, after this entry."""

    message: Assistant
    duration_ms: int = 0


class CallProposed(Record, frozen=True, tag="call_proposed"):
    call: str
    proposal: Proposal
    asks: bool = False
    reason: str = ""
    """Why this call asks even if others like it are allowed. "Always" cannot cover such a call."""
    command: str | None = None
    sandboxed: bool = False
    """It was proposed under full-auto, so approving it approves no more than the sandbox."""


class QuestionAsked(Record, frozen=True, tag="question"):
    call: str
    question: str
    choices: tuple[str, ...] = ()
    allows_free_text: bool = True


class ToolStarted(Record, frozen=True, tag="tool_started"):
    call: str
    effect: Effect


class ToolFinished(Record, frozen=True, tag="tool_finished"):
    call: str
    result: ToolResult
    malformed: bool = False
    """The call named no tool, or its arguments were not a JSON object."""


class Compacted(Record, frozen=True, tag="compacted"):
    summary: str
    through: int
    """The summary stands for the conversation up to and including this entry."""
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    forgotten: tuple[str, ...] = ()
    """Instruction files that there is no room to keep."""


class TurnEnded(Record, frozen=True, tag="turn_ended"):
    status: TurnStatus
    error: str | None = None
    structured: Any = None
    retryable: bool = False
    """The model could not be reached, so the message still waits for its answer."""


class FileVersion(Record, frozen=True):
    blob: str
    mode: int


class Checkpoint(Record, frozen=True, tag="checkpoint"):
    """One file, or with no path the whole workspace, before or after the turn changes it."""

    moment: Moment
    path: str = ""
    """Relative to the workspace and percent-encoded, since a name need not be text."""
    version: FileVersion | None = None
    snapshot: str = ""
    foreign: tuple[str, ...] = ()
    """Paths that changed while the session had no owner, so not by its doing."""


class FileChange(Record, frozen=True):
    path: str
    old: FileVersion | None
    new: FileVersion | None


class RestoreStarted(Record, frozen=True, tag="restore_started"):
    """Committed before an undo touches a file, so that the next owner can finish it."""

    to: int | None
    """Where the conversation goes back to, if it does."""
    files: tuple[FileChange, ...] = ()
    folder_modes: dict[str, int] = msgspec.field(default_factory=dict)


class RestoreFinished(Record, frozen=True, tag="restore_finished"):
    left_alone: tuple[str, ...] = ()


class Rewound(Record, frozen=True, tag="rewound"):
    """The conversation is again what it was just before entry `to`."""

    to: int


Event = (
    UserMessage
    | Withdrawn
    | Decision
    | Answer
    | Stop
    | SettingsChanged
    | SessionStarted
    | Adopted
    | Forked
    | TurnStarted
    | Steered
    | SubagentStarted
    | Reminder
    | Reply
    | CallProposed
    | QuestionAsked
    | ToolStarted
    | ToolFinished
    | Compacted
    | TurnEnded
    | Checkpoint
    | RestoreStarted
    | RestoreFinished
    | Rewound
)


class Entry(Record, frozen=True):
    v: int
    seq: int
    at: float
    event: Event
    thread: str = ""
    """Empty for the main conversation; for a subagent's, the call that started it."""


class Live(Record, frozen=True):
    """What viewers see while work is under way. It is never stored and may be lost."""

    kind: Literal["text", "reasoning", "arguments", "output", "retry", "compacting", "warning"]
    """`retry` also voids the reply that has streamed so far."""
    text: str
    thread: str = ""
    call: str = ""
    after: int = 0
    """The latest entry when it was sent, which orders it for viewers in other processes."""


def unique_key(event: Event) -> str | None:
    """The journal refuses a second event with the same key, whoever appends it."""
    match event:
        case ToolStarted() | ToolFinished() | QuestionAsked() | Answer():
            return f"{event_type(event)}:{event.call}"
        case Decision():
            return f"decision:{event.proposal}"
        case TurnStarted() | Steered() | Withdrawn():
            return f"taken:{event.message}"
        case SessionStarted():
            return "session_started"
    return None


def images_in(entries: Iterable[Entry]) -> set[Image]:
    images: set[Image] = set()
    for entry in entries:
        if isinstance(entry.event, UserMessage):
            images.update(entry.event.images)
        elif isinstance(entry.event, ToolFinished):
            images.update(entry.event.result.images)
    return images


def event_type(event: Event) -> str:
    return str(event.__struct_config__.tag)


decode_entry = msgspec.json.Decoder(Entry).decode
