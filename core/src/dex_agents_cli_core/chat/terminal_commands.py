"""The slash commands that need a person at a terminal."""

from functools import partial

from dex_agents_cli_core.chat.cards import OUTPUT_MARK
from dex_agents_cli_core.chat.commands import Command, Commands
from dex_agents_cli_core.chat.lines import ACCENT, DIM, Line, indent, marked, wrap
from dex_agents_cli_core.chat.menu import Option
from dex_agents_cli_core.chat.own_shell import OwnShell, shell_command_in
from dex_agents_cli_core.chat.picker import TITLE, session_options
from dex_agents_cli_core.chat.rewinding import Rewinding
from dex_agents_cli_core.chat.screen import Screen
from dex_agents_cli_core.chat.web import Web
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.session import events as e
from dex_agents_cli_core.session.agent import Agent
from dex_agents_cli_core.session.environment import full_session_id
from dex_agents_cli_core.session.moving import fork
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.skills import find_skills
from dex_agents_cli_core.tasks import in_background
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.jobs import Job, all_jobs
from dex_agents_cli_core.tools.sandbox import require_sandbox

_MODES: dict[e.Mode, str] = {
    "read-only": "Only reads run",
    "ask": "Edits and commands ask first",
    "edits": "Edits run; commands ask first",
    "full-auto": "Edits run, and commands run in a sandbox",
    "bypass": "Everything runs, with no sandbox",
}
_NEXT_MODE: dict[e.Mode, e.Mode] = {"ask": "read-only", "read-only": "edits"}
"""In this order, or the way to read-only would let a waiting edit run."""
_KEYS = {
    "!COMMAND": "Run it yourself; the model sees the output",
    "Enter": "Send; during a turn, steer it",
    "Tab": "Complete; during a turn, queue for the next one",
    "Alt-Enter": "New line (also Ctrl-J, or \\ then Enter)",
    "Shift-Tab": "Switch between ask, read-only and edits",
    "Ctrl-G": "Write the message in your editor",
    "↑ ↓ Ctrl-R": "Earlier messages; ↑ takes back one that waits",
    "Ctrl-C": "Stop the turn (also Esc), or clear the draft; twice, exit",
    "Ctrl-D": "Exit",
}


class TerminalCommands(Commands):
    def __init__(self, agent: Agent, session: Session, screen: Screen) -> None:
        super().__init__(agent, session)
        self.screen = screen
        self.next_session: Session | None = None
        self.web = Web(self, screen)
        self.shell = OwnShell(screen)
        self.table |= Rewinding(self, screen).table | {
            "/jobs": Command(self.jobs, "List or stop the background commands"),
            "/permissions": Command(self.permissions, "Choose what runs unasked", "[MODE]"),
            "/web": Command(self.web.open, "Open this session in the browser"),
            "/new": Command(self.new, "Start a new session"),
            "/sessions": Command(self.sessions, "Switch to another session", "[ID]"),
            "/fork": Command(self.fork, "Continue in a copy of this session"),
        }
        self.table["/exit"] = self.table.pop("/exit")

    def say(self, text: str) -> None:
        self.screen.say(text)

    def list_pairs(self, pairs: dict[str, str]) -> None:
        width, column = self.screen.width, max(map(len, pairs)) + 2
        lines: list[Line] = []
        for name, text in pairs.items():
            if width < 2 * column + 10:
                lines += wrap([(ACCENT, name)], width)
                lines += indent(wrap([(DIM, text)], width - 2), ("", "  "))
            else:
                lines += marked((ACCENT, f"  {name:{column}}"), [("", text)], width)
        self.screen.print(lines, apart=True)

    async def take(self, line: str, *, steer: bool = False) -> None:
        if command := shell_command_in(line):
            # Or undo would count what it changes as the turn's.
            self.require_idle("A command of your own")
            await self.shell.run(command, self.agent.config)
        elif found := self.command_in(line):
            if found[0] not in self.table:
                await self.add_skills()
            await super().take(line)
        else:
            await super().take(line + "".join(self.shell.unsent), steer=steer)
            self.shell.unsent.clear()

    def give_back(self, message: e.UserMessage) -> None:
        """Return a message to the draft, with what was attached to it."""
        text, *outputs = message.text.split(OUTPUT_MARK)
        self.shell.unsent[:0] = (OUTPUT_MARK + output for output in outputs)
        self.images[:0] = message.images
        self.screen.composer.give_back("/compact " * message.compact + text)

    def detach_all(self) -> bool:
        """Forget the images and outputs that wait for the next message. False if there are none."""
        had_any = bool(self.images or self.shell.unsent)
        self.images.clear()
        self.shell.unsent.clear()
        return had_any

    async def add_skills(self) -> None:
        """Each becomes a command, unless the name is taken. A turn warns of broken ones."""
        skills = await in_background(lambda: find_skills(self.agent.config, lambda _: None))
        for name, skill in skills.items():
            if self.command_in(f"/{name}") == (key := f"/{name.lower()}", ""):
                purpose = one_line(skill.description, 70)
                self.table.setdefault(key, Command(partial(self._use, name), purpose, "[TEXT]"))

    async def _use(self, skill: str, text: str) -> None:
        await self.take(f"Use the skill {skill}" + (f": {text}" if text else "."))

    async def send(self, message: e.UserMessage) -> None:
        await self.session.send(message)

    async def help(self, _: str) -> None:
        await super().help("")
        self.list_pairs(_KEYS)

    async def model(self, model: str) -> None:
        if not model and (suggested := self.agent.spec.suggested_models):
            current = self.agent.config_for(self.session).model
            title = "Choose a model, or name any other with /model ID"
            model = await self._change(title, current, dict.fromkeys(suggested, ""))
        await super().model(model)

    async def effort(self, level: str) -> None:
        if not level:
            current = self.agent.config_for(self.session).reasoning_effort or "default"
            levels = dict.fromkeys((*self.agent.spec.efforts, "default"), "")
            level = await self._change("Choose the reasoning effort", current, levels)
        await super().effort(level)

    async def permissions(self, typed: str) -> None:
        agent = self.agent
        notes = {str(mode): note for mode, note in _MODES.items()}
        typed = typed or await self._change("Choose what runs unasked", agent.mode, notes)
        if (mode := next((m for m in _MODES if m == (typed.lower() or agent.mode)), None)) is None:
            raise UsageError(f"The mode is one of: {', '.join(_MODES)}.")
        if mode == "full-auto":
            await in_background(require_sandbox)
        agent.mode = mode
        self.session.wake()
        self.say(f"Permissions: {mode}. {_MODES[mode]}.")
        if not self.session.ownership:
            self.say("Another command runs this session, so the stricter of the two modes holds.")

    def next_mode(self) -> None:
        """A key never leads to a mode in which commands run unasked."""
        self.agent.mode = _NEXT_MODE.get(self.agent.mode, "ask")
        self.session.wake()

    @property
    def running_jobs(self) -> dict[str, Job]:
        return {job.id: job for job in all_jobs(self.session.id) if job.running()}

    async def jobs(self, _: str) -> None:
        if not (jobs := self.running_jobs):
            self.say("No background command is running.")
            return
        options = [Option(job.id, job.id, one_line(job.command, 200)) for job in jobs.values()]
        options.insert(0, Option("", label="None"))
        if chosen := await self.screen.choose("Stop a background command", options):
            await jobs[chosen].stop()
            self.shell.attach("/jobs", f"Stopped the background command {chosen}.")
            self.say(f"Stopped {one_line(jobs[chosen].command, 200)}")

    async def new(self, _: str) -> None:
        self.require_idle("/new")
        self.next_session = self.agent.new_session()
        self.detach_all()

    async def sessions(self, chosen: str) -> None:
        self.require_idle("/sessions")
        if not chosen:
            others = [o for o in await session_options(self.agent) if o.value != self.session.id]
            if not others:
                raise UsageError("There is no other session here.")
            chosen = await self.screen.choose(TITLE, others) or ""
        chosen = await full_session_id(self.agent.journal, chosen)
        if chosen and chosen != self.session.id:
            self.next_session = await self.agent.resume(chosen)
            self.detach_all()

    async def fork(self, _: str) -> None:
        self.require_idle("/fork")
        if not self.session.is_stored:
            raise UsageError("There is nothing to fork yet.")
        self.next_session = await fork(self.agent, self.session.id)
        self.say("From here on you are in a copy. Both work on the same files.")

    @property
    def is_mid_turn(self) -> bool:
        state = self.session.state
        return bool(self.session.ownership) and not state.is_idle and not state.is_parked

    def require_idle(self, name: str) -> None:
        """Leaving a turn that runs here would cut off its tools."""
        if self.is_mid_turn:
            raise UsageError(f"{name} needs the turn to be over. Wait, or stop it with Ctrl-C.")

    async def _change(self, title: str, current: str, notes: dict[str, str]) -> str:
        """The current value comes first, so Enter alone changes nothing. Empty if unchanged."""
        options = [Option(current, f"{notes.get(current, '')} (current)".strip())]
        options += [Option(value, note) for value, note in notes.items() if value != current]
        chosen = await self.screen.choose(title, options)
        return chosen if chosen and chosen != current else ""
