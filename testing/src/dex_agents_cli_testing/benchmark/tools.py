"""The local tools against the bare operations that they wrap."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.tools.base import CallContext
from dex_agents_cli_core.tools.local import local_tools
from dex_agents_cli_core.tools.search import find_ripgrep
from dex_agents_cli_testing.benchmark.measuring import Row, interleaved, timed

SOURCE = "".join(f"def function_{line}(value):\n    return value + {line}\n" for line in range(40))


def rows(quick: bool) -> Iterator[Row]:
    files, repeats = (2000, 5) if quick else (50_000, 25)
    with (
        tempfile.TemporaryDirectory(prefix="dex-") as home,
        patch.dict(os.environ, HOME=home),
        asyncio.Runner() as runner,
    ):
        workspace = _repository(Path(home, "project"), files)
        config = Config(path=Path(home, "agents.yaml"), model="none", workspace=workspace)
        tools = {tool.spec.name: tool for tool in local_tools()}

        def call(name: str, sandboxed: bool = False, **arguments: str) -> Callable[[], float]:
            context = CallContext("benchmark", "call", config, print, sandboxed=sandboxed)

            async def once() -> float:
                start = runner.get_loop().time()
                guard = (await tools[name].propose(arguments, context)).guard
                result = await tools[name].run(arguments, replace(context, guard=guard))
                if result.status != "succeeded":
                    raise RuntimeError(result.text)
                return (runner.get_loop().time() - start) * 1000

            return lambda: runner.run(once())

        def bare(*argv: str) -> Callable[[], float]:
            return timed(lambda: subprocess.run(argv, cwd=workspace, capture_output=True))

        sandboxed, plain, shell = interleaved(
            call("run_shell_command", sandboxed=True, command="true"),
            call("run_shell_command", command="true"),
            bare("/bin/sh", "-c", "true"),
            repeats=4 * repeats,
        )
        yield Row("A command in the sandbox", sandboxed, plain, "no sandbox", max_excess=20)
        yield Row("A command", plain, shell, "sh -c", max_excess=5)

        pattern = r"needle_\d+"
        ours, ripgrep = interleaved(
            call("search_files", pattern=pattern),
            bare(find_ripgrep(), "--no-config", "--line-number", pattern, "."),
            repeats=repeats,
        )
        yield Row(f"Search {files:,} files", ours, ripgrep, "ripgrep", max_ratio=2)

        small = workspace / "part0/module0/file0.py"
        ours, read = interleaved(
            call("read_file", path=str(small)), timed(small.read_text), repeats=40 * repeats
        )
        yield Row("Read a small file", ours, read, "Path.read_text")


def _repository(root: Path, files: int) -> Path:
    subprocess.run(["git", "init", "--quiet", root], check=True)
    (root / ".gitignore").write_text("*.pyc\nbuild/\n")
    for number in range(files):
        folder = root / f"part{number // 1000}" / f"module{number // 25}"
        folder.mkdir(parents=True, exist_ok=True)
        needle = f"needle_{number} = 1\n" if number % 1000 == 999 else ""
        (folder / f"file{number}.py").write_text(SOURCE + needle)
    return root
