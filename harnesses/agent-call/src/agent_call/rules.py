"""The ways in which agent CLIs take a field. An adapter is mostly a table of these."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from agent_call.plan import Draft, Rule, Support
from agent_call.spec import McpServer, SpecError

UUID = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
AT_LEAST_LOW = {"none": "low", "minimal": "low"}
LOW_TO_HIGH = AT_LEAST_LOW | {"xhigh": "high", "max": "high"}


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))


def switch(*args: str) -> Rule:
    return lambda draft, _value: draft.args.extend(args)


def flag(name: str) -> Rule:
    return lambda draft, value: draft.option(name, as_text(value))


def joined_flag(name: str) -> Rule:
    """`--name=value`, for flags whose value is optional or can be several arguments."""
    return lambda draft, value: draft.args.append(f"{name}={value}")


def each(rule: Rule) -> Rule:
    return lambda draft, values: [rule(draft, value) for value in values]


def comma_list(rule: Rule) -> Rule:
    return lambda draft, values: rule(draft, ",".join(values))


def in_file(name: str, rule: Rule, render: Callable[[Any], Any] = as_text) -> Rule:
    """Write the value to a temp file, and give `rule` that file's path."""
    return lambda draft, value: rule(draft, draft.temp_file(name, as_text(render(value))))


def variable(name: str) -> Rule:
    return lambda draft, value: draft.env.update({name: as_text(value)})


def fixed(rule: Rule, value: Any) -> Rule:
    return lambda draft, _value: rule(draft, value)


def choice(rules: Mapping[str, Rule]) -> Rule:
    return lambda draft, value: rules[value](draft, value)


def _noted(support: Support, detail: str, rule: Rule) -> Rule:
    def apply(draft: Draft, value: Any) -> None:
        draft.note(support, detail)
        rule(draft, value)

    return apply


def approximated(detail: str, rule: Rule) -> Rule:
    return _noted("approximated", detail, rule)


def emulated(detail: str, rule: Rule) -> Rule:
    return _noted("emulated", detail, rule)


def dropped(detail: str) -> Rule:
    return _noted("dropped", detail, switch())


def nearest(levels: Mapping[str, str], rule: Rule) -> Rule:
    """Replace a level that the agent lacks."""

    def apply(draft: Draft, level: str) -> None:
        if level in levels:
            draft.note("approximated", f"{draft.agent} has no {level}, so it gets {levels[level]}")
        rule(draft, levels.get(level, level))

    return apply


def uuid_only(rule: Rule) -> Rule:
    def apply(draft: Draft, value: str) -> None:
        if not re.fullmatch(UUID, value):
            raise SpecError(f"{draft.field}: {draft.agent} takes only a UUID here")
        rule(draft, value)

    return apply


def formats(name: str, **extra: Sequence[str]) -> Rule:
    """For a CLI that knows all three formats by our names."""
    return lambda draft, value: draft.args.extend(
        [name, value, *extra.get(value.replace("-", "_"), ())]
    )


def text_or_events(text: Sequence[str], events: Sequence[str]) -> Rule:
    return lambda draft, value: draft.args.extend(text if value == "text" else events)


def on_stdin(*args: str) -> Rule:
    def apply(draft: Draft, prompt: str) -> None:
        draft.stdin = prompt
        draft.args += args

    return apply


def gather(draft: Draft, names: Sequence[str]) -> None:
    """Add to the one list that `gathered_into` passes."""
    draft.gathered.update(dict.fromkeys(names))


def gathered_into(name: str, rule: Rule) -> Rule:
    def apply(draft: Draft, value: Any) -> None:
        if draft.gathered:
            draft.option(name, ",".join(draft.gathered))
        rule(draft, value)

    return apply


def never_a_flag(draft: Draft, prompt: str) -> str:
    """For a prompt that travels as an argument to a CLI which may not know `--`."""
    if not prompt.startswith("-"):
        return prompt
    draft.note("emulated", "a space goes before the leading dash, so that it is not read as a flag")
    return f" {prompt}"


def _preamble(tag: str, render: Callable[[Any], str] = as_text) -> Rule:
    return emulated(
        "put before the prompt",
        lambda draft, value: draft.before_prompt.append(f"<{tag}>\n{render(value)}\n</{tag}>"),
    )


def _file_list(paths: Sequence[str]) -> str:
    return "\n".join(["Read these files before you answer:", *(f"- {path}" for path in paths)])


def _ask_for_json(draft: Draft, schema: dict[str, Any]) -> None:
    draft.note("emulated", "asked for in the prompt; the answer is validated")
    draft.after_prompt.append(
        "Answer with one JSON value and nothing else. It must fit this JSON Schema:\n"
        + as_text(schema)
    )


def mention_files(draft: Draft, paths: Sequence[str]) -> None:
    escaped = (re.sub(r"([\s,;!?()\[\]{}\\])", r"\\\1", path) for path in paths)
    draft.before_prompt.append(" ".join(f"@{path}" for path in escaped))


IN_PROMPT: dict[str, Rule] = {
    "systemPrompt": _preamble("system_instructions"),
    "appendSystemPrompt": _preamble("additional_instructions"),
    "context.files": _preamble("context_files", _file_list),
    "context.text": _preamble("context"),
    "output.schema": _ask_for_json,
}
"""What any agent can be told in its prompt. An adapter overrides those it has a flag for."""


def server_entry(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": server.type or "http", "url": server.url, "headers": server.headers}
    return {"type": "stdio", "command": server.command, "args": server.args, "env": server.env}


def mcp_file(rule: Rule, entry: Callable[[McpServer], dict[str, Any]] = server_entry) -> Rule:
    return in_file(
        "mcp.json",
        rule,
        lambda servers: {"mcpServers": {name: entry(each) for name, each in servers.items()}},
    )


def without_sse(rule: Rule) -> Rule:
    def apply(draft: Draft, servers: Mapping[str, McpServer]) -> None:
        for name in (name for name, server in servers.items() if server.type == "sse"):
            draft.note("approximated", f"{name} is tried over Streamable HTTP, not SSE")
        rule(draft, servers)

    return apply


def split_tool_rule(rule: str) -> tuple[str, str | None]:
    """`Bash(git push:*)` is the tool `Bash` with the scope `git push:*`."""
    match = re.fullmatch(r"(?s)([^()]+)\((.*)\)", rule)
    return (match[1], match[2]) if match else (rule, None)


def tools_named(spellings: Mapping[str, Sequence[str]], rule: Rule, mcp: str = "") -> Rule:
    """For a CLI that has other names than Claude Code's, and rules only on whole tools.

    `mcp` is its format for `mcp__SERVER__TOOL`. A rule never ends up looser than it was written.
    """

    def apply(draft: Draft, rules: Sequence[str]) -> None:
        names: list[str] = []
        for written in rules:
            tool, scope = split_tool_rule(written)
            if scope is not None and draft.field == "permissions.allowTools":
                draft.note("dropped", f"{written} would allow all of {tool} on {draft.agent}")
                continue
            if scope is not None:
                draft.note("approximated", f"{written} denies all of {tool} on {draft.agent}")
            if mcp and (parts := re.fullmatch(r"mcp__([^*]+?)(?:__(.+))?", tool)):
                names.append(mcp.format(parts[1], parts[2] or "*"))
            else:
                names += spellings.get(tool, [tool])
        if names:
            rule(draft, list(dict.fromkeys(names)))

    return apply
