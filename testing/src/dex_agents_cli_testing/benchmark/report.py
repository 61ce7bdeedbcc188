"""What a run found, as Markdown and as JSON."""

import os
import platform
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from dex_agents_cli_testing.benchmark.measuring import Row, Table

START, END = "<!-- benchmark:start -->", "<!-- benchmark:end -->"


@dataclass
class Result:
    subject: str
    method: str = ""
    rows: list[Row] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    finished: bool = False
    seconds: float = 0


def conditions(quick: bool) -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = cpu_info.exists() and re.search(r"model name\s*: (.+)", cpu_info.read_text())
    return (
        f"Measured on {time.strftime('%Y-%m-%d')}: {os.cpu_count()} cores "
        f"({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, {platform.system()}, "
        f"Python {platform.python_version()}."
        + (" A quick run, with smaller sizes and fewer repeats than stated." if quick else "")
    )


def section(result: Result) -> str:
    parts = [f"## {result.subject}", result.method, *map(_figures, result.tables)]
    if result.rows:
        parts.append(_comparisons(result.rows))
    if not result.finished:
        parts.append("**This subject did not finish, so figures are missing.**")
    return "\n\n".join(filter(None, parts))


def around_markers(page: str) -> tuple[str, str] | None:
    """The page up to and with the first marker, and from the second on."""
    before, start, rest = page.partition(START)
    _, end, after = rest.partition(END)
    return (before + start, end + after) if end else None


def as_json(results: Sequence[Result], quick: bool) -> dict[str, object]:
    return {
        "conditions": conditions(quick),
        "quick": quick,
        "seconds": {result.subject: round(result.seconds) for result in results},
        "unfinished": [result.subject for result in results if not result.finished],
        "tables": [
            {"subject": result.subject, **asdict(table)}
            for result in results
            for table in result.tables
        ],
        "rows": [
            {"subject": result.subject, **asdict(row), "ratio": row.ratio, "met": row.met}
            for result in results
            for row in result.rows
        ],
    }


def figure(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _figures(table: Table) -> str:
    columns = table.columns.values()
    names = dict.fromkeys(name for column in columns for name in column)
    lines = ([name, *(figure(column.get(name, "")) for column in columns)] for name in names)
    return _markdown(["", *table.columns], ["---", *["--:"] * len(columns)], *lines)


def _comparisons(rows: Sequence[Row]) -> str:
    lines = [
        ["What", "Ours", "Baseline", "Ratio", "Target", "Stretch"],
        ["---", "--:", "---", "--:", "---", "---"],
        *(
            [
                row.what,
                f"{figure(row.ours)} {row.unit}",
                f"{figure(row.baseline)} {row.unit} ({row.baseline_name})",
                "" if row.ratio is None else figure(row.ratio),
                row.target and f"{row.target}: {'met' if row.met else 'MISSED'}",
                _stretch(row.stretch) if row.stretch else "",
            ]
            for row in rows
        ),
    ]
    width = None if any(row.stretch for row in rows) else -1
    return _markdown(*(line[:width] for line in lines))


def _stretch(row: Row) -> str:
    goal = f"≤ {row.max_ratio:g} × {row.baseline_name}" if row.max_ratio else row.target
    return f"{goal}: {'met' if row.met else 'missed'}"


def _markdown(*lines: Iterable[str]) -> str:
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )
