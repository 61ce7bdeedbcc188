"""Slash commands: how a line names one, and those that work with or without a terminal."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from dex_agents_cli_core.config.settings import apply_settings
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.media.store import attach_image
from dex_agents_cli_core.messages import Image
from dex_agents_cli_core.models.routes import missing_key
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.session import MOST_IMAGES, Session
from dex_agents_cli_core.session.speaker import context_window

_COMMAND = re.compile(r"(/[A-Za-z][\w-]*)(?:\s+(.*))?", re.S)
ALIASES = {
    "/clear": "/new",
    "/quit": "/exit",
    "/resume": "/sessions",
    "/approvals": "/permissions",
    **dict.fromkeys(("/cost", "/context", "/status"), "/usage"),
}
"""What other agents call the same commands."""
INIT_PROMPT = (
    "Study this project, then write an AGENTS.md for it, or improve the AGENTS.md or CLAUDE.md "
    "that it has. Keep it short: how to build, test and lint, the layout, and the conventions "
    "that a newcomer would miss. State only what you checked."
)


class Command(NamedTuple):
    run: Callable[[str], Awaitable[None]]
    purpose: str
    argument: str = ""


class Commands(ABC):
    """Each method gets the rest of the line, and raises CommandError for the user to read."""

    def __init__(self, agent: Agent, session: Session) -> None:
        self.agent, self.session = agent, session
        self.images: list[Image] = []
        self.wants_exit = False
        self.table = {
            "/help": Command(self.help, "List the commands"),
            "/model": Command(self.model, "Show or change the model", "[ID]"),
            "/effort": Command(self.effort, "Show or change the reasoning effort", "[LEVEL]"),
            "/compact": Command(self.compact, "Summarize the conversation", "[FOCUS]"),
            "/image": Command(self.image, "Attach an image to the next message", "PATH"),
            "/usage": Command(self.usage, "Show tokens, cost and context"),
            "/init": Command(self.init, "Have the agent write an AGENTS.md"),
            "/retry": Command(self.retry, "Try a failed or stopped turn again"),
            "/exit": Command(self.exit, "Leave; the session stays"),
        }
        if not agent.spec.efforts:
            del self.table["/effort"]

    @abstractmethod
    def say(self, text: str) -> None: ...

    @abstractmethod
    def list_pairs(self, pairs: dict[str, str]) -> None: ...

    @abstractmethod
    async def send(self, message: e.UserMessage) -> None: ...

    async def take(self, line: str, *, steer: bool = False) -> None:
        """Run the line as a command, or send it with the attached images."""
        if not (found := self.command_in(line)):
            await self.send(self.agent.message(line, tuple(self.images), steer=steer))
            self.images.clear()
            return
        name, argument = found
        if name not in self.table:
            raise UsageError(
                f"There is no command {name} here. /help lists them. "
                "To send it as a message, put a space before it."
            )
        if argument and not self.table[name].argument:
            raise UsageError(f"{name} takes nothing after it.")
        await self.table[name].run(argument)

    def command_in(self, line: str) -> tuple[str, str] | None:
        """`/etc/hosts` and `/tmp` begin messages; `/hlep` is a mistyped command."""
        found = _COMMAND.fullmatch(line.rstrip())
        if not found:
            return None
        name = found[1].lower()
        if name not in self.table and ALIASES.get(name) in self.table:
            name = ALIASES[name]
        if name not in self.table and os.path.lexists(found[1]):
            return None
        return name, found[2] or ""

    @property
    def resume_line(self) -> str | None:
        if not (self.session.is_stored and self.agent.persists):
            return None
        return f"Resume with: {self.agent.origin.resume_line(self.session.id)}"

    async def help(self, _: str) -> None:
        self.list_pairs({f"{n} {c.argument}".strip(): c.purpose for n, c in self.table.items()})

    async def exit(self, _: str) -> None:
        self.wants_exit = True

    async def model(self, model: str) -> None:
        if model:
            if len(model.split()) > 1:
                raise UsageError("A model id has no spaces.")
            if problem := missing_key(self.agent.spec.route(model)):
                raise UsageError(problem)
            await self._set("model", model)
        self.say(f"The model is {self.agent.config_for(self.session).model}{self._when(model)}.")

    async def effort(self, level: str) -> None:
        efforts = self.agent.spec.efforts
        if level:
            if level.lower() not in (*efforts, "default"):
                raise UsageError(f"The effort is one of: {', '.join(efforts)}, default.")
            await self._set("reasoning_effort", level.lower() if level.lower() in efforts else None)
        now = self.agent.config_for(self.session).reasoning_effort or "the model's default"
        self.say(f"The reasoning effort is {now}{self._when(level)}.")

    async def compact(self, focus: str) -> None:
        if not self.session.state.main.items:
            raise UsageError("There is nothing to summarize yet.")
        await self.send(self.agent.message(focus, compact=True))

    async def init(self, _: str) -> None:
        await self.take(INIT_PROMPT)

    async def image(self, path: str) -> None:
        if not path:
            raise UsageError("Name the file: /image PATH")
        if len(self.images) == MOST_IMAGES:
            raise UsageError(f"A message carries at most {MOST_IMAGES} images.")
        if not os.path.exists(os.path.expanduser(path)):
            # A file that is dropped on a terminal arrives quoted for the shell.
            with suppress(ValueError):
                (path,) = shlex.split(path)
        image = await attach_image(path, self.agent.config)
        self.images.append(image)
        facts = f"{image.media_type}, {image.size:,} bytes"
        self.say(f"Attached {image.name} ({facts}) to your next message.")

    async def usage(self, _: str) -> None:
        state = self.session.state
        usage, cost = state.spending.usage, state.spending.cost_usd
        window = context_window(self.agent.config_for(self.session), state.main)
        share = f" of {window:,} ({state.main.tokens / window:.0%})" if window else ""
        cached = f"{usage.cache_read_tokens:,} read, {usage.cache_write_tokens:,} written"
        self.list_pairs(
            {
                "Session": self.session.id,
                "Model calls": f"{state.spending.model_calls:,}",
                "Input tokens": f"{usage.input_tokens:,} (cache: {cached})",
                "Output tokens": f"{usage.output_tokens:,}",
                "Context tokens": f"{state.main.tokens:,}{share}",
                "Cost": "unknown: a model has no listed price" if cost is None else f"${cost:.4f}",
            }
        )

    async def retry(self, _: str) -> None:
        state = self.session.state
        turn = state.turn
        if not (state.is_idle and turn and turn.ended and turn.ended.status != "completed"):
            raise UsageError("There is no failed or stopped turn to try again.")
        retry = self.agent.retry_of(turn)
        # The model or effort may have been changed since, because of the failure.
        await self.send(replace(retry, options=self._with_current_model(retry.options)))

    def _with_current_model(self, options: e.TurnOptions) -> e.TurnOptions:
        chosen = self.session.state.settings
        return replace(options, **{k: None for k in ("model", "reasoning_effort") if k in chosen})

    async def _set(self, name: str, value: str | None) -> None:
        agent = self.agent
        settings = {k: v for k, v in self.session.state.settings.items() if k != name}
        settings |= {name: value} if value else {}
        apply_settings(agent.config, settings, agent.spec.efforts)
        await self.session.change_settings(settings, by=agent.origin.user)
        agent.options = replace(agent.options, **{name: None})

    def _when(self, change: str) -> str:
        return ", from the next turn on" if change and self.session.state.open_turn else ""
