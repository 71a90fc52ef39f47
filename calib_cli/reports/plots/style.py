"""What the plots share: colours, grids of panels, legends and saving."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...notices import printable

# Okabe and Ito's palette for colour-blind readers, without its yellow, which is faint on white.
BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#555555",
)  # fmt: skip
_COLOURS = (GREY, BLUE, ORANGE, GREEN, RED, PINK, SKY)
_MARKERS = "os^Dv<>PXp"
_DASHES = ("-", "--", ":", "-.")
_CHARACTERS_AN_INCH = 12
_SETTINGS = {
    "text.parse_math": False,  # or a name such as $x$ would be set as a formula
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "figure.labelsize": 9,
    "figure.titlesize": 10,
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 150,
    "svg.hashsalt": "calib",
}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # so that files repeat


@dataclass(frozen=True)
class Canvas:
    width: float  # inches
    most_columns: int
    title: str = ""

    def grid(self, n_panels: int) -> tuple[int, int]:
        """Rows and columns, as evenly filled as they can be."""
        rows = math.ceil(n_panels / self.most_columns)
        return rows, math.ceil(n_panels / rows)

    def figure(self, height: float, columns: int | None = None) -> Figure:
        """`height` is for the panels alone. Few `columns` make it narrower, rather than stretching them."""
        width = self.width if columns is None else min(self.width, 0.8 + 2.4 * max(columns, 1.5))
        title = wrapped(self.title, width)
        figure = Figure((width, height + 0.2 * len(title.splitlines())), layout="constrained")
        if title:
            figure.suptitle(title, fontweight="bold")
        return figure


WIDE, NARROW = Canvas(8.4, 4), Canvas(4.0, 2)


@contextmanager
def plot_style() -> Iterator[None]:
    """For drawing and for saving. It sets the user's matplotlibrc aside, where usetex would run names."""
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # it shows as a box
        yield


def to_bytes(figure: Figure, format_: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format_, metadata=_UNDATED.get(format_))
    return buffer.getvalue()


def wrapped(text: str, inches: float) -> str:
    return textwrap.fill(printable(text), max(8, int(inches * _CHARACTERS_AN_INCH)))


def look(number: int) -> dict[str, Any]:
    """Of the `number`th series. Colour is never the only difference between two."""
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "linestyle": _DASHES[number // len(_COLOURS) % len(_DASHES)],
        "markerfacecolor": "none",  # several methods often share a point
        "markersize": 5,
        "linewidth": 1.3,
    }


def small_multiples(
    canvas: Canvas, titles: Sequence[str], x_label: str, y_label: str
) -> tuple[Figure, list[Axes]]:
    """One panel a title, all on the same scales."""
    rows, columns = canvas.grid(len(titles))
    figure = canvas.figure(0.3 + 1.9 * rows, columns)
    panels: list[Axes] = []
    for number, title in enumerate(titles):
        first = panels[0] if panels else None
        axes = figure.add_subplot(rows, columns, number + 1, sharex=first, sharey=first)
        axes.set_title(wrapped(title, figure.get_figwidth() / columns - 0.4))
        axes.set_xlabel(x_label if number + columns >= len(titles) else "")
        axes.set_ylabel("" if number % columns else y_label)
        axes.tick_params(labelleft=not number % columns)
        axes.grid()
        panels.append(axes)
    return figure, panels


def legend_below(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """Outside the panels, where it can hide nothing. The figure grows to make room."""
    width = figure.get_figwidth()
    labels = [wrapped(label, width - 0.8) for _, label in entries]
    longest = max(len(line) for label in labels for line in label.splitlines() or [""])
    columns = max(1, min(len(labels), int(width / (0.6 + longest / _CHARACTERS_AN_INCH))))
    columns = math.ceil(len(labels) / math.ceil(len(labels) / columns))  # as few as need no more rows
    lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + 0.1 + 0.19 * lines)
    # Matplotlib leaves out a label that starts with an underscore, so the texts are set afterwards.
    legend = figure.legend(
        [artist for artist, _ in entries],
        ["-"] * len(labels),
        loc="outside lower center",
        ncols=columns,
        columnspacing=1.2,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
