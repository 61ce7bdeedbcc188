"""`dex-agents-benchmark`: runs subjects and prints their rows."""

import argparse
import ast
import importlib
import json
import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from dex_agents_cli_testing import benchmark
from dex_agents_cli_testing.benchmark.measuring import Row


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
    known = find_subjects()
    parser = argparse.ArgumentParser(
        prog="dex-agents-benchmark", description="Measure the commands side by side with baselines."
    )
    parser.add_argument(
        "subjects", nargs="*", metavar="SUBJECT", help=f"default: all of {', '.join(known)}"
    )
    parser.add_argument("--quick", action="store_true", help="small sizes and few repeats")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the JSON here instead")
    parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    options = parser.parse_args(argv)
    if unknown := [name for name in options.subjects if name not in known]:
        parser.error(f"no subject named {unknown[0]}; choose from {', '.join(known)}")

    results: dict[str, list[Row]] = {}
    failed = False
    for name in options.subjects or known:
        rows = results[name] = []
        try:
            for row in importlib.import_module(f"{benchmark.__name__}.{name}").rows(options.quick):
                rows.append(row)
        except Exception as error:
            # The other subjects took minutes, and their figures still stand.
            failed = True
            print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
        print(f"## {name}\n\n{table(rows)}\n", flush=True)

    report = json.dumps(_report(results, options.quick), ensure_ascii=False)
    if options.json:
        options.json.write_text(report + "\n")
    else:
        print(f"```json\n{report}\n```")
    missed = any(row.met is False for rows in results.values() for row in rows)
    return int(failed or (options.check and missed))


def table(rows: Sequence[Row]) -> str:
    lines = ["| What | Ours | Baseline | Ratio | Target |", "|---|--:|---|--:|---|"]
    for row in rows:
        cells = (
            row.what,
            f"{_figure(row.ours)} {row.unit}",
            f"{_figure(row.baseline)} {row.unit} ({row.baseline_name})",
            "" if row.ratio is None else _figure(row.ratio),
            row.target and f"{row.target}: {'met' if row.met else 'MISSED'}",
        )
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _report(results: dict[str, list[Row]], quick: bool) -> dict[str, object]:
    return {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "quick": quick,
        "rows": [
            {"subject": subject, **asdict(row), "ratio": row.ratio, "met": row.met}
            for subject, rows in results.items()
            for row in rows
        ],
    }
