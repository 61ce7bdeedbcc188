"""A command whose model answers at once, so that a round's time is all the core's.

Each reply reads the next of the workspace's notes. The last lists every round's milliseconds.
"""

import json
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from dex_agents_cli_core import harness as core


class InstantHarness(core.Harness):
    def __init__(self) -> None:
        self._notes: list[Path] = []
        self._asked: list[float] = []

    async def step(
        self,
        history: Sequence[core.Message],
        tools: Sequence[core.ToolSpec],
        settings: core.StepSettings,
        emit: core.Emit,
    ) -> core.Assistant:
        self._notes = self._notes or sorted(Path(settings.workspace).glob("*.txt"))
        number = len(self._asked)
        self._asked.append(time.perf_counter() * 1000)
        # A small count keeps compaction out of the measure.
        usage = core.Usage(100, 10)
        if number == len(self._notes):
            times = [after - before for before, after in pairwise(self._asked)]
            return core.Assistant((core.Text(json.dumps(times)),), usage)
        arguments = json.dumps({"path": str(self._notes[number])})
        return core.Assistant((core.ToolCall(f"call_{number}", "read_file", arguments),), usage)


if __name__ == "__main__":
    core.main(core.HarnessSpec("example", "gpt-5.2", "__main__:InstantHarness", core.openai_route))
