"""One call, in terms that fit any agent. In JSON and YAML the keys are camelCase."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from dex_agents_cli_core.errors import UsageError

EffortLevel = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORT_LEVELS: tuple[EffortLevel, ...] = get_args(EffortLevel)
PermissionMode = Literal["read-only", "edits", "full-auto", "bypass"]
OutputFormat = Literal["text", "json", "stream-json"]

DEFAULT_MAX_OUTPUT_BYTES = 64 * 1024 * 1024


def _text(pattern: str, expected: str) -> Meta:
    return Meta(pattern=pattern, extra_json_schema={"x-expected": expected})


# A name travels as an argument, where a leading dash would make it a flag.
Name = Annotated[str, _text(r"^[^-\s]", "a name that starts with no dash or space")]
Filled = Annotated[str, Meta(min_length=1)]
Variable = Annotated[str, _text(r"^[A-Za-z_][A-Za-z0-9_]*$(?!\n)", "a variable's name")]
ServerName = Annotated[str, _text(r"^[A-Za-z0-9_-]+$(?!\n)", "letters, digits, _ and - only")]
Count = Annotated[int, Meta(gt=0)]
Amount = Annotated[float, Meta(gt=0)]


class SpecError(UsageError, ValueError):
    """The spec is wrong, or this agent cannot be given it. Nothing was run."""


class Section(
    msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, rename="camel"
):
    pass


class PermissionSpec(Section, frozen=True):
    mode: PermissionMode | None = None
    allow_tools: Sequence[Name] = ()
    deny_tools: Sequence[Name] = ()


class ContextSpec(Section, frozen=True):
    files: Sequence[Filled] = ()
    dirs: Sequence[Filled] = ()
    text: str | None = None


class OutputSpec(Section, frozen=True):
    format: OutputFormat | None = None
    schema: dict[str, Any] | None = None


class SessionSpec(Section, frozen=True):
    resume: Name | None = None
    continue_last: bool = False
    id: Name | None = None
    persist: bool = True

    def __post_init__(self) -> None:
        if sum(map(bool, (self.resume, self.continue_last, self.id))) > 1:
            raise SpecError("a session takes only one of resume, continueLast and id")


class McpServer(Section, frozen=True):
    """A program to start (command, args, env) or an address (url, headers)."""

    command: Filled | None = None
    args: Sequence[str] = ()
    env: Mapping[Variable, str] = {}
    url: Filled | None = None
    headers: Mapping[str, str] = {}
    type: Literal["stdio", "http", "sse"] | None = None

    def __post_init__(self) -> None:
        local = self.command or self.args or self.env or self.type == "stdio"
        remote = self.url or self.headers or self.type in ("http", "sse")
        if (local and remote) or not (self.command or self.url):
            raise SpecError("an MCP server takes command (with args, env) or url (with headers)")


class McpSpec(Section, frozen=True):
    servers: Mapping[ServerName, McpServer] = {}


class PluginSpec(Section, frozen=True):
    dirs: Sequence[Filled] = ()
    urls: Sequence[Name] = ()


class LimitsSpec(Section, frozen=True):
    max_turns: Count | None = None


class CallSettings(Section, frozen=True, kw_only=True):
    """What the library's spec and a spec file's `run` have in common."""

    model: Name | None = None
    effort: EffortLevel | None = None
    permissions: PermissionSpec = PermissionSpec()
    output: OutputSpec = OutputSpec()
    session: SessionSpec = SessionSpec()
    mcp: McpSpec = McpSpec()
    plugins: PluginSpec = PluginSpec()
    budget_usd: Amount | None = None
    limits: LimitsSpec = LimitsSpec()
    timeout_ms: Amount | None = None
    max_output_bytes: Amount = DEFAULT_MAX_OUTPUT_BYTES
    extra_args: Sequence[str] = ()
    env: Mapping[Variable, str] = {}
    cwd: Filled | None = None


class CallSpec(CallSettings, frozen=True):
    prompt: str
    system_prompt: str | None = None
    append_system_prompt: str | None = None
    context: ContextSpec = ContextSpec()


def checked(spec: CallSpec | Mapping[str, Any]) -> CallSpec:
    """Check a spec, or read one from a mapping with camelCase keys. Raises SpecError."""
    try:
        data = msgspec.to_builtins(spec)
        msgspec.json.encode(data)
        valid = msgspec.convert(data, CallSpec)
    except UnicodeEncodeError:
        raise SpecError("the spec holds text that is not valid Unicode") from None
    except (msgspec.ValidationError, TypeError, RecursionError) as error:
        raise SpecError(explained(error)) from None
    if not valid.prompt.strip():
        raise SpecError("prompt: this is empty")
    return valid


def explained(error: Exception) -> str:
    """msgspec's message, with the field's path first."""
    message, marker, path = str(error).rpartition(" - at `")
    return f"{path.split('$.')[-1].rstrip('`')}: {message}" if marker else str(error)
