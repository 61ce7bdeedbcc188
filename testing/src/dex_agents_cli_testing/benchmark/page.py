"""The session page in a real Chromium: a decision, a long session, a long list, and idling."""

import statistics
import time
from collections.abc import Callable, Iterator

import psutil
from playwright.sync_api import Page

from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, interleaved
from dex_agents_cli_testing.machine import Machine
from dex_agents_cli_testing.page import RunningServer, chromium, finished_turns, seed

# Notes when an element first exists, counted from the start of the navigation.
_NOTE_ARRIVALS = """
window.arrived = {};
new MutationObserver(() => {
  for (const selector of [".ending", ".session-row"])
    if (document.querySelector(selector)) arrived[selector] ??= performance.now();
}).observe(document, {childList: true, subtree: true});
addEventListener("click", () => (window.clickedAt = Date.now()), true);
"""


def rows(quick: bool) -> Iterator[Row]:
    with chromium() as browser:
        if browser is None:
            raise SystemExit("The subject `page` needs Chromium.")
        page = browser.new_page()
        page.add_init_script(_NOTE_ARRIVALS)
        yield from _decision_and_idling(page, quick)
        yield from _opening(page, 1000 if quick else 10_000, 2 if quick else 7)


def _within(limit: int, what: str, ours: float, baseline: float, name: str) -> Iterator[Row]:
    yield Row(what, ours, baseline, name)
    yield Row(what, ours, limit, "the limit", max_ratio=1)


def _decision_and_idling(page: Page, quick: bool) -> Iterator[Row]:
    with bench_machine() as machine:
        server, count = RunningServer(machine), 3 if quick else 11
        calls = [machine.target.shell(f"true {n}") for n in range(2 * count)]
        machine.provider.script(*calls, "Done.")
        machine.spawn("worker")
        machine.run("-p", "Go", "--detach", "--session-id", "s").expect()
        page.goto(server.link("s"))
        asked = []
        for n in range(2 * count):
            card = page.locator(".call.waiting", has_text=f"true {n}")
            card.locator("button.primary:enabled").wait_for()
            if n % 2:
                asked.append(time.time() * 1000)
                machine.run("sessions", "approve", "s").expect()
            else:
                card.locator("button.primary").click()
                asked.append(page.evaluate("clickedAt"))
        page.locator(".ending").wait_for()
        starts = [e["at"] for e in machine.entries("s") if e["event"]["type"] == "tool_started"]
        waits = [start * 1000 - ask for start, ask in zip(starts, asked, strict=True)]
        ours, baseline = statistics.median(waits[::2]), statistics.median(waits[1::2])
        yield from _within(
            100, "From a click to the tool's start", ours, baseline, "sessions approve"
        )

        seconds = 4 if quick else 20
        for what in ("with a session open", "with no page open"):
            used = _cpu_seconds(server.pid)
            time.sleep(seconds)
            used = (_cpu_seconds(server.pid) - used) * 1000
            yield Row(f"Idle server, {what}", used, seconds * 1000, "one core", max_ratio=0.01)
            page.goto("about:blank")


def _cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return float(times.user + times.system)


def _opening(page: Page, size: int, repeats: int) -> Iterator[Row]:
    def opens(machine: Machine, session_id: str | None, selector: str) -> Callable[[], float]:
        def measure() -> float:
            # A new server has nothing in its caches.
            machine.run("server", "stop").expect()
            page.goto(RunningServer(machine).link(session_id))
            page.locator(selector).first.wait_for()
            taken = page.evaluate("selector => arrived[selector]", selector)
            page.goto("about:blank")
            return float(taken)

        return measure

    with bench_machine() as few, bench_machine() as many:
        seed(few, {"short": finished_turns(1), "long": finished_turns(size // 7 + 1)})
        seed(many, dict.fromkeys((f"s{n}" for n in range(size)), finished_turns(1)))
        long, short, full, small = interleaved(
            opens(few, "long", ".ending"),
            opens(few, "short", ".ending"),
            opens(many, None, ".session-row"),
            opens(few, None, ".session-row"),
            repeats=repeats,
        )
    yield from _within(500, f"Open a session of {size:,} events", long, short, "one of 8 events")
    yield from _within(500, f"Open a list of {size:,} sessions", full, small, "a list of 2")
