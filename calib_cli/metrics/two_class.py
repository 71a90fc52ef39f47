"""How good the probability of one class is, as the risk that a row belongs to it."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from ..arrays import Floats, Mask
from .base import NUMBER, Basis, Extremes, Metric, Outcomes, Risks, RowMean, When
from .bootstrap import Resampled, Resamples
from .calibration_error import Ece
from .logistic import Line
from .ranking import Ranking


class PositiveEce(Ece):
    """The mean gap between the positive class's probability and its frequency, in the bins of `ece`."""

    key, label, when = "positive_ece", "positive ECE", "with a positive class"

    def forecasts(self, rows: Outcomes) -> tuple[Floats, Mask] | None:
        return None if rows.risks is None else (rows.risks.probability, rows.risks.is_positive)


class MeanPredicted(RowMean):
    """The mean probability of the positive class."""

    key, label, when = "mean_predicted", "predicted", "with a positive class"
    needs_labels = False
    legend = "Predicted: the positive class's mean probability."

    def per_row(self, rows: Outcomes) -> Floats | None:
        return None if rows.risks is None else rows.risks.probability

    def extremes(self, rows: Outcomes, values: Floats | Mask) -> Extremes:
        return 0, 1


class PositiveRate(RowMean):
    """The share of rows that are of the positive class."""

    key, label, when = "positive_rate", "observed", "with a positive class"
    legend, depends_on = MeanPredicted.legend, "labels"

    def per_row(self, rows: Outcomes) -> Mask | None:
        return None if rows.risks is None else rows.risks.is_positive


class _OfRanking(Metric):
    """Resampled by each row's influence, which spares ranking every resample."""

    best = "highest"
    depends_on: ClassVar[Basis] = "row ranking"
    when: ClassVar[When] = "with a positive class"

    @abstractmethod
    def of(self, ranking: Ranking) -> float: ...

    @abstractmethod
    def influence(self, ranking: Ranking) -> Floats:
        """The derivative of its value by each row's share of the weight."""

    def ranking(self, rows: Outcomes) -> Ranking | None:
        return rows.risks.ranking if rows.risks and rows.risks.has_both_outcomes else None

    def value(self, rows: Outcomes) -> float | None:
        return self.of(ranking) if (ranking := self.ranking(rows)) else None

    def resample(self, rows: Outcomes, resamples: Resamples) -> Resampled:
        ranking = self.ranking(rows)
        assert ranking
        draws = resamples.to_first_order(self.of(ranking), self.influence(ranking), is_share=True)
        return draws.allowing(0, 1, resamples.effective_size_of_rarer(ranking.is_hit))


class Auc(_OfRanking):
    """The area under the ROC curve: how often a positive row outranks a negative one, a tie counting half."""

    key, label, unit = "auc", "AUC", NUMBER

    def of(self, ranking: Ranking) -> float:
        return float(np.average(_above(ranking.hits), weights=ranking.sizes - ranking.hits))

    def influence(self, ranking: Ranking) -> Floats:
        """DeLong's placements."""
        auc, misses = self.of(ranking), ranking.sizes - ranking.hits
        of_hit = (1 - _above(misses) - auc) / ranking.hits.sum()
        of_miss = (_above(ranking.hits) - auc) / misses.sum()
        return np.asarray(np.where(ranking.is_hit, of_hit[ranking.step], of_miss[ranking.step]))


def _above(amounts: Floats) -> Floats:
    """The share of `amounts` above each step, with half its own."""
    return np.asarray((amounts.cumsum() - amounts / 2) / amounts.sum())


class AveragePrecision(_OfRanking):
    """The precision at each positive row's score, averaged over those rows."""

    key, label, unit = "average_precision", "AP", NUMBER
    legend = "AP: average precision."

    def of(self, ranking: Ranking) -> float:
        return float(np.average(ranking.hit_rate, weights=ranking.hits))

    def influence(self, ranking: Ranking) -> Floats:
        own = ranking.is_hit * (ranking.hit_rate[ranking.step] - self.of(ranking))
        return np.asarray((own + ranking.influence_on_hit_rates(ranking.hits)) / ranking.hits.sum())


class CalibrationSlope(Metric):
    """The slope of a logistic regression of the outcome on the log-odds. Below 1, risks are too extreme."""

    key, label, unit, when = "calibration_slope", "slope", NUMBER, "with a positive class"
    legend = "Calibrated risks have the slope 1 and the intercept 0."

    def line(self, risks: Risks) -> Line | None:
        return Line.fit(risks.log_odds, risks.is_positive, risks.weights, with_slope=True)

    def value(self, rows: Outcomes) -> float | None:
        line = rows.risks and self.line(rows.risks)
        return float(line.coefficients[-1]) if line else None

    def resample(self, rows: Outcomes, resamples: Resamples) -> Resampled:
        """A few positive rows say too little about their own spread for any interval."""
        assert rows.risks
        line = self.line(rows.risks)
        assert line
        is_known = not resamples.are_few(rows.risks.is_positive)
        influence = line.influence(rows.risks.log_odds, rows.risks.is_positive) if is_known else None
        return resamples.to_first_order(line.coefficients[-1], influence)


class CalibrationIntercept(CalibrationSlope):
    """The intercept of that regression with its slope held at 1. Below 0, risks are too high."""

    key, label = "calibration_intercept", "intercept"

    def line(self, risks: Risks) -> Line | None:
        return Line.fit(risks.log_odds, risks.is_positive, risks.weights, with_slope=False)
