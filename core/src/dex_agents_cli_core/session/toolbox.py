"""Decides which tools a conversation has right now."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dex_agents_cli_core.messages import ToolResult, ToolSpec
from dex_agents_cli_core.models.link import ModelLink
from dex_agents_cli_core.session.agent_tools import AskUser, Subagent
from dex_agents_cli_core.session.events import Live
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.speaker import Speaker
from dex_agents_cli_core.tools.background import BackgroundJobs
from dex_agents_cli_core.tools.base import Arguments, CallContext, Proposal, Tool, ToolSource
from dex_agents_cli_core.tools.browser import BrowserTools
from dex_agents_cli_core.tools.local import local_tools
from dex_agents_cli_core.tools.names import is_permitted, is_restricted, unmatched
from dex_agents_cli_core.tools.web_fetch import FetchWebPage

if TYPE_CHECKING:
    from dex_agents_cli_core.session.turn import TurnRunner


class NativeTool(Tool):
    def __init__(self, spec: ToolSpec, link: ModelLink, session: Session) -> None:
        self.spec, self._link, self._session = spec, link, session

    async def propose(self, arguments: Arguments, context: CallContext) -> Proposal:
        call = self._session.state.calls[context.call].request
        return await (await self._link.local()).propose_native(call, context)

    async def run(self, arguments: Arguments, context: CallContext) -> ToolResult:
        call = self._session.state.calls[context.call].request
        return await (await self._link.local()).run_native(call, context)


class Toolbox:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._replaceable = [*local_tools(), FetchWebPage()]
        self._sources: list[ToolSource] = [BackgroundJobs(session.id), BrowserTools()]
        self._checked_rules: set[str] = set()

    async def offer(self, turn: "TurnRunner", speaker: Speaker) -> dict[str, Tool]:
        config, options, requester = turn.config, turn.options, speaker.requester
        native = await requester.native_tools()
        replaced = {spec.group for spec in native}
        tools: list[Tool] = [NativeTool(spec, requester.link, self._session) for spec in native]
        tools += [tool for tool in self._replaceable if tool.spec.group not in replaced]
        tools += turn.skills
        for source in self._sources:
            tools += await source.tools(config)
        if not speaker.conversation.thread:
            tools += [AskUser(self._session, turn.calls.checkpoints), Subagent(turn.run_subagent)]
        if turn.agent.remote_tools:
            tools += _apart_from(tools, await turn.agent.remote_tools.tools(config))
        if not speaker.conversation.thread:
            self._check_rules(turn, tools)
        switches = {
            "files": config.files,
            "shell": config.shell,
            "web_fetch": config.web_fetch,
            "browser": config.browser,
        }
        return {
            tool.spec.name: tool
            for tool in tools
            if switches.get(tool.spec.group, True)
            and not is_restricted(tool.spec, options.denied_tools)
            and (options.only_tools is None or is_permitted(tool.spec, options.only_tools))
        }

    def _check_rules(self, turn: "TurnRunner", tools: Sequence[Tool]) -> None:
        """Each once. A rule that guards nothing must not pass for one that does."""
        rules = {*turn.options.denied_tools, *turn.config.approval_always}
        rules.update(name for hook in turn.config.hooks for name in hook.tools or ())
        if new := rules - self._checked_rules:
            for rule in unmatched(new, [tool.spec for tool in tools]):
                text = f"A rule names the tool {rule}, but there is no such tool here."
                self._session.publish(Live("warning", text))
            self._checked_rules |= new

    async def aclose(self) -> None:
        for source in self._sources:
            await source.aclose()


def _apart_from(own: Sequence[Tool], remote: Sequence[Tool]) -> list[Tool]:
    """A server's tool never takes the name of one of ours: it gets a prefix instead."""
    own_names = {tool.spec.name for tool in own}
    taken = own_names | {tool.spec.name for tool in remote}
    tools = []
    for tool in remote:
        if (name := tool.spec.name) in own_names:
            while name in taken:
                name = f"connector_{name}"
            taken.add(name)
            tool = copy.copy(tool)
            tool.spec = replace(tool.spec, name=name)
        tools.append(tool)
    return tools
