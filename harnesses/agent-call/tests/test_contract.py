"""Every cell of the capability tables: what a field adds to the plan, and how it is reported."""

import shlex
from pathlib import Path

import pytest

from agent_call import TMP_TOKEN, adapter_for, plan_call
from agent_call.agents import BUILTIN_AGENTS, DEX_AGENTS
from agent_call.plan import FIELDS

ID = "0b1e5c1e-0000-4000-8000-000000000000"
SPECS = {
    "model": "M1",
    "effort": "high",
    "systemPrompt": "S1",
    "appendSystemPrompt": "A1",
    "permissions.allowTools": ["Read"],
    "permissions.denyTools": ["Bash"],
    "context.files": ["F1"],
    "context.dirs": ["D1"],
    "context.text": "T1",
    "output.schema": {"title": "O1"},
    "session.resume": "R1",
    "session.continueLast": True,
    "session.id": ID,
    "session.persist": False,
    "mcp.servers": {"s1": {"command": "C1"}},
    "plugins.dirs": ["P1"],
    "plugins.urls": ["U1"],
    "budgetUsd": 1.5,
    "limits.maxTurns": 7,
}

# A cell is a mark and what the plan gains: = native, ~ approximated, * emulated, and - dropped.
# It gains exactly these arguments; after a |, it also holds that text outside its arguments.
# Columns are agents, "dex" being each of our six.
TABLE = {
    "model": {
        "claude codex antigravity opencode copilot pi qwen droid cursor dex": "= --model M1",
        "deepseek": '~ --patch TMP/patch.yml | "model":"M1"',
    },
    "effort": {
        "claude antigravity dex": "= --effort high",
        "codex": """= -c 'model_reasoning_effort="high"'""",
        "opencode": "= --variant high",
        "copilot droid": "= --reasoning-effort high",
        "pi": "= --thinking high",
        "qwen": "~ | QWEN_CODE_SYSTEM_DEFAULTS_PATH=TMP/defaults.json",
        "cursor dex-deepagents": "-",
        "deepseek": '~ --patch TMP/patch.yml | "reasoningEffort":"high"',
    },
    "systemPrompt": {
        "claude qwen": "= --system-prompt S1",
        "codex antigravity opencode copilot droid cursor": "* | S1",
        "pi": "= --system-prompt TMP/system.md | system.md:S1",
        "deepseek": '~ --patch TMP/patch.yml | "personaPrefix":"S1"',
        "dex": "= --system-prompt-file TMP/system.md | system.md:S1",
    },
    "appendSystemPrompt": {
        "claude qwen": "= --append-system-prompt A1",
        "codex antigravity opencode cursor": "* | A1",
        "copilot": "~ | COPILOT_CUSTOM_INSTRUCTIONS_DIRS=TMP",
        "pi": "= --append-system-prompt TMP/append.md | append.md:A1",
        "droid dex": "= --append-system-prompt-file TMP/append.md | append.md:A1",
        "deepseek": '= --patch TMP/patch.yml | "personaSuffix":"A1"',
    },
    "permissions.mode=read-only": {
        "claude": "~ --permission-mode plan",
        "codex": "= --sandbox read-only",
        "antigravity": "~ --sandbox",
        "opencode": '* | OPENCODE_PERMISSION={"edit":"deny","bash":"deny"',
        "copilot": "~ --deny-tool=write",
        "pi": "~ --tools read,grep,find,ls",
        "qwen": "~ --approval-mode plan",
        "droid": "= --remove-tools Execute",
        "cursor": "~ --mode ask",
        "deepseek": "* | DSH_PERMISSION_MODE=read-only",
        "dex": "= --permissions read-only",
    },
    "permissions.mode=edits": {
        "claude": "= --permission-mode acceptEdits",
        "codex": "= --sandbox workspace-write",
        "antigravity": "-",
        "opencode": '* | OPENCODE_PERMISSION={"edit":"allow","bash":"deny"',
        "copilot": "= --allow-tool=write",
        "pi": "~ --tools read,grep,find,ls,edit,write",
        "qwen": "= --approval-mode auto-edit",
        "droid": "~ --auto low",
        "cursor": "=",
        "deepseek": "~ | DSH_PERMISSION_MODE=workspace-write",
        "dex": "= --permissions edits",
    },
    "permissions.mode=full-auto": {
        "claude": "~ --permission-mode acceptEdits --allowedTools Bash,WebFetch,WebSearch",
        "codex": "= --sandbox workspace-write",
        "antigravity": "= --dangerously-skip-permissions",
        "opencode": '* | OPENCODE_PERMISSION={"edit":"allow","bash":"allow","webfetch":"allow"}',
        "copilot": "~ --allow-all-tools",
        "pi": "~ --tools read,grep,find,ls,edit,write,bash",
        "qwen": "~ --approval-mode auto-edit --allowed-tools run_shell_command"
        " --allowed-tools web_fetch",
        "droid": "~ --auto medium",
        "cursor": "= --sandbox enabled",
        "deepseek": "* | DSH_PERMISSION_MODE=workspace-write",
        "dex": "= --permissions full-auto",
    },
    "permissions.mode=bypass": {
        "claude antigravity": "= --dangerously-skip-permissions",
        "codex": "= --dangerously-bypass-approvals-and-sandbox",
        "opencode": '* | "bash":"allow","webfetch":"allow","external_directory":"allow"',
        "copilot": "= --allow-all",
        "pi": "= --tools read,grep,find,ls,edit,write,bash",
        "qwen": "= --approval-mode yolo",
        "droid": "= --skip-permissions-unsafe",
        "cursor": "= --force --sandbox disabled",
        "deepseek": "* | DSH_PERMISSION_MODE=danger-full-access",
        "dex": "= --permissions bypass",
    },
    "permissions.allowTools": {
        "claude": "= --allowedTools Read",
        "codex antigravity opencode deepseek": "-",
        "copilot": "= --allow-tool=read",
        "pi": "~ --tools read",
        "qwen": "= --allowed-tools Read",
        "droid": "~ --add-tools Read",
        "cursor": "~ | allow=('Read(**)',)",
        "dex": "= --allow-tool Read --allow-tool read_file",
    },
    "permissions.denyTools": {
        "claude": "= --disallowedTools Bash",
        "codex antigravity opencode deepseek": "-",
        "copilot": "= --deny-tool=shell",
        "pi": "= --exclude-tools bash",
        "qwen": "= --exclude-tools Bash",
        "droid": "~ --remove-tools Execute",
        "cursor": "~ | deny=('Shell(*)',)",
        "dex": "= --deny-tool Bash --deny-tool execute --deny-tool run_shell_command",
    },
    "context.files": {
        "claude codex copilot droid cursor deepseek": "* | - F1",
        "antigravity qwen": "= | @F1",
        "opencode": "= --file=F1",
        "pi": "= @F1",
        "dex": "= --file F1",
    },
    "context.dirs": {
        "claude codex copilot cursor dex": "= --add-dir D1",
        "antigravity opencode pi droid deepseek": "-",
        "qwen": "= --include-directories D1",
    },
    "context.text": {
        "claude codex antigravity opencode copilot pi qwen droid cursor deepseek": "* | T1",
        "dex": "= --file TMP/context.md | context.md:T1",
    },
    "output.schema": {
        "claude antigravity qwen": """= --json-schema '{"title":"O1"}'""",
        "codex dex": '= --output-schema TMP/schema.json | schema.json:{"title":"O1"}',
        "opencode copilot pi droid cursor deepseek": '* | {"title":"O1"}',
    },
    "session.resume": {
        "claude copilot qwen cursor": "= --resume=R1",
        "codex": "= resume R1",
        "antigravity": "= --conversation R1",
        "opencode pi": "= --session R1",
        "droid deepseek": "= --session-id R1",
        "dex": "= --resume R1",
    },
    "session.continueLast": {
        "claude antigravity opencode copilot pi qwen cursor dex": "= --continue",
        "codex": "= resume --last",
        "droid deepseek": "-",
    },
    "session.id": {
        "claude copilot pi qwen dex": f"= --session-id {ID}",
        "codex antigravity opencode deepseek": "-",
        "droid": f"~ --session-id {ID}",
        "cursor": f"~ --new-session-id {ID}",
    },
    "session.persist": {
        "claude": "= --no-session-persistence",
        "codex": "= --ephemeral",
        "antigravity opencode copilot droid cursor deepseek": "-",
        "pi": "= --no-session",
        "qwen": "~ --chat-recording false",
        "dex": "= --no-persist",
    },
    "mcp.servers": {
        "claude qwen": '= --mcp-config TMP/mcp.json | mcp.json:{"mcpServers":{"s1":',
        "codex": """= -c 'mcp_servers.s1.command="C1"' -c mcp_servers.s1.args=[]""",
        "antigravity opencode pi droid": "-",
        "copilot": '= --additional-mcp-config @TMP/mcp.json | "command":"C1"',
        "cursor": '~ --plugin-dir TMP | "command":"C1"',
        "deepseek": '~ --patch TMP/patch.yml | "serverName":"s1"',
        "dex": '= --mcp-config TMP/mcp.json | mcp.json:{"s1":{"command":"C1"',
    },
    "plugins.dirs": {
        "claude copilot cursor": "= --plugin-dir P1",
        "codex antigravity opencode pi qwen droid deepseek": "-",
        "dex": "~ --plugin-dir P1",
    },
    "plugins.urls": {
        "claude": "= --plugin-url U1",
        "codex antigravity opencode copilot pi qwen droid cursor deepseek dex": "-",
    },
    "budgetUsd": {
        "claude": "= --max-budget-usd 1.5",
        "codex antigravity opencode copilot pi qwen droid cursor deepseek": "-",
        "dex": "= --max-cost 1.5",
    },
    "limits.maxTurns": {
        "claude dex": "= --max-turns 7",
        "codex antigravity opencode copilot pi droid cursor deepseek": "-",
        "qwen": "= --max-session-turns 7",
    },
}
SUPPORT = {"=": set(), "~": {"approximated"}, "*": {"emulated"}, "-": {"dropped"}}

# The whole command line, with its choices for text, json and stream-json.
COMMANDS = {
    "claude": "claude -p --output-format {text|json|stream-json --verbose}",
    "codex": "codex exec --skip-git-repo-check {|--json|--json} -",
    "antigravity": "agy --output-format {text|json|stream-json} -p PROMPT",
    "opencode": "opencode run {|--format json|--format json}",
    "copilot": "copilot {-s|--output-format json|--output-format json}",
    "pi": "pi {-p|--mode json|--mode json}",
    "qwen": "qwen --output-format {text|json|stream-json}",
    "droid": "droid exec --output-format {text|json|stream-json}",
    "cursor": "agent -p --output-format {text|json|stream-json}",
    "deepseek": "dsh --profile headless {|--json|--json} -",
} | {name: f"dex-agents-{name[4:]} -w . --output {{text|json|events}} -p -" for name in DEX_AGENTS}


def plan(agent, field=None, value=None):
    spec = {"prompt": "PROMPT"}
    if field:
        section, _, key = field.partition(".")
        spec[section] = {key: value} if key else value
    return plan_call(adapter_for(agent), spec)


def cell(row, agent):
    cells = {name: text for names, text in TABLE[row].items() for name in names.split()}
    return cells.get(agent) or cells["dex" if agent in DEX_AGENTS else agent]


def arguments(planned):
    argv = [argument.replace(TMP_TOKEN, "TMP") for argument in planned.argv]
    return argv[:-1] if planned.stdin is None else argv


def all_but_arguments(planned):
    return "\n".join(
        [
            planned.argv[-1] if planned.stdin is None else planned.stdin,
            *(f"{name}={value}" for name, value in planned.env.items()),
            *(f"{file.name}:{file.content}" for file in planned.temp_files),
            *map(repr, planned.project_files),
        ]
    ).replace(TMP_TOKEN, "TMP")


def test_the_table_has_every_field():
    assert {row.partition("=")[0] for row in TABLE} | {"output.format"} == set(FIELDS)


def test_the_docs_show_this_table():
    page = (Path(__file__).parents[3] / "docs/agent-call-agents.md").read_text()
    words = {"=": "yes", "~": "near", "*": "emul.", "-": "no"}
    for row in TABLE:
        marks = [words[cell(row, agent)[0]] for agent in BUILTIN_AGENTS[:11]]
        assert f"| `{row.replace('=', ': ')}` | {' | '.join(marks)} |" in page


@pytest.mark.parametrize("agent", BUILTIN_AGENTS)
@pytest.mark.parametrize("row", TABLE)
def test_cell(row, agent):
    field, _, value = row.partition("=")
    bare, planned = plan(agent), plan(agent, field, value or SPECS[field])
    text = cell(row, agent)
    gained, _, elsewhere = text[1:].partition("|")
    gained, argv = shlex.split(gained), arguments(planned)

    assert {note.support for note in planned.notes} == SUPPORT[text[0]]
    assert all(note.field == field and note.detail for note in planned.notes)
    assert any(
        argv == [*arguments(bare)[:at], *gained, *arguments(bare)[at:]]
        for at in range(len(argv) + 1)
    ), argv
    if elsewhere:
        assert elsewhere.strip() in all_but_arguments(planned)
    else:
        assert all_but_arguments(planned) == all_but_arguments(bare)


@pytest.mark.parametrize("agent", BUILTIN_AGENTS)
@pytest.mark.parametrize(("index", "name"), list(enumerate(["text", "json", "stream-json"])))
def test_prompt_and_format(agent, index, name):
    before, choices, after = COMMANDS[agent].replace("}", "{").split("{")
    planned = plan(agent, "output.format", name)
    assert planned.argv == tuple(f"{before}{choices.split('|')[index]}{after}".split())
    assert planned.stdin == (None if agent == "antigravity" else "PROMPT")
    assert planned.notes == ()


@pytest.mark.parametrize("agent", BUILTIN_AGENTS)
def test_fields_that_are_the_same_everywhere(agent):
    bare = plan(agent)
    assert bare.format != "text"
    assert plan(agent, "timeoutMs", 5) == plan(agent, "maxOutputBytes", 5) == bare
    assert plan(agent, "extraArgs", ["--x", "a b"]).argv == (*bare.argv, "--x", "a b")


@pytest.mark.parametrize(
    ("agent", "given"),
    [
        ("claude", "low~ low~ low medium high xhigh max"),
        ("codex", "none minimal low medium high xhigh max"),
        ("antigravity", "low~ low~ low medium high high~ high~"),
        ("opencode", "none minimal low medium high xhigh max"),
        ("copilot", "none minimal low medium high xhigh max"),
        ("pi", "off minimal low medium high xhigh max"),
        ("qwen", "low~ low~ low~ medium~ high~ xhigh~ max~"),
        ("droid", "low~ low~ low medium high xhigh max"),
        ("deepseek", "off~ low~ low~ high~ high~ max~ max~"),
        ("dex-builtin", "low~ low~ low medium high xhigh max"),
        ("dex-google-adk", "low~ low~ low medium high high~ high~"),
    ],
)
def test_effort_levels(agent, given):
    levels = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
    for level, expected in zip(levels, given.split(), strict=True):
        planned = plan(agent, "effort", level)
        quoted = " ".join([*planned.argv, all_but_arguments(planned)])
        assert expected.rstrip("~") in quoted.replace('"', " ").split()
        assert bool(planned.notes) == expected.endswith("~")
