"""Keeps the session page ready in the background, and opens it for /web."""

import asyncio
import importlib
import logging
from dataclasses import dataclass, field

from dex_agents_cli_core.chat.commands import Commands
from dex_agents_cli_core.chat.lines import WARN, clean
from dex_agents_cli_core.chat.screen import Screen
from dex_agents_cli_core.errors import UsageError
from dex_agents_cli_core.tasks import in_background

log = logging.getLogger(__name__)


@dataclass
class Web:
    commands: Commands
    screen: Screen
    _is_wanted: asyncio.Event = field(default_factory=asyncio.Event)

    async def open(self, _: str) -> None:
        if not self.commands.agent.persists:
            raise UsageError("The page shows stored sessions, and --no-persist stores none.")
        self._is_wanted.set()

    async def serve(self) -> None:
        """Runs beside the chat, which a slow or broken server must not hold up."""
        if self.commands.agent.persists:
            await self._reach(opens=False)
        while await self._is_wanted.wait():
            self._is_wanted.clear()
            await self._reach(opens=True)

    async def _reach(self, *, opens: bool) -> None:
        try:
            await in_background(
                lambda: importlib.import_module("dex_agents_cli_core.server.bootstrap")
            )
            from dex_agents_cli_core.server.bootstrap import ensure_server, open_in_browser

            server = await ensure_server(self.commands.agent.config)
            if opens:
                session = self.commands.session
                url = await server.page_url(session.id if session.is_stored else None)
                lead = "Opening" if open_in_browser(url) else "Open"
                self.screen.say(f"{lead} the session page. The link signs in one browser:")
                # Unwrapped, so that the terminal can tell it is one link.
                self.screen.print([[("underline", clean(url))]])
        except Exception as error:
            log.warning("The session page is not available", exc_info=error)
            self.screen.say(f"No session page: {error}", WARN)
