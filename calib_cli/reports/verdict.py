"""Which method is best, and by how much. The ECE has no vote: a model that always guesses can win it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..notices import counted
from .series import Estimate, Series, grouped
from .tables.cells import INTERVALS, QUANTITIES
from .tables.model import Column, Row, Table

_SHOWN = ("nll", "accuracy", "ece")


@dataclass(frozen=True)
class Verdict:
    """On the methods of one set-up."""

    ranking: list[Series]  # by NLL, then by accuracy, then by Brier score

    @classmethod
    def of(cls, rivals: Sequence[Series]) -> "Verdict":
        def merit(series: Series) -> tuple[float, float, float]:
            nll = series.mean("nll")
            return (
                math.inf if nll is None else nll,
                -(series.mean("accuracy") or 0),
                series.mean("brier") or 0,
            )

        return cls(sorted(rivals, key=merit))

    @property
    def best(self) -> Series:
        return self.ranking[0]

    @property
    def most_accurate(self) -> Series:
        return max(self.ranking, key=lambda series: series.mean("accuracy") or 0)

    @property
    def baseline(self) -> Series | None:
        """What the best is measured against: the uncalibrated model, or else the runner-up."""
        others = self.ranking[1:]
        return next((series for series in others if series.is_uncalibrated), others[0] if others else None)

    def leaders(self, count: int) -> list[Series]:
        """The uncalibrated model first, then the best others, up to `count` in all."""
        return sorted(self.ranking, key=lambda series: not series.is_uncalibrated)[:count]

    def gain(self, metric: str) -> Estimate | None:
        """The best less the baseline."""
        best, baseline = self.best, self.baseline
        if (
            baseline is None
            or (ours := best.mean(metric)) is None
            or (theirs := baseline.mean(metric)) is None
            or math.isnan(ours - theirs)  # both are infinite
        ):
            return None
        if best.draws is None or baseline.draws is None:
            return Estimate(ours - theirs)
        return Estimate(ours - theirs, interval=(best.draws - baseline.draws).interval(metric))


def verdicts(series: Sequence[Series]) -> list[Verdict]:
    return [Verdict.of(rivals) for rivals in grouped(series, key=lambda one: one.setup).values()]


def headline(judged: Sequence[Verdict]) -> tuple[str, list[str]]:
    """A heading, and the sentences that back it."""
    contested = [verdict for verdict in judged if verdict.baseline is not None]
    if not contested:
        hint = "To rank calibration methods, add --methods all."
        return "One method was scored", [*(_figures(judged[0].best) if len(judged) == 1 else []), hint]
    if len(judged) == 1:
        return f"{judged[0].best.method} is best", _margins(judged[0])
    wins = Counter(verdict.best.method for verdict in contested).most_common()
    leaders = [method for method, count in wins if count == wins[0][1]]
    subject = (
        f"{leaders[0]} is" if len(leaders) == 1 else f"{', '.join(leaders[:-1])} and {leaders[-1]} are each"
    )
    tally = Counter(verdict.most_accurate.method for verdict in contested).most_common()
    return f"{subject} best in {wins[0][1]} of {counted(len(contested), 'set-up')}", [
        f"{title}: {', '.join(f'{method} in {count}' for method, count in counts)}."
        for title, counts in (("Lowest NLL", wins), ("Highest accuracy", tally))
    ]


def ranking_table(verdict: Verdict) -> Table:
    columns = [QUANTITIES[key].ranked([series.estimate(key) for series in verdict.ranking]) for key in _SHOWN]
    rows = [Row((one.method,), cells) for one, *cells in zip(verdict.ranking, *columns, strict=True)]
    names = [Column(QUANTITIES[key].name) for key in _SHOWN]
    return Table("Ranking", ("method",), names, rows, _caption([verdict]))


def winners_table(judged: Sequence[Verdict]) -> Table:
    rows = [
        Row(
            (verdict.best.setup.title, verdict.best.method, verdict.baseline.method),
            [QUANTITIES[key].cell(verdict.gain(key), sign="+") for key in _SHOWN],
        )
        for verdict in judged
        if verdict.baseline is not None
    ]
    columns = [Column(QUANTITIES[key].name, "change in") for key in _SHOWN]
    return Table(
        "The best method of each set-up", ("set-up", "best", "against"), columns, rows, _caption(judged)
    )


def _caption(judged: Sequence[Verdict]) -> str:
    text = "Ranked on the test rows by NLL, then accuracy, then Brier score. Accuracy and ECE are in %."
    return text if judged[0].best.draws is None else f"{text} {INTERVALS}"


def _figures(series: Series) -> list[str]:
    known = [(QUANTITIES[key], value) for key in _SHOWN if (value := series.mean(key)) is not None]
    parts = [f"{q.name} {q.show(value)}{'%' if q.scale == 100 else ''}" for q, value in known]
    return [f"{series.method}: {', '.join(parts)}."]


def _margins(verdict: Verdict) -> list[str]:
    best, changes = verdict.best, []
    for key in _SHOWN:
        if (gain := verdict.gain(key)) is not None:
            quantity = QUANTITIES[key]
            cell, unit = quantity.cell(gain, sign="+"), "points" if quantity.scale == 100 else ""
            changes.append(" ".join(filter(None, [quantity.name, cell.value, unit, *cell.spreads])))
    sentences = [f"Against {verdict.baseline.method}: {', '.join(changes)}."] if verdict.baseline else []
    lead = (verdict.most_accurate.mean("accuracy") or 0) - (best.mean("accuracy") or 0)
    if lead > 0:
        points = QUANTITIES["accuracy"].show(lead)
        return [
            *sentences,
            f"It has the lowest NLL, but {verdict.most_accurate.method} is {points} points more accurate.",
        ]
    return [*sentences, "No other method has a lower NLL or a higher accuracy."]
