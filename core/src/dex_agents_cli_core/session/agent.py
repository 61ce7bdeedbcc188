"""What one run of a command brings to a session: its harness, configuration and flags."""

import getpass
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.config.settings import apply_settings
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.masking import protect
from dex_agents_cli_core.messages import Image
from dex_agents_cli_core.models.seam import HarnessSpec
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.environment import environment_of, new_session_id
from dex_agents_cli_core.session.journal.base import Journal
from dex_agents_cli_core.session.policy import Policy, stricter
from dex_agents_cli_core.session.session import Listener, Session
from dex_agents_cli_core.session.state import Turn
from dex_agents_cli_core.tools.base import ToolSource

Limit = TypeVar("Limit", int, float)


@dataclass
class Agent:
    spec: HarnessSpec
    config: Config
    journal: Journal
    command: str
    """How to run this command again in the same environment."""
    mode: e.Mode = "ask"
    options: e.TurnOptions = field(default_factory=e.TurnOptions)
    allowed_tools: frozenset[str] = frozenset()
    allowed_commands: frozenset[str] = frozenset()
    remote_tools: ToolSource | None = None
    is_worker: bool = False
    persists: bool = True
    resume_flags: tuple[str, ...] = ()
    tracer: Callable[[Session], Listener] | None = None
    attached: list[Session] = field(default_factory=list)
    _unseen_warnings: list[str] = field(default_factory=list)

    @cached_property
    def origin(self) -> e.Origin:
        return e.Origin(
            self.spec.name,
            environment_of(self.spec.name, self.config),
            os.uname().nodename,
            getpass.getuser(),
            str(self.config.path),
            str(self.config.workspace),
            " ".join([self.command, *map(shlex.quote, self.resume_flags)]),
            self.spec.efforts,
        )

    def warn(self, *texts: str) -> None:
        """Show these, and any held back for want of a viewer, in the attached sessions."""
        self._unseen_warnings += texts
        while self.attached and self._unseen_warnings:
            warning = e.Live("warning", self._unseen_warnings.pop(0))
            for session in self.attached:
                session.publish(warning)

    def new_session(self, session_id: str | None = None) -> Session:
        session_id = session_id or new_session_id(self.spec.name)
        return Session.new(self.journal, session_id, self.origin)

    async def resume(self, session_id: str) -> Session:
        session = await Session.open(self.journal, session_id)
        self.check_environment(session)
        return session

    def check_environment(self, session: Session) -> None:
        origin = session.state.origin
        if origin and origin.environment != self.origin.environment:
            is_near = (origin.host, origin.user) == (self.origin.host, self.origin.user)
            how = f"`{origin.resume_line(session.id)}`" if is_near else "those"
            name = self.config.environment
            here = f" Here, dex.environment is {name}." if name else ""
            raise UsageError(
                f"Session {session.id} belongs to dex-agents-{origin.harness} run by {origin.user} "
                f"on {origin.host}, with the configuration file {origin.config} and the workspace "
                f"{origin.workspace}. Resume it with {how}, or add --adopt to move it here.{here}"
            )

    def message(
        self,
        text: str = "",
        images: tuple[Image, ...] = (),
        *,
        steer: bool = False,
        compact: bool = False,
    ) -> e.UserMessage:
        return e.UserMessage(
            text, images, steer, compact, self.mode, self.options, self.origin.user
        )

    def retry_of(self, turn: Turn) -> e.UserMessage:
        """Asks again for the answer that a failed turn never got, on the same terms."""
        message = turn.message
        focus = message.text if message.compact else ""
        return replace(self.message(focus, compact=message.compact), options=message.options)

    def options_for(self, session: Session, turn: Turn) -> e.TurnOptions:
        """The message's options, within this run's own limits."""
        options, own = turn.message.options, self.options
        if turn.message_seq < session.state.adopted_seq:
            options = replace(options, model=None, reasoning_effort=None)
        only_tools = own.only_tools if options.only_tools is None else options.only_tools
        if only_tools and own.only_tools is not None:
            only_tools = tuple(name for name in only_tools if name in own.only_tools)
        # The later choice wins: a resume may name a model whose key is set.
        is_resumed = turn.message_seq <= session.opened_seq and not self.is_worker
        later, earlier = (own, options) if is_resumed else (options, own)
        return replace(
            options,
            model=later.model or earlier.model,
            reasoning_effort=later.reasoning_effort or earlier.reasoning_effort,
            system_prompt=options.system_prompt or own.system_prompt,
            append_system_prompt=options.append_system_prompt or own.append_system_prompt,
            only_tools=only_tools,
            denied_tools=(*options.denied_tools, *own.denied_tools),
            max_model_calls=_lowest(options.max_model_calls, own.max_model_calls),
            max_cost_usd=_lowest(options.max_cost_usd, own.max_cost_usd),
        )

    def config_for(self, session: Session, turn: Turn | None = None) -> Config:
        """The file, narrowed by the settings, then the flags: for this turn, or else the next."""
        state = session.state
        settings = turn.settings if turn and turn.seq > state.adopted_seq else state.settings
        options = self.options_for(session, turn) if turn else self.options
        config, ignored = apply_settings(self.config, settings, self.spec.efforts)
        for key in ignored if turn else ():
            session.publish(e.Live("warning", f"The session setting {key!r} is ignored."))
        config = replace(
            config,
            model=options.model or config.model,
            reasoning_effort=options.reasoning_effort or config.reasoning_effort,
        )
        protect(self.spec.route(config.model).key_variables)
        return config

    def policy_for(self, session: Session, turn: Turn, config: Config) -> Policy:
        """A mode is never kept for the next run, but someone else's message keeps to theirs."""
        modes = [
            message.mode
            for seq, message in {turn.message_seq: turn.message, **turn.steers}.items()
            if message.mode
            and (self.is_worker or (seq > session.opened_seq and seq not in session.own_messages))
        ]
        mode, grants = stricter(self.mode, *modes), session.state.grants
        return Policy(mode, config, grants, self.allowed_tools, self.allowed_commands)

    def yield_to_settings(self, session: Session) -> Listener:
        """A model or effort chosen during the run beats the flag that the run began with."""
        known = dict(session.state.settings)

        def listen(update: e.Entry | e.Live) -> None:
            if isinstance(update, e.Entry) and isinstance(update.event, e.SettingsChanged):
                for name in ("model", "reasoning_effort"):
                    if known.get(name) != (value := update.event.settings.get(name)):
                        known[name] = value
                        self.options = replace(self.options, **{name: None})

        return listen


def _lowest(*limits: Limit | None) -> Limit | None:
    return min((limit for limit in limits if limit is not None), default=None)
