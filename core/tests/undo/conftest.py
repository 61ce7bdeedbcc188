import asyncio
import os
import stat
from contextlib import aclosing

import pytest

from dex_agents_cli_core.config.loading import load_config
from dex_agents_cli_core.session.journal.opening import open_journal
from dex_agents_cli_core.session.session import Session
from dex_agents_cli_core.session.undo import rewind


class Project:
    """Turns run through the command; undo is called as the chat calls it."""

    def __init__(self, machine, provider):
        self.machine, self.provider, self.root = machine, provider, machine.workspace
        self.config = load_config(machine.config_file, "example", "gpt-5.2")
        self.resume = ["--session-id", "s"]

    def turn(self, *calls, text="go"):
        self.provider.script(*calls, "done")
        self.machine.ask(text, "--permissions", "bypass", *self.resume)
        self.resume = ["--resume", "s"]

    def owning(self, work):
        async def run():
            async with aclosing(await open_journal("auto")) as journal:
                session = await Session.open(journal, "s")
                session.ownership = await journal.own("s")
                try:
                    return await work(session)
                finally:
                    await session.ownership.release()

        return asyncio.run(run())

    def points(self):
        return self.owning(rewind.rewind_points)

    def rewind(self, point=None, **what):
        async def work(session):
            chosen = point or (await rewind.rewind_points(session))[-1]
            plan = await rewind.plan_rewind(session, self.config, chosen, **what)
            assert await rewind.apply_rewind(session, self.config, plan) == []
            return plan

        return self.owning(work)

    def files(self):
        """Every file and link, with its mode and bytes."""
        found = {}
        for folder, folders, names in os.walk(self.root):
            for path in (os.path.join(folder, name) for name in folders + names):
                mode = os.lstat(path).st_mode
                if stat.S_ISLNK(mode):
                    found[os.path.relpath(path, self.root)] = os.readlink(path)
                elif stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        found[os.path.relpath(path, self.root)] = (oct(mode), file.read())
        return found


@pytest.fixture
def project(machine, provider, monkeypatch):
    monkeypatch.setenv("HOME", str(machine.home))
    return Project(machine, provider)
