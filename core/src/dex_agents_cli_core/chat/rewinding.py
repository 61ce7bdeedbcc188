"""/undo, /redo, /rewind and /diff. Nothing changes before the user has seen what will."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dex_agents_cli_core.chat.cards import OUTPUT_MARK, diff_card
from dex_agents_cli_core.chat.commands import Command
from dex_agents_cli_core.chat.lines import WARN
from dex_agents_cli_core.chat.menu import Option
from dex_agents_cli_core.chat.screen import Screen
from dex_agents_cli_core.chat.status import ago
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.undo.rewind import (
    Plan,
    Point,
    apply_rewind,
    plan_rewind,
    rewind_points,
    session_diff,
)
from dex_agents_cli_core.text import one_line

if TYPE_CHECKING:
    from dex_agents_cli_core.chat.terminal_commands import TerminalCommands

_BOTH, _CONVERSATION, _FILES = "The files and the conversation", "The conversation", "The files"


@dataclass
class Rewinding:
    commands: "TerminalCommands"
    screen: Screen

    @property
    def table(self) -> dict[str, Command]:
        return {
            "/diff": Command(self.diff, "Show what this session changed"),
            "/undo": Command(self.undo, "Take back the last turn"),
            "/redo": Command(self.redo, "Take back the last undo"),
            "/rewind": Command(self.rewind, "Go back to before any turn"),
        }

    async def diff(self, _: str) -> None:
        if diff := await session_diff(self.commands.session, self.commands.agent.config):
            self.screen.print(diff_card(diff, self.screen.width), apart=True)
        else:
            self.screen.say("This session has changed no file.")

    async def undo(self, _: str) -> None:
        turns = [point for point in await self._points() if point.message]
        if not turns:
            raise UsageError("There is no turn to undo.")
        await self._go_back(turns[-1])

    async def redo(self, _: str) -> None:
        points = await self._points()
        if not points or points[-1].message:
            raise UsageError("Nothing was undone since the last turn. /rewind lists earlier undos.")
        await self._go_back(points[-1])

    async def rewind(self, _: str) -> None:
        if not (points := {str(point.seq): point for point in reversed(await self._points())}):
            raise UsageError("There is no turn to go back to.")
        options = [Option(seq, ago(point.at), _name(point)) for seq, point in points.items()]
        if chosen := await self.screen.choose("Go back to before", options):
            await self._go_back(points[chosen])

    async def _points(self) -> list[Point]:
        return await rewind_points(self.commands.session)

    async def _go_back(self, point: Point) -> None:
        session, config, screen = self.commands.session, self.commands.agent.config, self.screen
        plan = await plan_rewind(session, config, point)
        has_files = bool(plan.restore.files)
        screen.say("The files would change like this:" if has_files else "No file would change.")
        screen.print(diff_card(plan.diff, screen.width) if plan.diff else [])
        self._name_kept(plan.kept, "Someone else has since changed the same lines, so these stay")
        if added := ", ".join(map(str, config.extra_folders)):
            screen.say(f"Changes in {added} are not recorded, so they stay.", WARN)
        scopes = [_BOTH, _CONVERSATION, _FILES] if has_files else [_CONVERSATION]
        # Cancel comes first, so that an Enter typed ahead changes nothing.
        options = [Option("", label="Cancel"), *map(Option, scopes)]
        if not (scope := await screen.choose(f"Go back to before {_name(point)}?", options)):
            screen.say("Nothing was changed.")
            return
        if scope != _BOTH:
            plan = Plan(_narrowed(plan, scope), plan.diff, plan.kept, plan.made_at)
        skipped = await apply_rewind(session, config, plan)
        self._name_kept(skipped, "These changed after the preview, so they stay")
        screen.say(f"{scope} went back to before {_name(point)}. /redo reverses this.")
        if scope == _FILES:
            return
        self.commands.detach_all()
        if point.message and not point.message.compact:
            self.commands.give_back(point.message)
            screen.composer.returned = screen.composer.buffer.text

    def _name_kept(self, paths: list[str], why: str) -> None:
        if paths:
            self.screen.say(f"{why} as they are: {', '.join(paths)}", WARN)


def _narrowed(plan: Plan, scope: str) -> e.RestoreStarted:
    """A part of the plan that was shown, so nothing unseen is applied."""
    return replace(plan.restore, to=None) if scope == _FILES else e.RestoreStarted(plan.restore.to)


def _name(point: Point) -> str:
    if point.message is None:
        return "the undo"
    text = point.message.text.partition(OUTPUT_MARK)[0]
    return "/compact" if point.message.compact else f"“{one_line(text, 60)}”"
