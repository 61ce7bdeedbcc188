"""Results and installed agents, laid out for a person."""

import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent_call.detect import AgentAvailability
from agent_call.result import AgentResult
from dex_agents_cli_core.text import printable

PIPED_COLUMN_WIDTH = 44


def print_results(results: Sequence[AgentResult]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column(no_wrap=True)
    for result in results:
        table.add_column(result.agent, overflow="fold")
    columns = [_cells(result) for result in results]
    for label in columns[0]:
        table.add_row(label, *(_inert(column[label]) for column in columns))
    width = None if sys.stdout.isatty() else 10 + PIPED_COLUMN_WIDTH * len(results)
    Console(width=width).print(table)


def _cells(result: AgentResult) -> dict[str, str]:
    usage, error = result.usage, result.error
    return {
        "status": error.reason if error else "ok",
        "model": result.model or "-",
        "time": f"{result.duration_ms / 1000:.2f} s",
        "cost": "-" if result.cost_usd is None else f"${result.cost_usd:.4f}",
        "tokens": f"{usage.input_tokens:,} in, {usage.output_tokens:,} out" if usage else "-",
        "answer": error.detail if error else result.text,
    }


def print_agents(agents: Sequence[AgentAvailability]) -> None:
    table = Table("agent", "installed", "command", "version", box=box.SIMPLE_HEAD, show_edge=False)
    for each in agents:
        command, version = " ".join(each.command or ()), _inert(each.version or "")
        table.add_row(each.agent, "yes" if each.available else "no", command, version)
    Console(width=None if sys.stdout.isatty() else 120).print(table)


def _inert(text: str) -> Text:
    return Text(printable(text))
