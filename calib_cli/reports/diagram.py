"""Reliability diagrams for the terminal, and the bins and axes that those of the plots share with them."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..notices import printable
from ..results.curves import merged, positive_reliability, profile_of, reliability
from ..results.result import Estimate, grouped
from ..results.series import Series
from .tables.model import Quantity, budget_notes, marked

_Z = 1.959964  # standard deviations that hold 95%
_RARE = 20  # percent of the rows
_ENDS = [step * 10.0**power for power in range(-3, 2) for step in (1, 2, 5)] + [60, 80, 100]
_HEIGHT = 10
_MOST_COLUMNS = 30
_LONGEST_RULER = 50
_LEGEND = (
    "Accuracy (#) in bins of confidence, in the last state. A dot marks confidence without accuracy, and + "
    "accuracy without confidence. Below: each bin's share of the rows, in tenths."
)
_POSITIVE_LEGEND = (
    "Each line is one of several equally full bins of the last state's rows. In %, p is its mean predicted "
    "probability, o its observed share of positives, @ both, and dashes the 95% interval of that share. "
    "A rare class has a square-root scale."
)
_POOLED = "Bins join the seeds, whose errors can cancel. The ECE is their mean +- standard deviation."


def to_diagrams(series: Sequence[Series], width: int, rename: Callable[[str], str]) -> str:
    series = [replace(one, method=rename(one.method)) for one in series]
    lines, notes = [], []
    for setup, members in grouped(series, key=lambda one: one.setup).items():
        positive, seeds = members[0].results[0].positive, len(members[0].results)
        if positive is None:
            subject, draw, legend = "Reliability", _side_by_side, _LEGEND
        else:
            subject, draw, legend = f"Reliability of '{positive}'", _of_positives, _POSITIVE_LEGEND
        title = f"{subject}: {rename(setup.title)}" + (f", {seeds} seeds" if seeds > 1 else "")
        lines += [*textwrap.wrap(printable(title), width), *draw(members, width), ""]
        if legend not in notes:
            notes.append(legend)
    if any(len(one.results) > 1 for one in series):
        notes.append(_POOLED)
    notes += budget_notes(series)
    return "\n".join([*lines, *textwrap.wrap(" ".join(notes), width)]) + "\n"


class PositiveBins(NamedTuple):
    """One entry for each bin that has rows. Rates are in percent."""

    rows: Floats
    predicted: Floats
    observed: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, series: Series) -> "PositiveBins":
        """With Wilson's interval, which unlike the usual one has a width where nothing was observed."""
        diagram, last = positive_reliability(series), series.results[0].states[-1]
        assert diagram, "these results have no positive class"
        used = diagram.counts > 0
        observed = diagram.accuracy[used]
        rows = diagram.counts[used] / len(series.results)  # seeds share their test rows, and add no more
        slack = _Z**2 / (rows * (last.effective_rows or last.n_rows) / last.n_rows)
        centre = (observed + slack / 2) / (1 + slack)
        reach = np.sqrt(slack * observed * (1 - observed) + slack**2 / 4) / (1 + slack)
        rates = (diagram.confidence[used], observed, centre - reach, centre + reach)
        return cls(rows, *(100 * np.clip(rate, 0, 1) for rate in rates))


def rate_ticks(diagrams: Sequence[PositiveBins]) -> tuple[list[float], bool]:
    """Of an axis that holds all their rates, and whether the class is so rare that it takes a root scale."""
    highest = max(max(bins.predicted.max(), bins.high.max()) for bins in diagrams)
    end = next(end for end in _ENDS if end >= highest)
    if np.average(diagrams[0].observed, weights=diagrams[0].rows) >= _RARE:
        return np.linspace(0, end, 5).tolist(), False
    inner = [max((t for t in _ENDS if t <= share * end), default=0) for share in (0.06, 0.25, 0.625)]
    return sorted({0, *inner, end}), True


def ece_of_seeds(series: Series, key: str, digits: int = 1) -> str:
    """That of the last state's rows. Each seed has its own: pooled, their errors would cancel."""
    lasts = [result.states[-1] for result in series.results]
    values = [profile_of(last).reliability.ece if key == "ece" else last.metrics.get(key) for last in lasts]
    if (estimate := Estimate.of(values)) is None:
        return ""
    spread = "" if estimate.sd is None else f" ± {100 * estimate.sd:.{digits}f}"
    return f"{Quantity.of(key).label} {100 * estimate.mean:.{digits}f}{spread}%"


def _of_positives(series: Sequence[Series], width: int) -> Iterator[str]:
    """The figures stand beside the marks, so that the smallest rates can still be read."""
    diagrams = list(map(PositiveBins.of, series))
    ticks, is_rare = rate_ticks(diagrams)
    heading = f"{'rows':>9} predicted observed  "
    length = min(_LONGEST_RULER, width - len(heading) - 3)

    def place(rate: float) -> int:
        return round((length - 1) * math.pow(rate / ticks[-1], 0.5 if is_rare else 1))

    ruler = ""
    for tick in ticks:
        if not ruler or len(ruler) < place(tick):
            ruler = ruler.ljust(place(tick)) + f"{tick:g}"
    for one, bins in zip(series, diagrams, strict=True):
        error = ece_of_seeds(one, "positive_ece", digits=2).replace("±", "+-")
        yield from ("", *textwrap.wrap(f"{printable(marked(one))}: {error}", width), heading + ruler)
        for rows, predicted, observed, low, high in zip(*bins, strict=True):
            marks = dict.fromkeys(range(place(low), place(high) + 1), "-") | {place(observed): "o"}
            marks[place(predicted)] = "@" if place(predicted) == place(observed) else "p"
            drawn = "".join(marks.get(n, " ") for n in range(max(marks) + 1))
            yield f"{rows:9,.0f} {predicted:9.2f} {observed:8.2f}  {drawn}"


def _side_by_side(series: Sequence[Series], width: int) -> Iterator[str]:
    panels = list(map(_panel, series))
    size = max(len(line) for panel in panels for line in panel) + 3
    across = max(1, (width + 3) // size)
    for start in range(0, len(panels), across):
        rows = zip(*panels[start : start + across], strict=True)
        yield from ("", *("".join(part.ljust(size) for part in row).rstrip() for row in rows))


def _panel(series: Series) -> list[str]:
    diagram = reliability(series)
    bins = merged(diagram, math.ceil(len(diagram.counts) / _MOST_COLUMNS))
    repeat = max(1, 20 // len(bins.counts))
    bars = map(_bar, bins.accuracy, bins.confidence)
    columns = [bar for bar in bars for _ in range(repeat)]
    shares = [str(min(9, round(10 * n / bins.counts.sum()))) if n else " " for n in bins.counts.tolist()]
    return [
        printable(marked(series)),
        ece_of_seeds(series, "ece", digits=2).replace("±", "+-"),
        *(f"{'1' if row == 0 else ' '}|" + "".join(bar[row] for bar in columns) for row in range(_HEIGHT)),
        "0+" + "-" * len(columns) + "1",
        "  " + "".join(share.ljust(repeat) for share in shares),
    ]


def _bar(accuracy: float, confidence: float) -> str:
    """From the top down."""
    if math.isnan(accuracy):
        return " " * _HEIGHT
    right, claimed = round(accuracy * _HEIGHT), round(confidence * _HEIGHT)
    return ("." * (claimed - right) + "+" * (right - claimed) + "#" * min(right, claimed)).rjust(_HEIGHT)
