"""What reading the configuration file adds to a start."""

import shutil
import sys
from collections.abc import Iterator

from dex_agents_cli_testing.benchmark.measuring import Row, bench_machine, interleaved

_LOAD = """
import pathlib, sys, time
import dex_agents_cli_core.config.model
start = time.perf_counter()
from dex_agents_cli_core.config.loading import load_config
load_config(pathlib.Path(sys.argv[1]), "example", "model")
print((time.perf_counter() - start) * 1000)
"""


def rows(quick: bool) -> Iterator[Row]:
    with bench_machine() as machine:

        def cached() -> float:
            return float(
                machine.run("-c", _LOAD, machine.config_file, command=sys.executable).stdout
            )

        def parsed() -> float:
            shutil.rmtree(machine.agents_home / "config-cache", ignore_errors=True)
            return cached()

        for commands in (10, 1000):
            allow = [f"make target-{number}" for number in range(commands)]
            machine.configure(local_tools={"shell": {"allow": allow}})
            ours, baseline = interleaved(cached, parsed, repeats=3 if quick else 15)
            what = f"Load a configuration with {commands:,} allowed commands"
            yield Row(what, ours, baseline, "PyYAML and jsonschema, no cache", max_ratio=0.5)
