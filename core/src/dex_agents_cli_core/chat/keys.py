"""What each key does, beyond prompt-toolkit's usual line editing."""

import asyncio

from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent, defaults
from prompt_toolkit.keys import Keys

from dex_agents_cli_core.chat.composer import Composer, Intent
from dex_agents_cli_core.chat.menu import Menu, Option

EXIT_PATIENCE_SECONDS = 3
LONGEST_EDITED = 100_000
"""More than this would make the input line slow, so its pastes stay as names."""


def leave_out_vi_keys() -> None:
    """Every Application builds them, which takes 7 ms, and the chat has no vi mode."""
    vars(defaults)["load_vi_bindings"] = KeyBindings


def key_bindings(composer: Composer) -> KeyBindings:
    keys, buffer = KeyBindings(), composer.buffer

    @keys.add("enter")
    def enter(_: KeyPressEvent) -> None:
        menu = composer.menu
        if composer.picker:
            if menu.options:
                composer.pick(menu.chosen.value)
        elif menu.is_picked:
            composer.complete()
            is_whole_command = buffer.text.startswith("/") and "@" not in buffer.text
            if is_whole_command and not composer.menu.options:
                composer.submit()
        elif buffer.document.char_before_cursor == "\\":
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            composer.submit()

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def new_line(_: KeyPressEvent) -> None:
        buffer.insert_text("\n")

    @keys.add("tab")
    def tab(_: KeyPressEvent) -> None:
        if composer.picker:
            return
        if composer.menu.options:
            composer.complete()
        elif composer.ask:
            composer.switch()
        elif composer.is_turn_open:
            composer.submit("queue")

    @keys.add("s-tab", filter=Condition(lambda: not composer.picker))
    def next_mode(_: KeyPressEvent) -> None:
        composer.intents.put_nowait(Intent("next mode"))

    @keys.add("c-g", filter=Condition(lambda: composer.is_drafting))
    def edit_in_editor(_: KeyPressEvent) -> None:
        if len(whole := composer.pastes.expanded(buffer.text)) <= LONGEST_EDITED:
            buffer.document = Document(whole)
        buffer.tempfile_suffix = ".md"
        buffer.open_in_editor()

    @keys.add("up")
    @keys.add("down")
    def move(event: KeyPressEvent) -> None:
        is_up = event.key_sequence[0].key == Keys.Up
        if composer.menu.options:
            composer.menu.move(-1 if is_up else 1)
        elif is_up and composer.may_take_back and not composer.picker and not buffer.text:
            composer.intents.put_nowait(Intent("take back"))
        elif composer.is_drafting:
            (buffer.auto_up if is_up else buffer.auto_down)()
            composer.menu = Menu()

    def paste_before_cursor() -> str:
        return composer.pastes.name_ending(buffer.document.text_before_cursor)

    @keys.add("backspace", filter=Condition(lambda: bool(paste_before_cursor())))
    @keys.add("c-w", filter=Condition(lambda: bool(paste_before_cursor())))
    def delete_paste(_: KeyPressEvent) -> None:
        buffer.delete_before_cursor(len(paste_before_cursor()))

    @keys.add("/", filter=Condition(lambda: "" != composer.returned == buffer.text))
    def command_after_undo(_: KeyPressEvent) -> None:
        if buffer.document.is_cursor_at_the_end:
            composer.discard()
        buffer.insert_text("/")

    @keys.add("left")
    @keys.add("right")
    def step(event: KeyPressEvent) -> None:
        buffer.cursor_position += -1 if event.key_sequence[0].key == Keys.Left else 1

    @keys.add("escape")
    def escape(_: KeyPressEvent) -> None:
        if composer.picker:
            composer.pick(None)
        elif composer.menu.options:
            composer.menu = Menu()
        else:
            composer.interrupt("stop")

    @keys.add("escape", Keys.Any)
    def unbound_alt_key(_: KeyPressEvent) -> None:
        """Without this, it would count as Escape and stop the turn."""

    @keys.add("c-c")
    @keys.add(Keys.SIGINT)
    def interrupt(event: KeyPressEvent) -> None:
        is_second = composer.was_interrupted and any(
            press.key in (Keys.ControlC, Keys.SIGINT) for press in event.previous_key_sequence
        )
        composer.was_interrupted = False
        if composer.picker:
            composer.pick(None)
        elif is_second:
            composer.has_quit = True
            composer.interrupt("exit")
            # The chat may be stuck in a slow command, and never get to the intent.
            asyncio.get_running_loop().call_later(EXIT_PATIENCE_SECONDS, event.app.exit)
        elif buffer.text and not composer.is_turn_open:
            composer.discard()
        else:
            composer.was_interrupted = True
            composer.interrupt("interrupt")

    @keys.add("c-d", filter=Condition(lambda: not buffer.text))
    def end_of_input(_: KeyPressEvent) -> None:
        if composer.picker:
            composer.pick(None)
        else:
            composer.interrupt("exit")

    @keys.add("c-z")
    def suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    @keys.add("c-r", filter=Condition(lambda: composer.is_drafting))
    async def search_history(event: KeyPressEvent) -> None:
        earlier = dict.fromkeys([entry async for entry in buffer.history.load()])
        # After an async handler's key, nothing is drawn until the handler returns.
        event.app.invalidate()
        if text := await composer.choose("Earlier messages", [Option(text) for text in earlier]):
            buffer.document = Document(text)

    @keys.add("c-r", filter=Condition(lambda: bool(composer.picker and composer.menu.options)))
    def next_match(_: KeyPressEvent) -> None:
        composer.menu.move(1)

    @keys.add(Keys.BracketedPaste)
    def paste(event: KeyPressEvent) -> None:
        composer.paste(event.data)

    return keys
