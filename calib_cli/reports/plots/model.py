"""A chart, in no format yet, and its colours, markers and dashes.

Colour is never the only difference between two series.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from colorsys import hls_to_rgb
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import ArrayLike

from ...arrays import Floats
from ...results.series import Series

_MARGIN = 0.04  # of an axis's length, beyond its data
_SCALES: dict[str, Callable[[ArrayLike], Floats]] = {"linear": np.asarray, "log": np.log, "root": np.sqrt}
# Okabe and Ito's palette for colour-blind readers, without its yellow, which is faint on white.
BLUE, ORANGE, GREEN, RED, PINK, SKY, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#555555",
)  # fmt: skip
BLACK = "#000000"
_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED)  # red is the nearest to another, so it comes last
_DARKER = ("#332288", "#999933", "#882255", BLACK)  # three are of Paul Tol's muted palette
_MARKERS = "os^Dv<>d"


@dataclass(frozen=True)
class Look:
    colour: str
    dashes: tuple[float, ...] | None = ()  # lengths on and off, in widths of the line; None for no line
    marker: str = ""  # as Matplotlib names it
    filled: bool = False  # hollow by default, since several methods often share a point
    size: float = 4.5  # of the marker, in points
    width: float = 1.3  # of the line, in points


DIAGONAL = Look(BLACK, (4, 2), width=0.8)
WORDS = Look(BLACK, None)  # for an entry of a legend that has no sample
ERROR_BAR = Look(GREY, width=0.8)


@dataclass(frozen=True)
class Line:
    """Or points, by its look. A NaN breaks it."""

    x: ArrayLike
    y: ArrayLike
    look: Look


@dataclass(frozen=True)
class Band:
    x: Floats
    low: Floats
    high: Floats
    colour: str
    opacity: float = 0.15


@dataclass(frozen=True)
class Boxes:
    """Bars, or the cells of a heat map."""

    x: Floats  # of their centres
    width: float
    bottom: Floats
    top: Floats
    colours: Sequence[str]


@dataclass(frozen=True)
class Text:
    x: float
    y: float
    text: str
    colour: str


Mark = Line | Band | Boxes | Text


@dataclass(frozen=True)
class Axis:
    label: str
    start: float
    end: float
    ticks: Mapping[float, str]
    scale: Literal["linear", "log", "root"] = "linear"

    @classmethod
    def around(
        cls, label: str, values: Iterable[ArrayLike], *, from_zero: bool = False, whole: bool = False
    ) -> "Axis":
        """One that holds all the finite `values`. With `whole`, its ticks are integers."""
        known = np.concatenate([np.ravel(np.asarray(part, np.float64)) for part in values])
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0, 1)
        low = 0 if from_zero else low
        margin = _MARGIN * (high - low) or 1
        start, end = low - (0 if from_zero else margin), high + margin
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1).tick_values(start, end)
        return cls(label, start, end, named(tick for tick in ticks if start <= tick <= end))

    @classmethod
    def of_cells(cls, label: str, first: float, last: float) -> "Axis":
        """One that holds a cell for each whole number from `first` to `last`, in either direction."""
        numbers = range(int(min(first, last)), int(max(first, last)) + 1)
        half = math.copysign(0.5, last - first)
        return cls(label, first - half, last + half, named(numbers[:: 1 + (len(numbers) - 1) // 10]))

    def clip(self, values: ArrayLike) -> Floats:
        """What lies beyond an end stops there."""
        low, high = sorted((self.start, self.end))
        return np.atleast_1d(np.clip(np.asarray(values, np.float64), low, high))

    def place(self, values: ArrayLike) -> Floats:
        """From 0 at its start to 1 at its end."""
        scale = _SCALES[self.scale]
        return (scale(self.clip(values)) - scale(self.start)) / (scale(self.end) - scale(self.start))


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    strip: "Panel | None" = None  # a lower one beneath it, on the same horizontal axis
    grid: bool = True


@dataclass(frozen=True)
class Chart:
    panels: Sequence[Panel]
    legend: Sequence[tuple[Look, str]]
    size: tuple[float, float] = (2.0, 1.9)  # that suits one panel, in inches


def named(ticks: Iterable[float]) -> dict[float, str]:
    """Thousands are written as in 20k."""
    return {float(t): EngFormatter(sep="").format_eng(t) if t >= 1000 else f"{round(t, 9):zg}" for t in ticks}


def segments(x: tuple[ArrayLike, ArrayLike], y: tuple[ArrayLike, ArrayLike], colour: str) -> Line:
    """Error bars: a stroke from each point's first coordinates to its second."""
    xs, ys = (np.column_stack(np.broadcast_arrays(*ends, math.nan)).ravel() for ends in (x, y))
    return Line(xs, ys, Look(colour, width=0.8))


def of_method(number: int) -> Look:
    """Where colour tells methods apart. The first, which is usually raw, is grey."""
    colours = (GREY, *_COLOURS)
    return Look(colours[number % len(colours)], dashes(number // len(colours)), marker(number))


def colours(count: int) -> list[str]:
    """No two alike: beyond the palettes, hues at equal steps."""
    known = [*_COLOURS, *_DARKER]
    if count <= len(known):
        return known[:count]
    return [to_hex(hls_to_rgb(n / count, (0.3, 0.55)[n % 2], 0.7)) for n in range(count)]


def marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def dashes(number: int) -> tuple[float, ...]:
    """Solid, dotted, dashed, and then a dash with ever more dots."""
    simple = ((), (1, 1.5), (4, 2))
    if number < len(simple):
        return simple[number]
    dots = (1, 1.5) * (number - 2)
    return (6, 1.5, *dots)


def swatch(colour: str) -> Look:
    """Stands for boxes in a legend."""
    return Look(colour, None, "s", filled=True, size=8)


def of_seeds(series: Sequence[Series], look: Look, label: str) -> list[tuple[Look, str]]:
    """A legend's entry that says what was done with the seeds, such as "mean of {}", if there are several."""
    counts = sorted({len(one.results) for one in series})
    return [] if counts == [1] else [(look, label.format(f"{' or '.join(map(str, counts))} seeds"))]
