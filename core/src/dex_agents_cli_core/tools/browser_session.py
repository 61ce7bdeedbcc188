"""A session's browser: started on first use, and again after a crash."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from playwright.async_api import Browser, BrowserContext, Error

from dex_agents_cli_core.messages import Status, ToolResult
from dex_agents_cli_core.tools.base import CallContext, ToolError
from dex_agents_cli_core.tools.browser_launch import running_chromium
from dex_agents_cli_core.tools.browser_page import WatchedPage, cause_of
from dex_agents_cli_core.tools.web_addresses import cleared_targets, parse_url
from dex_agents_cli_core.tools.web_gate import USER, Gate

STUCK_SECONDS = 75


class BrowserSession:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._resources = AsyncExitStack()
        self._gate = Gate()
        self._browser: Browser | None = None
        self._context: BrowserContext | None = None
        self._watched: WatchedPage | None = None

    async def navigate(self, text: str, call: CallContext) -> ToolResult:
        url = parse_url(text)
        cleared = cleared_targets(call, url)
        async with self._lock:
            browser = await self._running_browser(call)
            async with self._guarded("failed"):
                # The sites seen so far may have left workers, which must not gain the approval.
                if not self._context or (cleared and not self._gate.cleared):
                    await self._renew_context(browser)
                assert self._context
                if not (watched := self._live_page()):
                    await self._close_page()
                    watched = WatchedPage(await self._context.new_page(), self._gate)
                self._watched = watched
                self._gate.cleared |= cleared
                try:
                    return await watched.go(str(url))
                except ToolError:
                    # Chromium's error page comes late, and would interrupt the next navigation.
                    await self._close_page()
                    raise

    @asynccontextmanager
    async def page(self, if_stuck: Status = "failed") -> AsyncIterator[WatchedPage]:
        async with self._lock:
            if not (watched := self._live_page()):
                raise ToolError("No page is open. Call browser_navigate first.")
            async with self._guarded(if_stuck):
                yield watched

    async def aclose(self) -> None:
        self._browser = self._context = self._watched = None
        await self._resources.aclose()

    def _live_page(self) -> WatchedPage | None:
        watched = self._watched
        return None if not watched or watched.is_crashed or watched.page.is_closed() else watched

    @asynccontextmanager
    async def _guarded(self, if_stuck: Status) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(STUCK_SECONDS):
                yield
        except Error as error:
            raise ToolError(cause_of(error)) from error
        except TimeoutError:
            await self.aclose()
            raise ToolError("The page stopped answering, so it was closed.", if_stuck) from None
        except asyncio.CancelledError:
            # Playwright would go on waiting for the element, and click it later.
            await self._close_page()
            raise

    async def _running_browser(self, call: CallContext) -> Browser:
        if self._browser and self._browser.is_connected():
            return self._browser
        await self.aclose()
        self._gate = await self._resources.enter_async_context(Gate())
        try:
            self._browser = await self._resources.enter_async_context(
                running_chromium(self._gate.url, call)
            )
        except Error as error:
            raise ToolError(f"The browser did not start: {cause_of(error)}") from error
        return self._browser

    async def _renew_context(self, browser: Browser) -> None:
        """A context is private: its cookies and storage stay in memory."""
        await self._close_page()
        logins = None
        if old := self._context:
            logins, self._context = await old.storage_state(), None
            await old.close()
        self._context = await browser.new_context(
            proxy={
                "server": self._gate.url,
                "bypass": "<-loopback>",
                "username": USER,
                "password": self._gate.password,
            },
            storage_state=logins,
            accept_downloads=False,
        )

    async def _close_page(self) -> None:
        watched, self._watched = self._watched, None
        if watched:
            with suppress(Error, TimeoutError):
                await asyncio.wait_for(watched.page.close(), 5)
