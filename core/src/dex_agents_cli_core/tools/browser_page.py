"""The one page of a session: what it is doing, and what the model is told of it."""

import asyncio
import secrets
import time
from collections import deque
from contextlib import suppress

from playwright.async_api import Dialog, Error, Frame, Page, Request, Response

from dex_agents_cli_core.messages import ToolResult
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.web_addresses import Target, parse_url
from dex_agents_cli_core.tools.web_gate import Gate, NotCleared
from dex_agents_cli_core.tools.web_limits import SNAPSHOT_CHARACTERS, beginning

ACTION_SECONDS = 15
QUIET_SECONDS = 0.15
SETTLE_SECONDS = 2
MOST_NOTES = 10


def cause_of(error: Error) -> str:
    return one_line(error.message.partition("Call log:")[0], 600)


class WatchedPage:
    def __init__(self, page: Page, gate: Gate) -> None:
        self.page, self._gate = page, gate
        self.visit = secrets.token_hex(8)
        """Changes whenever the page navigates or reloads."""
        self.is_acting = False
        self.is_leaving = False
        self.is_crashed = False
        self._destination: Request | None = None
        self._status = 200
        self._pending: set[Request] = set()
        self._last_activity = 0.0
        self._notes: deque[str] = deque(maxlen=MOST_NOTES)
        page.set_default_timeout(ACTION_SECONDS * 1000)
        page.on("request", self._on_request)
        page.on("response", self._on_response)
        page.on("requestfinished", self._on_request_end)
        page.on("requestfailed", self._on_request_end)
        page.on("framenavigated", self._on_navigated)
        page.on("dialog", self._on_dialog)
        page.on("popup", self._on_popup)
        page.on("download", lambda _: self._notes.append("A download was refused."))
        page.on("crash", lambda _: setattr(self, "is_crashed", True))

    async def go(self, url: str) -> ToolResult:
        self._gate.failures.clear()
        self._destination = None
        try:
            await self.page.goto(url, wait_until="domcontentloaded", timeout=ACTION_SECONDS * 2000)
        except Error as error:
            raise ToolError(self._load_failure() or cause_of(error)) from error
        await self.settle()
        return await self.view()

    async def settle(self) -> None:
        """Wait for a navigation under way, and briefly for the requests that fill a page."""
        started = self._last_activity = time.monotonic()
        while (waited := time.monotonic() - started) < ACTION_SECONDS:
            is_quiet = not self._pending and time.monotonic() - self._last_activity > QUIET_SECONDS
            if not self.is_leaving and (is_quiet or waited > SETTLE_SECONDS):
                break
            await asyncio.sleep(QUIET_SECONDS / 5)
        self.is_leaving = False

    async def view(self) -> ToolResult:
        if self.page.url.startswith("chrome-error:"):
            raise ToolError(self._load_failure() or "The page did not load.")
        root = self.page.locator("xpath=/*")
        outline = await root.aria_snapshot() if await root.count() else ""
        title = one_line(await self.page.title(), 300)
        lines = [f"URL: {one_line(self.page.url, 2000)}", f"Title: {title}"]
        if self._status >= 400:
            lines.append(f"HTTP {self._status}")
        blocked = [error for error in self._gate.failures.values() if isinstance(error, NotCleared)]
        lines += [
            f"A request was blocked: {error}. Navigating there asks the user."
            for error in blocked[:MOST_NOTES]
        ]
        lines += [*self._notes, "", beginning(outline, SNAPSHOT_CHARACTERS)]
        self._notes.clear()
        return ToolResult("\n".join(lines), summary=one_line(title or self.page.url, 80))

    def _load_failure(self) -> str | None:
        if not self._destination:
            return None
        url = one_line(self._destination.url, 2000)
        failure = self._gate.failures.get(Target.of(parse_url(self._destination.url)))
        if isinstance(failure, NotCleared):
            return (
                f"The page led to {url}, which was not opened: {failure}. "
                "If you need it, navigate to that URL directly, which asks the user."
            )
        cause = failure or self._destination.failure
        return f"{url} did not load: {cause}" if cause else None

    def _on_request(self, request: Request) -> None:
        self._pending.add(request)
        with suppress(Error, ToolError):  # A new window's first request has no frame yet.
            if request.is_navigation_request() and request.frame == self.page.main_frame:
                self._destination, self.is_leaving = request, True
                # Another site must not inherit the right to reach private hosts.
                if Target.of(parse_url(request.url)) not in self._gate.cleared:
                    self._gate.revoke()

    def _on_response(self, response: Response) -> None:
        if response.request == self._destination:
            self._status = response.status

    def _on_request_end(self, request: Request) -> None:
        self._pending.discard(request)
        self._last_activity = time.monotonic()
        if request == self._destination and not request.redirected_to:
            self.is_leaving = False

    def _on_navigated(self, frame: Frame) -> None:
        if frame == self.page.main_frame:
            self.visit, self.is_leaving = secrets.token_hex(8), False
            self._pending &= {self._destination}
            self._last_activity = time.monotonic()

    async def _on_dialog(self, dialog: Dialog) -> None:
        accepts = dialog.type == "beforeunload" or (self.is_acting and dialog.type == "confirm")
        outcome = "accepted" if accepts else "dismissed"
        self._notes.append(f"A dialog was {outcome}: {one_line(dialog.message, 300)}")
        with suppress(Error):
            await (dialog.accept() if accepts else dialog.dismiss())

    async def _on_popup(self, popup: Page) -> None:
        self._notes.append(f"A new window was closed. It showed {one_line(popup.url, 2000)}")
        with suppress(Error):
            await popup.close()
