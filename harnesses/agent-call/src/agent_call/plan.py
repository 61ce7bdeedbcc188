"""Turns a spec into a command line. Planning reads and writes nothing."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal

import msgspec

from agent_call.parsing import Parser, plain_text
from agent_call.spec import CallSpec, OutputFormat, SpecError, checked
from dex_agents_cli_core.messages import Record

TMP_TOKEN = "{{agent-call-tmp}}"
"""Stands, in arguments and variables, for the folder that will hold a plan's temp files."""

MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit for one argument.

Support = Literal["native", "approximated", "emulated", "dropped"]

# Rules run in this order. Resuming is late because codex spells it as a subcommand.
FIELDS = {
    "model": "model",
    "effort": "effort",
    "systemPrompt": "system_prompt",
    "appendSystemPrompt": "append_system_prompt",
    "permissions.mode": "permissions.mode",
    "permissions.allowTools": "permissions.allow_tools",
    "permissions.denyTools": "permissions.deny_tools",
    "context.files": "context.files",
    "context.dirs": "context.dirs",
    "context.text": "context.text",
    "output.format": "output.format",
    "output.schema": "output.schema",
    "mcp.servers": "mcp.servers",
    "plugins.dirs": "plugins.dirs",
    "plugins.urls": "plugins.urls",
    "budgetUsd": "budget_usd",
    "limits.maxTurns": "limits.max_turns",
    "session.id": "session.id",
    "session.persist": "session.persist",
    "session.resume": "session.resume",
    "session.continueLast": "session.continue_last",
}


class CapabilityNote(Record, frozen=True):
    """How a field fared. A field with no note is native."""

    field: str
    support: Support
    detail: str


class TempFile(Record, frozen=True):
    name: str
    content: str


class ProjectFile(Record, frozen=True):
    """Permission rules that stand in a JSON file of the working directory while the call runs."""

    path: str
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()


class PlannedCall(Record, frozen=True):
    agent: str
    argv: tuple[str, ...]
    stdin: str | None
    env: dict[str, str]
    """What is added to the caller's environment."""
    cwd: str | None
    format: OutputFormat
    temp_files: tuple[TempFile, ...]
    project_files: tuple[ProjectFile, ...]
    notes: tuple[CapabilityNote, ...]


class Draft:
    """A plan while the adapter's rules are filling it in."""

    def __init__(self, agent: str, spec: CallSpec) -> None:
        self.agent = agent
        self.spec = spec
        self.field = "prompt"
        self.args: list[str] = []
        self.stdin: str | None = None
        self.env = dict(spec.env)
        self.temp_files: list[TempFile] = []
        self.project_files: list[ProjectFile] = []
        self.notes: list[CapabilityNote] = []
        self.before_prompt: list[str] = []
        self.after_prompt: list[str] = []
        self.gathered: dict[str, Any] = {}
        """For what several fields add up to, such as one list of tools."""

    def note(self, support: Support, detail: str) -> None:
        self.notes.append(CapabilityNote(self.field, support, detail))

    def option(self, flag: str, value: str) -> None:
        self.args += [f"{flag}={value}"] if value.startswith("-") else [flag, value]

    def temp_file(self, name: str, content: str) -> str:
        self.temp_files.append(TempFile(name, content))
        return f"{TMP_TOKEN}/{name}"

    def secret_variable(self, value: str) -> str:
        """Pass a value in the environment, where other users cannot read it. Returns its name."""
        name = f"AGENT_CALL_VALUE_{len(self.env)}"
        self.env[name] = value
        return name


Rule = Callable[[Draft, Any], object]


class Adapter(msgspec.Struct, frozen=True):
    """All that is particular to one agent CLI."""

    name: str
    command: tuple[str, ...]
    rules: Mapping[str, Rule]
    """By field. "prompt" runs last, with the whole prompt. A field with no rule is dropped."""
    parse: Parser
    """For every format but text."""
    args: tuple[str, ...] = ()
    default_format: OutputFormat = "stream-json"
    parse_text: Parser = plain_text
    version_pattern: str = ""
    """What `--version` must print, where the command's name alone proves nothing."""
    other_commands: Sequence[tuple[str, ...]] = ()
    """Detection tries these next."""
    needs_interrupt: bool = False
    """Only SIGINT ends its turn. After SIGTERM, a later run would carry the turn on."""


def plan_call(adapter: Adapter, spec: CallSpec | Mapping[str, Any]) -> PlannedCall:
    """Raises SpecError if the spec is wrong or cannot be put on this agent's command line."""
    spec = checked(spec)
    output_format = spec.output.format or adapter.default_format
    draft = Draft(adapter.name, spec)
    values = _given_values(spec)
    if "output.format" in adapter.rules:
        values["output.format"] = output_format
    for field in filter(values.__contains__, FIELDS):
        _apply(draft, field, adapter.rules.get(field, _drop), values[field])
    prompt = "\n\n".join([*draft.before_prompt, spec.prompt, *draft.after_prompt])
    _apply(draft, "prompt", adapter.rules["prompt"], prompt)
    _apply(draft, "extraArgs", lambda _, extra: draft.args.extend(extra), spec.extra_args)
    _require_passable("env", [f"{name}={value}" for name, value in draft.env.items()], adapter.name)
    _require_passable("cwd", [spec.cwd or ""], adapter.name)
    for file in draft.temp_files:
        if not file.name or any(part in file.name for part in ("/", "\\", "..", "\0")):
            raise SpecError(f"the temp file {file.name!r} needs a plain file name")
    return PlannedCall(
        adapter.name,
        (*adapter.command, *adapter.args, *draft.args),
        draft.stdin,
        draft.env,
        spec.cwd,
        output_format,
        tuple(draft.temp_files),
        tuple(draft.project_files),
        tuple(draft.notes),
    )


def _given_values(spec: CallSpec) -> dict[str, Any]:
    unset = CallSpec("")
    values = {}
    for field, attribute in FIELDS.items():
        value, default = map(attrgetter(attribute), (spec, unset))
        if value != default and value not in ("", []):
            values[field] = value
    return values


def _apply(draft: Draft, field: str, rule: Rule, value: Any) -> None:
    draft.field = field
    known = len(draft.args)
    rule(draft, value)
    _require_passable(field, draft.args[known:], draft.agent)


def _drop(draft: Draft, _value: Any) -> None:
    draft.note("dropped", f"{draft.agent} has no way to set this")


def _require_passable(field: str, texts: Sequence[str], agent: str) -> None:
    for text in texts:
        if "\0" in text:
            raise SpecError(f"{field}: a NUL character cannot be passed to {agent}")
        if (size := len(text.encode())) > MAX_ARGUMENT_BYTES:
            raise SpecError(
                f"{field}: {agent} takes this as an argument or variable, which holds "
                f"{MAX_ARGUMENT_BYTES:,} bytes, and this is {size:,}. Put it in a context file."
            )
