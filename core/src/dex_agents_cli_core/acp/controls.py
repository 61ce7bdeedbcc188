"""What an editor can set or invoke in a session: modes, options and slash commands."""

from collections.abc import Mapping

from dex_agents_cli_core.acp.channel import Json
from dex_agents_cli_core.acp.content import plain
from dex_agents_cli_core.acp.editor import Editor, message
from dex_agents_cli_core.chat.commands import Commands
from dex_agents_cli_core.chat.status import context_size, next_config
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.policy import MODES
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.tasks import in_background
from dex_agents_cli_core.tools.sandbox import require_sandbox

_MODE_NOTES: dict[str, str] = {
    "read-only": "Reads, and changes nothing",
    "ask": "Asks before each edit and command",
    "edits": "Edits freely, and asks before each command",
    "full-auto": "Edits freely, and runs commands in a sandbox",
    "bypass": "Does everything unasked, with no sandbox",
}


class Controls(Commands):
    """Serves one request, and collects what that says and sends."""

    def __init__(self, agent: Agent, session: Session) -> None:
        super().__init__(agent, session)
        del self.table["/exit"], self.table["/image"]
        self.said: list[Json] = []
        self.to_send: e.UserMessage | None = None

    def say(self, text: str) -> None:
        self.said.append(message(plain(text)))

    def list_pairs(self, pairs: dict[str, str]) -> None:
        self.said.append(message("\n".join(plain(f"- {k}: {v}") for k, v in pairs.items())))

    async def send(self, message: e.UserMessage) -> None:
        self.to_send = message

    async def set_option(self, name: str, value: object) -> None:
        setters = {"mode": self._set_mode, "model": self.model}
        setters |= {"effort": self.effort} if self.agent.spec.efforts else {}
        if name not in setters:
            raise UsageError(f"The option is one of: {', '.join(setters)}.")
        if not isinstance(value, str) or not value.strip():
            raise UsageError(f"The option {name} takes a name as its value.")
        await setters[name](value.strip())

    def offer_commands(self, editor: Editor) -> None:
        commands = [
            {"name": name[1:], "description": command.purpose}
            | ({"input": {"hint": command.argument}} if command.argument else {})
            for name, command in self.table.items()
        ]
        editor.update({"sessionUpdate": "available_commands_update", "availableCommands": commands})

    async def _set_mode(self, name: str) -> None:
        if (mode := next((mode for mode in MODES if mode == name), None)) is None:
            raise UsageError(f"The mode is one of: {', '.join(MODES)}.")
        if mode == "full-auto":
            await in_background(require_sandbox)
        self.agent.mode = mode
        self.session.wake()


def modes(agent: Agent) -> Json:
    available = [{"id": mode, "name": mode, "description": _MODE_NOTES[mode]} for mode in MODES]
    return {"currentModeId": agent.mode, "availableModes": available}


def options(agent: Agent, session: Session) -> list[Json]:
    config, spec = next_config(agent, session), agent.spec
    models = dict.fromkeys((agent.config.model, *spec.suggested_models, config.model))
    found = [
        _select("mode", "Permissions", "mode", agent.mode, _MODE_NOTES),
        _select("model", "Model", "model", config.model, models),
    ]
    if spec.efforts:
        current, levels = config.reasoning_effort, dict.fromkeys(("default", *spec.efforts))
        found.append(_select("effort", "Effort", "thought_level", current or "default", levels))
    return found


def report_usage(agent: Agent, session: Session, editor: Editor) -> None:
    if not (window := context_size(next_config(agent, session), session)):
        return
    usage, cost = session.state.spending.usage, session.state.spending.cost_usd
    editor.update(
        {
            "sessionUpdate": "usage_update",
            "used": session.state.main.tokens,
            "size": window,
            "cost": None if cost is None else {"amount": cost, "currency": "USD"},
            "cumulativeUsage": {
                "totalTokens": usage.input_tokens + usage.output_tokens,
                "inputTokens": usage.input_tokens,
                "outputTokens": usage.output_tokens,
                "cachedReadTokens": usage.cache_read_tokens,
                "cachedWriteTokens": usage.cache_write_tokens,
            },
        }
    )


def _select(
    key: str, name: str, category: str, current: str, notes: Mapping[str, str | None]
) -> Json:
    values = [{"value": value, "name": value, "description": note} for value, note in notes.items()]
    about = {"id": key, "name": name, "category": category, "type": "select"}
    return about | {"currentValue": current, "options": values}
