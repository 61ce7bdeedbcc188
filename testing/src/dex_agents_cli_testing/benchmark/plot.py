"""Draws a table's columns as bar charts, with our commands in colour."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from dex_agents_cli_testing.benchmark.measuring import Table
from dex_agents_cli_testing.benchmark.report import figure

_OUR_PREFIX = "dex-agents-"
_OURS, _OTHERS, _INK = "#2563eb", "#a8b0bb", "#1f2937"
_ACROSS = 3


def draw(table: Table, caption: str, path: Path) -> None:
    down = -(-len(table.plotted) // _ACROSS)
    layout = ConstrainedLayoutEngine(h_pad=0.14, w_pad=0.14)
    page = Figure(figsize=(14, 3.8 * down + 0.6), dpi=110, layout=layout)
    page.suptitle("Dex Agents (blue) beside its peers. Shorter is better.", size=14, color=_INK)
    page.supxlabel(caption, size=9, color=_INK)
    for place, column in enumerate(table.plotted, 1):
        bars = sorted((float(value), name) for name, value in table.columns[column].items())
        axes = page.add_subplot(down, _ACROSS, place)
        drawn = axes.barh(
            [name.removeprefix(_OUR_PREFIX) for _, name in bars],
            [value for value, _ in bars],
            height=0.68,
            color=[_OURS if name.startswith(_OUR_PREFIX) else _OTHERS for _, name in bars],
        )
        axes.bar_label(drawn, fmt=figure, padding=3, size=9, color=_INK)
        axes.set_title(column, loc="left", size=11, weight="bold", color=_INK, pad=10)
        axes.invert_yaxis()
        axes.margins(x=0.16, y=0.02)
        axes.set_xticks([])
        axes.tick_params(length=0, labelsize=9.5, labelcolor=_INK)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.spines["left"].set_color(_OTHERS)
    path.parent.mkdir(parents=True, exist_ok=True)
    page.savefig(path)
