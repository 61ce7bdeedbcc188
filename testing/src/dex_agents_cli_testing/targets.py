"""Each command on each wire that it speaks, and how it spells the everyday tool calls."""

from dataclasses import dataclass, replace
from pathlib import Path

from dex_agents_cli_testing.provider import Call, WireName


@dataclass(frozen=True)
class ToolNames:
    read: str = "read_file"
    write: str = "write_file"
    edit: str = "edit_file"
    shell: str = "run_shell_command"
    search: str = "search_files"
    path: str = "path"
    old: str = "old_text"
    new: str = "new_text"
    timeout: str = "timeout_seconds"
    ticks_per_second: int = 1


_NATIVE = ToolNames(path="file_path", old="old_string", new="new_string", timeout="timeout")
_CLAUDE = replace(
    _NATIVE,
    read="Read",
    write="Write",
    edit="Edit",
    shell="Bash",
    search="Grep",
    ticks_per_second=1000,
)
_DEEP_AGENTS = replace(_NATIVE, shell="execute", search="grep")


@dataclass(frozen=True)
class Target:
    """Give the call builders absolute paths: Claude Code and Deep Agents ask for them."""

    harness: str
    wire: WireName
    model: str
    tools: ToolNames = ToolNames()

    def __str__(self) -> str:
        return f"{self.harness}-{self.wire}"

    @property
    def command(self) -> str:
        return f"dex-agents-{self.harness}"

    @property
    def key_variable(self) -> str:
        others = {"anthropic": "ANTHROPIC_API_KEY", "gemini": "GOOGLE_API_KEY"}
        return others.get(self.wire, "OPENAI_API_KEY")

    @property
    def key_variables(self) -> tuple[str, ...]:
        """All that a machine sets for this provider. Unset them all to have no key."""
        return (self.key_variable, *(["GEMINI_API_KEY"] if self.wire == "gemini" else []))

    def read(self, path: str | Path) -> Call:
        return Call(self.tools.read, {self.tools.path: str(path)})

    def write(self, path: str | Path, content: str) -> Call:
        return Call(self.tools.write, {self.tools.path: str(path), "content": content})

    def edit(self, path: str | Path, old: str, new: str) -> Call:
        names = self.tools
        return Call(names.edit, {names.path: str(path), names.old: old, names.new: new})

    def shell(self, command: str, seconds: int | None = None) -> Call:
        limit = {self.tools.timeout: seconds * self.tools.ticks_per_second} if seconds else {}
        return Call(self.tools.shell, {"command": command, **limit})

    def search(self, pattern: str) -> Call:
        return Call(self.tools.search, {"pattern": pattern})

    def task(self, description: str) -> Call:
        return Call("task", {"description": description})


_GPT, _OPUS, _FLASH = "gpt-5.2", "claude-opus-5-5", "gemini-3.5-flash"

EXAMPLE = Target("example", "chat", _GPT)
TARGETS = (
    EXAMPLE,
    Target("builtin", "chat", f"openai/{_GPT}"),
    Target("builtin", "responses", f"openai/responses/{_GPT}"),
    Target("builtin", "anthropic", f"anthropic/{_OPUS}"),
    Target("builtin", "gemini", f"gemini/{_FLASH}"),
    Target("claude-sdk", "anthropic", _OPUS, _CLAUDE),
    Target("openai-sdk", "responses", _GPT),
    Target("pydantic-ai", "responses", f"openai:{_GPT}"),
    Target("pydantic-ai", "chat", f"openai-chat:{_GPT}"),
    Target("pydantic-ai", "anthropic", f"anthropic:{_OPUS}"),
    Target("pydantic-ai", "gemini", f"google:{_FLASH}"),
    Target("deepagents", "responses", f"openai:{_GPT}", _DEEP_AGENTS),
    Target("deepagents", "anthropic", f"anthropic:{_OPUS}", _DEEP_AGENTS),
    Target("deepagents", "gemini", f"google_genai:{_FLASH}", _DEEP_AGENTS),
    Target("google-adk", "gemini", _FLASH),
)


def targets_of(harness: str) -> list[Target]:
    return [target for target in TARGETS if target.harness == harness]


def find_target(harness: str, wire: WireName | None = None) -> Target:
    """With no wire, the harness on its default provider."""
    return next(target for target in targets_of(harness) if wire in (None, target.wire))


ONE_PER_HARNESS = tuple(target for target in TARGETS if target is find_target(target.harness))
