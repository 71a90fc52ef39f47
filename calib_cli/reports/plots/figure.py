"""Charts through Matplotlib: as figures, as PNG, SVG and PDF files, and on a caller's axes."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from ...errors import InputError
from ...notices import counted, printable
from .model import Band, Boxes, Chart, Line, Look, Mark, Panel, Text

_WIDEST = 8.4  # inches, unless the user says
_MARGIN = 0.5  # for the labels of the first column
_LEAST_SQUEEZE, _ROOMY = 0.65, 2.0  # a panel may shrink to that share of its width, or to so many inches
_CHARACTERS_AN_INCH = 14
_HEIGHTS = [3, 1]  # of a panel and its strip
_LINE = 0.17  # inches
_CROWD = 1000  # points beyond which they are drawn as pixels
_SETTINGS = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "font.size": 8,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 200,
    "svg.hashsalt": "calib",
}
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # or a name such as $x$ would be a formula
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # so that files repeat


class ChartFigure(Figure):
    """A notebook shows it as a cell's value. Through pyplot it would show twice, and choose a backend."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=2 * self.dpi)  # sharp on dense screens
        return buffer.getvalue(), {"width": round(self.bbox.width)}


class NoRoomError(Exception):
    """A figure's titles, labels and legend leave no room for its panels."""


@contextmanager
def plot_style() -> Iterator[None]:
    """For drawing and for saving. It sets the user's matplotlibrc aside, so that files repeat."""
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # it shows as a box
        yield


def to_bytes(figure: Figure, format_: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "constrained_layout not applied")
        try:
            figure.savefig(buffer, format=format_, metadata=_UNDATED.get(format_))
        except UserWarning as collapse:
            raise NoRoomError from collapse
    return buffer.getvalue()


def to_figure(chart: Chart, title: str = "", inches: Sequence[float] = ()) -> Figure:
    """`inches` are the whole figure's width and height, as far as they are fixed."""
    columns = _columns(chart, inches)
    rows = math.ceil(len(chart.panels) / columns)
    width = inches[0] if inches else min(_WIDEST, max(4, _MARGIN + 1.25 * columns * chart.size[0]))
    figure = ChartFigure((width, 1), layout="constrained")
    title = _wrapped(title, width / 1.25)
    if title:
        figure.suptitle(title, fontweight="bold", **_AS_TEXT)
    lines = len(title.splitlines()) + _legend(figure, chart.legend)
    squeeze = min(1, (width - _MARGIN) / columns / chart.size[0]) ** 0.75  # labels keep their size
    natural = rows * (0.5 + squeeze * (chart.size[1] - 0.5)) + _LINE * (lines + 1)
    figure.set_figheight(inches[1] if len(inches) > 1 else natural)

    heights = _HEIGHTS if chart.panels[0].strip else [1]
    grid = figure.add_gridspec(rows * len(heights), columns, height_ratios=heights * rows)
    for number, panel in enumerate(chart.panels):
        row, column = divmod(number, columns)
        for level, part in enumerate(filter(None, [panel, panel.strip])):
            axes = figure.add_subplot(grid[row * len(heights) + level, column])
            axes.set_title(_wrapped(part.title, (width - _MARGIN) / columns), **_AS_TEXT)
            _draw(axes, part, labels_x=not part.strip, labels_y=not _repeats_left(chart, number, columns))
    figure.align_ylabels()
    return figure


def onto_axes(chart: Chart, given: Any, title: str = "") -> Figure:
    """On one Axes for each panel, or on one that is divided among them. Returns their figure."""
    places: list[Axes] = np.ravel(given).tolist()
    if len(places) not in (1, len(chart.panels)) or not all(isinstance(axes, Axes) for axes in places):
        raise InputError(
            f"ax takes a Matplotlib Axes, or one for each of the {counted(len(chart.panels), 'panel')}."
        )
    columns = 1  # the caller's own axes may lie anywhere, so each has its labels
    if len(places) < len(chart.panels):
        columns = _columns(chart, [side / places[0].figure.dpi for side in places[0].bbox.size])
        places = _divided(places[0], len(chart.panels), columns)
    for number, (axes, panel) in enumerate(zip(places, chart.panels, strict=True)):
        labels_y = not _repeats_left(chart, number, columns)
        axes.set_title(_wrapped(f"{title}\n{panel.title}".strip(), _WIDEST), **_AS_TEXT)
        if panel.strip:
            _, strip = _divided(axes, 2, 1, height_ratios=_HEIGHTS)
            _draw(strip, panel.strip, labels_x=True, labels_y=labels_y)
        _draw(axes, panel, labels_x=not panel.strip, labels_y=labels_y)
    if chart.legend:
        looks, labels = zip(*chart.legend, strict=True)
        legend = places[0].legend(_handles(looks), ["-"] * len(looks), fontsize="small")
        _label(legend, [_wrapped(label, _ROOMY) for label in labels])
    figure: Figure = places[0].figure.figure  # the whole of it, if they lie in a subfigure
    return figure


def _repeats_left(chart: Chart, number: int, columns: int) -> bool:
    """Whether the panel to its left has its vertical axes, and so has labelled them."""
    left, own = (
        [part.y for part in (p, p.strip) if part] for p in (chart.panels[number - 1], chart.panels[number])
    )
    return number % columns > 0 and left == own


def _divided(axes: Axes, count: int, columns: int, **grid: Any) -> list[Axes]:
    """`count` axes in the place of these, which become the first."""
    figure, place = axes.figure, axes.get_subplotspec()
    if place is None or axes not in figure.axes:
        raise InputError("this plot has several parts, so ax must be a subplot. Make it with plt.subplots.")
    cells = place.subgridspec(math.ceil(count / columns), columns, **grid)
    axes.set_subplotspec(cells[0])
    return [axes, *(figure.add_subplot(cells[number]) for number in range(1, count))]


def _columns(chart: Chart, inches: Sequence[float]) -> int:
    """As many as fit the width, evenly filled; or, given a height too, those that leave panels largest."""
    count, (width, height) = len(chart.panels), chart.size
    if len(inches) > 1:
        return max(
            range(1, count + 1),
            key=lambda n: min(inches[0] / n / width, inches[1] / math.ceil(count / n) / height),
        )
    fitting = (inches[0] - _MARGIN) / min(_LEAST_SQUEEZE * width, _ROOMY) if inches else _WIDEST / width
    return math.ceil(count / math.ceil(count / max(1, int(fitting))))


def _draw(axes: Axes, panel: Panel, *, labels_x: bool, labels_y: bool) -> None:
    """In the units of the data, so that a caller can add to it."""
    for set_scale, scale in ((axes.set_xscale, panel.x.scale), (axes.set_yscale, panel.y.scale)):
        if scale == "root":
            set_scale("function", functions=(lambda x: np.sign(x) * np.sqrt(abs(x)), lambda x: x * abs(x)))
        elif scale == "log":
            set_scale("log", subs=[])
    for mark in panel.marks:
        _draw_mark(axes, panel, mark)
    axes.tick_params(labelbottom=labels_x, labelleft=labels_y)
    for drawn, axis, is_labelled in ((axes.xaxis, panel.x, labels_x), (axes.yaxis, panel.y, labels_y)):
        drawn.set_ticks(list(axis.ticks), [*map(printable, axis.ticks.values())], **_AS_TEXT)
        drawn.set_label_text(printable(axis.label) if is_labelled else "", **_AS_TEXT)
    axes.set(xlim=(panel.x.start, panel.x.end), ylim=(panel.y.start, panel.y.end))
    axes.set_axisbelow(True)
    axes.grid(panel.grid)


def _draw_mark(axes: Axes, panel: Panel, mark: Mark) -> None:
    across, up = panel.x.clip, panel.y.clip
    match mark:
        case Line(x, y, look):
            line = Line2D(
                across(x), up(y), clip_on=False, rasterized=np.size(x) > _CROWD, **_properties(look)
            )
            axes.add_line(line).set_in_layout(False)
        case Band(x, low, high, colour, opacity):
            axes.fill_between(across(x), up(low), up(high), color=colour, alpha=opacity, linewidth=0)
        case Boxes(x, width, bottom, top, colours):
            left, right = across(x - width / 2), across(x + width / 2)
            axes.bar(left, up(top) - up(bottom), right - left, up(bottom), align="edge", color=colours)
        case Text(x, y, text, colour):
            axes.text(across(x)[0], up(y)[0], text, color=colour, size=6.5, ha="center", va="center")


def _properties(look: Look) -> dict[str, Any]:
    line = (0, look.dashes) if look.dashes else "-"
    return {
        "color": look.colour,
        "linestyle": "none" if look.dashes is None else line,
        "linewidth": look.width,
        "marker": look.marker,
        "markersize": look.size,
        "markerfacecolor": look.colour if look.filled else "none",
        "markeredgewidth": 0 if look.filled else 1,
    }


def _legend(figure: Figure, entries: Sequence[tuple[Look, str]]) -> int:
    """Beneath the panels, where it can hide nothing, and read row by row. Returns its number of lines."""
    if not entries:
        return 0
    width, has_lines = figure.get_figwidth(), any(look.dashes is not None for look, _ in entries)
    labels = [_wrapped(label, width - 0.7) for _, label in entries]
    handle = 2.4 if has_lines else 0.8  # in sizes of the font, of which nine make an inch
    sizes = [(handle + 1.6) / 9 + max(map(len, text.split("\n"))) / _CHARACTERS_AN_INCH for text in labels]
    fitting = (n for n in range(1, len(sizes) + 1) if sum(max(sizes[c::n]) for c in range(n)) <= width)
    rows = math.ceil(len(labels) / max(fitting, default=1))
    columns = next(n for n in range(1, len(sizes) + 1) if math.ceil(len(labels) / n) <= rows)
    order = [number for column in range(columns) for number in range(column, len(labels), columns)]
    legend = figure.legend(
        _handles([entries[number][0] for number in order]),
        ["-"] * len(labels),
        loc="outside lower center",
        ncols=columns,
        columnspacing=1.1,
        handlelength=handle,
        handletextpad=0.5,
    )
    _label(legend, [labels[number] for number in order])
    return rows + sum(label.count("\n") for label in labels)


def _handles(looks: Sequence[Look]) -> list[Line2D]:
    return [Line2D([], [], **_properties(look)) for look in looks]


def _label(legend: Legend, labels: Sequence[str]) -> None:
    """Matplotlib leaves out a label that starts with an underscore, so the texts are set afterwards."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **_AS_TEXT)


def _wrapped(text: str, inches: float) -> str:
    most = max(8, int(inches * _CHARACTERS_AN_INCH))
    return "\n".join(textwrap.fill(printable(line), most) for line in text.split("\n"))
