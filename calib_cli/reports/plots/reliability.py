"""Reliability diagrams, each above a histogram of its bins' rows."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from ...metrics.binning import Reliability
from .style import BLUE, GREY, ORANGE, SKY, Canvas, legend_below, wrapped

_TICKS = (0, 0.5, 1)


def draw_reliability(canvas: Canvas, diagrams: Mapping[str, Reliability]) -> Figure:
    rows, columns = canvas.grid(len(diagrams))
    figure = canvas.figure(0.2 + 2.7 * rows, columns)
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    tallest = max(diagram.counts.max() for diagram in diagrams.values())
    for number, (method, diagram) in enumerate(diagrams.items()):
        row, column = divmod(number, columns)
        upper, lower = (figure.add_subplot(grid[2 * row + part, column]) for part in (0, 1))
        name = wrapped(method, figure.get_figwidth() / columns - 0.4)
        upper.set_title(f"{name}\nECE {diagram.ece:.1%}")
        _bars(upper, lower, diagram)
        lower.set_ylim(0, 1.05 * tallest)
        for axes, label in ((upper, "accuracy"), (lower, "rows")):
            axes.set_ylabel("" if column else label)
            axes.tick_params(labelleft=not column)
    figure.align_ylabels()
    legend_below(
        figure,
        [
            (Patch(color=BLUE), "accuracy"),
            (Patch(color=ORANGE), "overconfident"),
            (Patch(color=SKY), "underconfident"),
            (Line2D([], [], color="black", linestyle="--", linewidth=0.8), "calibrated"),
        ],
    )
    return figure


def _bars(upper: Axes, lower: Axes, diagram: Reliability) -> None:
    bins = len(diagram.counts)
    used = np.flatnonzero(diagram.counts)
    centres, width, accuracy = (used + 0.5) / bins, 0.9 / bins, diagram.accuracy[used]
    upper.bar(centres, accuracy, width, color=BLUE)
    gaps = diagram.confidence[used] - accuracy
    upper.bar(centres, gaps, width, accuracy, color=[ORANGE if gap > 0 else SKY for gap in gaps])
    upper.plot((0, 1), (0, 1), "--", color="black", linewidth=0.8)
    upper.set(xlim=(0, 1), ylim=(0, 1), xticks=_TICKS, yticks=_TICKS)
    upper.tick_params(labelbottom=False)
    lower.bar(centres, diagram.counts[used], width, color=GREY)
    lower.set(xlim=(0, 1), xlabel="confidence")
    lower.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
    lower.yaxis.set(major_locator=MaxNLocator(2, integer=True), major_formatter=EngFormatter(sep=""))
