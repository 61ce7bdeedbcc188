"""The dex-agents commands."""

import re
from collections.abc import Mapping, Sequence

import msgspec

from agent_call import rules as r
from agent_call.parsing import ParsedOutput, error_text, json_events
from agent_call.plan import Adapter, Draft, Rule
from agent_call.spec import McpServer
from dex_agents_cli_core.conversation_format import conversation_from_entries
from dex_agents_cli_core.messages import Usage
from dex_agents_cli_core.tools.names import SPELLINGS

# Most of the commands have no glob tool, and list folders instead.
_SPELLINGS = SPELLINGS | {"Glob": (*SPELLINGS["Glob"], "list_directory")}
_READS = ("Read", "LS", "Glob", "Grep", "WebFetch", "Task", "Agent")


def _tools(flag: str) -> Rule:
    def pass_name(draft: Draft, name: str) -> None:
        if "*" in name.removesuffix("*"):
            draft.note("dropped", f"{draft.agent} matches * only at the end, unlike {name}")
        else:
            draft.option(flag, name)

    return r.tools_named(_SPELLINGS, r.each(pass_name), "{}__{}")


def _allow(draft: Draft, rules: Sequence[str]) -> None:
    others = []
    for rule in rules:
        if draft.spec.permissions.mode == "read-only" and rule not in _READS:
            draft.note("dropped", f"read-only lets only reads run, whatever {rule} allows")
        elif found := re.fullmatch(r"Bash\(([^*]+?)([: ]\*)?\)", rule):
            draft.option("--allow-command", found[1] + (":*" if found[2] else ""))
        else:
            others.append(rule)
    _tools("--allow-tool")(draft, others)


def _pass_servers(draft: Draft, servers: Mapping[str, McpServer]) -> None:
    """The command expands ${NAME} once, and wants credentials given that way."""

    def referenced(values: Mapping[str, str]) -> dict[str, str]:
        return {key: f"${{{draft.secret_variable(value)}}}" for key, value in values.items()}

    config = {
        name: {"url": server.url, "headers": referenced(server.headers)}
        if server.url
        else {"command": server.command, "args": server.args, "env": referenced(server.env)}
        for name, server in servers.items()
    }
    r.in_file("mcp.json", r.flag("--mcp-config"))(draft, config)


def _parse(stdout: str) -> ParsedOutput:
    events = json_events(stdout)
    parsed = ParsedOutput(events=events)
    if entries := [event for event in events if "seq" in event]:
        from dex_agents_cli_core.session.events import Entry

        conversation = conversation_from_entries(msgspec.convert(entries, list[Entry]), "")
        parsed.parts = [(each.role, part) for each in conversation.messages for part in each.parts]
        parsed.stop_reason = conversation.stop_reason
    result = events[-1].get("result", events[-1]) if events else {}
    if "ok" not in result:
        return parsed
    parsed.text, parsed.structured = result["text"], result.get("structured")
    parsed.session_id, parsed.model = result.get("sessionId"), result.get("model")
    parsed.usage = msgspec.convert(result.get("usage") or {}, Usage)
    parsed.cost_usd = result.get("costUsd")
    if result.get("waiting"):
        parsed.error = f"the turn waits for an approval or answer: {r.as_text(result['waiting'])}"
    elif not result["ok"]:
        parsed.error = error_text(result.get("error"))
    return parsed


RULES = {
    "prompt": r.on_stdin("-p", "-"),
    "model": r.flag("--model"),
    "effort": r.nearest(r.AT_LEAST_LOW, r.flag("--effort")),
    "systemPrompt": r.in_file("system.md", r.flag("--system-prompt-file")),
    "appendSystemPrompt": r.in_file("append.md", r.flag("--append-system-prompt-file")),
    "permissions.mode": r.flag("--permissions"),
    "permissions.allowTools": _allow,
    "permissions.denyTools": _tools("--deny-tool"),
    "context.files": r.each(r.flag("--file")),
    "context.dirs": r.each(r.flag("--add-dir")),
    "context.text": r.in_file("context.md", r.flag("--file")),
    "output.format": lambda draft, name: draft.option(
        "--output", name.replace("stream-json", "events")
    ),
    "output.schema": r.in_file("schema.json", r.flag("--output-schema")),
    "session.resume": r.flag("--resume"),
    "session.continueLast": r.switch("--continue"),
    "session.id": r.flag("--session-id"),
    "session.persist": r.switch("--no-persist"),
    "mcp.servers": r.without_sse(_pass_servers),
    "plugins.dirs": r.approximated("only its skills are loaded", r.each(r.flag("--plugin-dir"))),
    "budgetUsd": r.flag("--max-cost"),
    "limits.maxTurns": r.flag("--max-turns"),
}


EFFORT_RULES = {
    "google-adk": r.nearest(r.LOW_TO_HIGH, r.flag("--effort")),
    "deepagents": r.dropped("dex-deepagents has no effort setting"),
}


def dex_adapter(harness: str) -> Adapter:
    rules = RULES | {"effort": EFFORT_RULES.get(harness, RULES["effort"])}
    command = (f"dex-agents-{harness}",)
    return Adapter(f"dex-{harness}", command, rules, _parse, ("-w", "."), needs_interrupt=True)
