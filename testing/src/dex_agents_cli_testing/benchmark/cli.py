"""`dex-agents-benchmark`: runs subjects and reports their rows."""

import argparse
import ast
import importlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from dex_agents_cli_testing import benchmark, peers
from dex_agents_cli_testing.benchmark import report
from dex_agents_cli_testing.benchmark.measuring import Row
from dex_agents_cli_testing.services import NotInstalled, Temporal


def find_subjects() -> list[str]:
    """Read, not imported, so that one subject's imports do not weigh on another's figures."""
    return sorted(
        path.stem
        for folder in benchmark.__path__
        for path in Path(folder).glob("*.py")
        if any(
            isinstance(node, ast.FunctionDef) and node.name == "rows"
            for node in ast.parse(path.read_bytes()).body
        )
    )


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    options = _parse(argv)
    if "peers" in options.subjects and not peers.installed_folder():
        _start_again_with_peers(options.peers, argv)

    heading = report.conditions(options.quick)
    print(heading, end="\n\n", flush=True)
    results = []
    for name in options.subjects:
        results.append(_run(name, options.quick))
        print(report.section(results[-1]), end="\n\n", flush=True)
        # After each subject, so that an interrupted run keeps what it has measured.
        _save(results, heading, options)
    missed = any(row.met is False for result in results for row in result.rows)
    return int(not all(result.finished for result in results) or (options.check and missed))


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    known = sorted(find_subjects(), key=lambda name: name != "peers")
    parser = argparse.ArgumentParser(
        prog="dex-agents-benchmark", description="Measure the commands side by side with baselines."
    )
    add = parser.add_argument
    add("subjects", nargs="*", metavar="SUBJECT", help=f"default: all of {', '.join(known)}")
    add("--quick", action="store_true", help="small sizes and few repeats")
    add("--check", action="store_true", help="exit 1 if a target is missed")
    add("--json", type=Path, metavar="FILE", help="write the figures here")
    markers = f"{report.START} and {report.END}"
    add("--markdown", type=Path, metavar="FILE", help=f"replace what is between {markers}")
    add("--plot", type=Path, metavar="FILE", help="draw the subject `peers` as a PNG or SVG")
    add(
        "--peers",
        type=Path,
        metavar="FOLDER",
        default=Path.home() / ".cache/dex-agents-benchmark",
        help="where to install the peers (default: ~/.cache/dex-agents-benchmark)",
    )
    options = parser.parse_args(argv)
    options.subjects = options.subjects or known
    if unknown := [name for name in options.subjects if name not in known]:
        parser.error(f"no subject named {unknown[0]}; choose from {', '.join(known)}")
    if options.plot and "peers" not in options.subjects:
        parser.error("--plot needs the subject peers")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"no folder {options.json.parent}")
    if (page := options.markdown) and not (
        page.is_file() and report.around_markers(page.read_text())
    ):
        parser.error(f"{page} must be a file that holds {markers}")
    return options


def _start_again_with_peers(folder: Path, argv: Sequence[str]) -> None:
    """Replaces this process with one that has only loopback. Returns only if it cannot."""
    try:
        subprocess.run(peers.on_loopback_only(["true"]), check=True)
        _install_temporal(folder.resolve() / "temporal")
        peers.main([str(folder), sys.executable, "-m", f"{benchmark.__name__}.cli", *argv])
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"The peers could not be set up: {error}", file=sys.stderr)


def _install_temporal(folder: Path) -> None:
    os.environ["PATH"] += f"{os.pathsep}{folder / 'bin'}"
    try:
        Temporal().__exit__()
    except NotInstalled:
        if shutil.which("micromamba"):
            create = ["micromamba", "create", "-qy", "-p", str(folder), "-c", "conda-forge"]
            subprocess.run([*create, "temporalio-cli"], check=True)


def _run(name: str, quick: bool) -> report.Result:
    result, start = report.Result(name), time.monotonic()
    try:
        module = importlib.import_module(f"{benchmark.__name__}.{name}")
        result.method = (module.__doc__ or "").strip()
        for found in module.rows(quick):
            if isinstance(found, Row):
                result.rows.append(found)
            else:
                result.tables.append(found)
        result.finished = True
    except (Exception, SystemExit) as error:
        # The other subjects take minutes, and their figures still stand.
        print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
    result.seconds = time.monotonic() - start
    return result


def _save(results: Sequence[report.Result], heading: str, options: argparse.Namespace) -> None:
    if options.json:
        content = report.as_json(results, options.quick)
        options.json.write_text(json.dumps(content, ensure_ascii=False) + "\n")
    if options.markdown and (kept := report.around_markers(options.markdown.read_text())):
        sections = map(report.section, results)
        options.markdown.write_text("\n\n".join([kept[0], heading, *sections, kept[1]]))
    for table in results[-1].tables:
        if options.plot and table.plotted:
            from dex_agents_cli_testing.benchmark.plot import draw

            draw(table, heading, options.plot)


if __name__ == "__main__":
    sys.exit(main())
