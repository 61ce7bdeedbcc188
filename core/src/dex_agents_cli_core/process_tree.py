"""Finds and kills all that a command started, however far its children ran.

A process belongs to a tree if it carries the tree's mark, descends from a member, or is in a
session that a member leads. The mark is an environment variable. Daemons such as nginx overwrite
their environment, so on Linux it is also the value of RLIMIT_LOCKS, which every child inherits
and the kernel ignores.
"""

import os
import resource
import signal
import sys
import time
from collections.abc import Collection, Generator
from contextlib import suppress

import psutil

from dex_agents_cli_core.ties import RLIMIT_LOCKS, mark_variable

GONE_OR_FOREIGN = (psutil.Error, OSError)
# A process stuck in the kernel outlasts SIGKILL, and a busy machine always has newer processes.
MOST_PASSES = 50


class ProcessTree:
    def __init__(self, mark: int, leader: int | None = None, older: Collection[int] = ()) -> None:
        """`leader` leads the command's session. `older` are pids that need no looking at."""
        self._mark = mark
        self._sessions = {leader} if leader else set()
        self._older = older
        self._members: dict[int, psutil.Process] = {}

    def living(self) -> list[psutil.Process]:
        self._members = {pid: each for pid, each in self._members.items() if _alive(each)}
        seen = {os.getpid(), *self._older, *self._members}
        others: list[tuple[psutil.Process, int, int]] = []
        # List again until nothing is new: a daemon may fork and exit while we look at it.
        for _ in range(MOST_PASSES):
            fresh = set(psutil.pids()) - seen
            if not fresh:
                break
            seen |= fresh
            for pid in fresh:
                with suppress(*GONE_OR_FOREIGN):
                    process = psutil.Process(pid)
                    session = os.getsid(pid)
                    if session in self._sessions or self._marked(process):
                        self._add(process, session)
                    else:
                        others.append((process, process.ppid(), session))
        while kin := [o for o in others if o[1] in self._members or o[2] in self._sessions]:
            for entry in kin:
                others.remove(entry)
                self._add(entry[0], entry[2])
        return [process for process in self._members.values() if _alive(process)]

    def send(self, number: signal.Signals) -> bool:
        """Signal every member. False if none was left."""
        sent = False
        for process in self.living():
            with suppress(*GONE_OR_FOREIGN):
                process.send_signal(number)
                sent = True
        return sent

    def ending(self, grace: float) -> Generator[float, None, None]:
        """SIGTERM, then SIGKILL. Yields the pauses between, for the caller to sleep its own way."""
        # All are stopped first, or a shell could see its child die and start the next command.
        if not self.send(signal.SIGSTOP):
            return
        try:
            self.send(signal.SIGTERM)
            self.send(signal.SIGCONT)
            deadline, pause = time.monotonic() + grace, 0.001
            while self.living() and time.monotonic() < deadline:
                yield pause
                pause = min(pause * 2, 0.05)
        finally:
            self.kill()

    def kill(self) -> None:
        if not self.send(signal.SIGSTOP):
            return
        for _ in range(MOST_PASSES):
            if not self.send(signal.SIGKILL):
                return
            time.sleep(0.001)

    def _add(self, process: psutil.Process, session: int) -> None:
        self._members[process.pid] = process
        if session == process.pid:
            self._sessions.add(session)

    def _marked(self, process: psutil.Process) -> bool:
        with suppress(*GONE_OR_FOREIGN):
            if sys.platform == "linux":
                locks, _ = resource.prlimit(process.pid, RLIMIT_LOCKS)
                if locks == self._mark:
                    return True
            return mark_variable(self._mark) in process.environ()
        return False


def _alive(process: psutil.Process) -> bool:
    with suppress(*GONE_OR_FOREIGN):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    # The watcher runs this once the owner is dead. Each argument is MARK:LEADER.
    for tie in sys.argv[1:]:
        tie_mark, tie_leader = tie.split(":")
        ProcessTree(int(tie_mark), int(tie_leader)).kill()
