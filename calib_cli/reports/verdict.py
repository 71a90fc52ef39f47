"""Which method is best, and by how much, in words and in tables.

The ECE has no vote: a model that always guesses the class priors has none.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..metrics.base import PERCENT
from ..metrics.registry import METRICS
from ..notices import counted
from ..results.result import Estimate, grouped
from ..results.series import Series
from .settings import AskedNames
from .tables.model import (
    INTERVALS,
    ROWS,
    Column,
    Quantity,
    ResultTable,
    Row,
    budget_notes,
    joined,
    legend,
    marked,
)

RANKED_BY = ("nll", "accuracy", "brier")  # each settles the ties of those before
_SHOWN = ("nll", "accuracy", "ece")
_SHOWN_OF_POSITIVES = ("positive_ece", "auc", "nll", "accuracy")
_CHOSEN_ON_TEST_ROWS = "It was picked on these test rows, so its lead may be smaller on new ones."


@dataclass(frozen=True)
class Verdict:
    """On the methods of one set-up."""

    ranking: list[Series]

    @classmethod
    def of(cls, rivals: Sequence[Series]) -> "Verdict":
        def loss(series: Series, key: str) -> float:
            value = series.mean(key)
            if value is None:
                return math.inf
            return -value if METRICS[key].best == "highest" else value

        return cls(sorted(rivals, key=lambda series: [loss(series, key) for key in RANKED_BY]))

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

    def gain(self, metric: str) -> Estimate | None:
        """The best less the baseline."""
        best, baseline = self.best, self.baseline
        if baseline is None:
            return None
        ours, theirs = best.mean(metric), baseline.mean(metric)
        if ours is None or theirs is None or math.isnan(ours - theirs):  # NaN if both are infinite
            return None
        draws = best.less(baseline)
        return Estimate(ours - theirs, interval=draws.interval(metric) if draws else None)


def verdicts(series: Sequence[Series]) -> list[Verdict]:
    return [Verdict.of(rivals) for rivals in grouped(series, key=lambda one: one.setup).values()]


def headline(judged: Sequence[Verdict]) -> tuple[str, list[str]]:
    """A heading, and the sentences that back it."""
    contested = [verdict for verdict in judged if verdict.baseline is not None]
    if not contested:
        hint = "To rank calibration methods, add --methods all."
        facts = [*_rates(judged[0]), *_figures(judged[0].best)] if len(judged) == 1 else []
        return "One method was scored", [*facts, hint]
    if len(judged) == 1:
        best = judged[0].best
        budget = ["It was fitted on rows beyond the memory budget."] if best.beyond_budget else []
        luck = [_CHOSEN_ON_TEST_ROWS] if len(judged[0].ranking) > 2 else []
        return f"{best.method} is best", [*_rates(judged[0]), *_margins(judged[0]), *budget, *luck]
    return _headline_of_wins(contested, AskedNames([one for verdict in judged for one in verdict.ranking]))


def headline_of_estimates(series: Sequence[Series]) -> tuple[str, list[str]]:
    """Without labels nothing can be ranked: the most confident method would win."""
    moved = [value for one in series if (value := one.mean("prior_moved")) is not None]
    if not moved:
        heading = "Estimates without labels"
    elif any(moved):
        heading = "The class shares have moved"
    else:
        heading = "No change in the class shares was found"
    expected = Quantity.of("expected_accuracy")
    known = [value for one in series if (value := one.mean("expected_accuracy")) is not None]
    if not known:
        return heading, []
    ends = dict.fromkeys(f"{expected.show(value)}%" for value in (min(known), max(known)))
    return heading, [f"Expected accuracy: {' to '.join(ends)}.", expected.legend]


def _headline_of_wins(contested: Sequence[Verdict], asked: AskedNames) -> tuple[str, list[str]]:
    wins = Counter(asked(verdict.best) for verdict in contested).most_common()
    leaders = [method for method, count in wins if count == wins[0][1]]
    subject = f"{joined(leaders)} {'are each' if len(leaders) > 1 else 'is'}"
    accurate = Counter(asked(verdict.most_accurate) for verdict in contested).most_common()
    sentences = [
        f"{title}: {', '.join(f'{method} in {count}' for method, count in counts)}."
        for title, counts in (("Lowest NLL", wins), ("Highest accuracy", accurate))
    ]
    renamed = Counter((asked(v.best), v.best.method) for v in contested if asked(v.best) != v.best.method)
    sentences += [
        f"In {count} of its wins {name} ran as {method}, since the memory held no validation rows."
        for (name, method), count in renamed.items()
    ]
    sizes = [verdict.best.results[0].n_rows for verdict in contested if verdict.best.setup.group]
    if sizes:
        sentences.append(
            f"Groups have {min(sizes):,} to {max(sizes):,} rows. In a small one, chance decides."
        )
    return f"{subject} best in {wins[0][1]} of {counted(len(contested), _subject(contested))}", sentences


def _subject(judged: Sequence[Verdict]) -> str:
    """What each verdict is on."""
    return "group" if len({replace(verdict.best.setup, group="") for verdict in judged}) == 1 else "set-up"


def ranking_table(verdict: Verdict) -> ResultTable:
    keys, ranking = _shown_keys([verdict]), verdict.ranking
    columns = [Quantity.of(key).ranked([series.estimate(key) for series in ranking]) for key in keys]
    rows = [Row((marked(one),), cells) for one, *cells in zip(ranking, *columns, strict=True)]
    names = [Column(Quantity.of(key).label) for key in keys]
    return ResultTable("Ranking", ("method",), names, rows, _caption([verdict]), budget_notes(ranking))


def winners_table(judged: Sequence[Verdict]) -> ResultTable:
    keys, subject, rows = _shown_keys(judged), _subject(judged), []
    counts = [Column(ROWS)] if subject == "group" else []
    for verdict in judged:
        if verdict.baseline is not None:
            best = verdict.best
            name = best.setup.group if counts else best.setup.title
            cells = [Quantity.of(ROWS).cell(Estimate(best.results[0].n_rows)) for _ in counts]
            cells += [Quantity.of(key).cell(verdict.gain(key), sign="+") for key in keys]
            rows.append(Row((name, marked(best), marked(verdict.baseline)), cells))
    return ResultTable(
        title=f"The best method of each {subject}",
        stub=(subject, "best", "against"),
        columns=[*counts, *(Column(Quantity.of(key).label, "change in") for key in keys)],
        rows=rows,
        caption=_caption(judged),
        notes=budget_notes(one for v in judged if v.baseline for one in (v.best, v.baseline)),
    )


def _shown_keys(judged: Sequence[Verdict]) -> Sequence[str]:
    return _SHOWN if any(v.best.results[0].positive is None for v in judged) else _SHOWN_OF_POSITIVES


def _caption(judged: Sequence[Verdict]) -> str:
    rows = "weighted test rows" if judged[0].best.results[0].is_weighted else "test rows"
    criteria = ", then ".join(Quantity.of(key).label for key in RANKED_BY)
    text = f"Ranked on the {rows} by {criteria}. {legend(_shown_keys(judged))}"
    return text if judged[0].best.draws is None else f"{text} {INTERVALS}"


def _rates(verdict: Verdict) -> list[str]:
    """How common the positive class is, and how common the model holds it to be."""
    name, rate = verdict.best.results[0].positive, verdict.best.mean("positive_rate")
    if name is None or rate is None:
        return []
    show = Quantity.of("positive_rate").show
    pair = filter(None, [verdict.baseline, verdict.best])
    means = [f"{show(one.mean('mean_predicted') or 0)}% with {one.method}" for one in pair]
    predicted = f"Its mean predicted probability is {' and '.join(means)}."
    return [f"Class '{name}' is {show(rate)}% of the rows. {predicted}"]


def _figures(series: Series) -> list[str]:
    keys = _shown_keys([Verdict([series])])
    known = [(Quantity.of(key), value) for key in keys if (value := series.mean(key)) is not None]
    parts = [f"{q.label} {q.show(value)}{'%' if q.unit == PERCENT else ''}" for q, value in known]
    return [f"{series.method}: {', '.join(parts)}."]


def _margins(verdict: Verdict) -> list[str]:
    best, changes = verdict.best, []
    for key in _shown_keys([verdict]):
        if (gain := verdict.gain(key)) is not None:
            quantity = Quantity.of(key)
            cell, unit = quantity.cell(gain, sign="+"), "points" if quantity.unit == PERCENT else ""
            changes.append(" ".join(filter(None, [quantity.label, cell.value, unit, *cell.spreads])))
    sentences = [f"Against {verdict.baseline.method}: {', '.join(changes)}."] if verdict.baseline else []
    lead = (verdict.most_accurate.mean("accuracy") or 0) - (best.mean("accuracy") or 0)
    if lead > 0:
        points = Quantity.of("accuracy").show(lead)
        rival = verdict.most_accurate.method
        return [*sentences, f"It has the lowest NLL, but {rival} is {points} points more accurate."]
    return [*sentences, "No other method has a lower NLL or a higher accuracy."]
