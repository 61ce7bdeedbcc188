"""`!COMMAND`: the user runs a command, and the model reads its output with the next message."""

import os

from dex_agents_cli_core.chat.cards import COLOUR_CODE, OUTPUT_MARK, OutputTail
from dex_agents_cli_core.chat.lines import BAD, DIM, GOOD, Line, clean, fold, indent, marked
from dex_agents_cli_core.chat.screen import Screen
from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.errors import CommandError
from dex_agents_cli_core.masking import mask, tool_environment
from dex_agents_cli_core.processes import run_process
from dex_agents_cli_core.tools.output import Capture
from dex_agents_cli_core.tools.shell import describe_exit


def shell_command_in(line: str) -> str | None:
    """Neither several lines nor a Markdown image is a command."""
    text = line.rstrip()
    is_command = text.startswith("!") and not text.startswith("![") and "\n" not in text
    return text[1:].strip() if is_command else None


class OwnShell:
    def __init__(self, screen: Screen) -> None:
        self.unsent: list[str] = []
        self._screen = screen
        self._tail: OutputTail | None = None

    def activity(self) -> list[Line]:
        if not self._tail:
            return []
        return [*self._tail.lines(self._screen.width), [(DIM, "  Running · Ctrl-C stops")]]

    async def run(self, command: str, config: Config) -> None:
        screen, tail = self._screen, OutputTail()

        def show(text: str) -> None:
            tail.add(text)
            screen.invalidate()

        capture, self._tail = Capture(on_text=show), tail
        try:
            outcome = await run_process(
                [os.environ.get("SHELL") or "/bin/sh", "-c", command],
                cwd=config.workspace,
                env=tool_environment(),
                on_stdout=capture.feed,
                on_stderr=capture.feed,
                stop=screen.composer.wants_stop,
            )
        except (OSError, ValueError) as error:
            raise CommandError(f"The command could not start: {error}") from error
        finally:
            output = COLOUR_CODE.sub("", capture.finish()).rstrip("\r\n")
            self._tail = None
        for text in clean(output).splitlines():
            screen.print(indent(fold([("", text)], screen.width - 2), ("", "  ")))
        ending = describe_exit(outcome.code)
        mark = (BAD, "  ✗ ") if outcome.code else (GOOD, "  ✓ ")
        note = f"{ending} · the model sees this with your next message"
        screen.print(marked(mark, [(DIM, note)], screen.width))
        self.attach(command, f"{output}\n({ending})")

    def attach(self, command: str, outcome: str) -> None:
        self.unsent.append(f"{OUTPUT_MARK}{mask(command)}\n{outcome}\n</user-ran>")
