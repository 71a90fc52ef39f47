"""The metrics by key, in the order of a table's columns, and their values and bounds together."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from ..errors import unknown
from . import accuracy, decisions, groups, losses, two_class
from .accuracy import Accuracy, BalancedAccuracy, Top5Accuracy
from .aurc import Aurc
from .base import Metric
from .bootstrap import Draws
from .calibration_error import ClasswiseEce, DebiasedEce, Ece, EceFloor, EqualMassEce, Mce, MeanConfidence
from .losses import Brier, Nll
from .smooth_ece import SmoothEce

METRICS: dict[str, Metric] = {
    metric.key: metric
    for metric in (
        two_class.PositiveEce(),
        two_class.MeanPredicted(),
        two_class.PositiveRate(),
        two_class.Auc(),
        two_class.AveragePrecision(),
        two_class.CalibrationSlope(),
        two_class.CalibrationIntercept(),
        Accuracy(),
        BalancedAccuracy(),
        Top5Accuracy(),
        accuracy.LastAccuracy(),
        accuracy.AverageAccuracy(),
        accuracy.OldAccuracy(),
        accuracy.NewAccuracy(),
        accuracy.TaskAccuracy(),
        accuracy.TaskMeanAccuracy(),
        accuracy.AverageTaskMeanAccuracy(),
        accuracy.TaskAwareMeanAccuracy(),
        accuracy.Forgetting(),
        accuracy.FinalForgetting(),
        accuracy.ClippedForgetting(),
        accuracy.BackwardTransfer(),
        accuracy.ForwardTransfer(),
        Ece(),
        EceFloor(),
        Mce(),
        EqualMassEce(),
        ClasswiseEce(),
        SmoothEce(),
        DebiasedEce(),
        Nll(),
        losses.NllCalibration(),
        losses.NllRefinement(),
        Brier(),
        losses.BrierCalibration(),
        losses.BrierRefinement(),
        Aurc(),
        MeanConfidence(),
        groups.WorstGroupEce(),
        groups.MacroEce(),
        groups.MacroAuc(),
        groups.MacroAveragePrecision(),
        groups.MacroNll(),
        groups.MacroBrier(),
        decisions.Coverage(),
        decisions.OldCoverage(),
        decisions.NewCoverage(),
        decisions.MeanSetSize(),
        decisions.Accepted(),
        decisions.OldAccepted(),
        decisions.NewAccepted(),
        decisions.AcceptedError(),
        decisions.OldAcceptedError(),
        decisions.NewAcceptedError(),
        decisions.MeanCost(),
        decisions.Recall(),
        decisions.Precision(),
        groups.MacroRecall(),
        groups.MacroPrecision(),
        decisions.Flagged(),
        decisions.FalseAlarms(),
        decisions.OldFalseAlarms(),
        decisions.NewFalseAlarms(),
        decisions.UnknownCaught(),
        decisions.UnknownAuroc(),
        decisions.ExpectedAccuracy(),
        decisions.PriorShift(),
        decisions.PriorMoved(),
        decisions.UnknownShare(),
        decisions.ScoresMoved(),
    )
}
Values = dict[str, float | None]  # by key; None where a value cannot be known
ALL = "all"


def metric_keys(names: str | Iterable[str]) -> tuple[str, ...]:
    """From names as people type them, such as "ECE, last-accuracy". `ALL` stays as it is."""
    typed = [names] if isinstance(names, str) else names
    keys = [key.lower().replace("-", "_") for name in typed for key in str(name).replace(",", " ").split()]
    if wrong := [key for key in keys if key != ALL and key not in METRICS]:
        raise unknown("metric", wrong[0], [*METRICS, ALL])
    return tuple(dict.fromkeys(keys))


def average(parts: Sequence[Mapping[str, float | None]]) -> Values:
    """The unweighted mean of each metric, over the parts that know it."""
    return {key: mean_of_known([part.get(key) for part in parts]) for key in parts[-1]}


def mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def interval(draws: Draws | None, key: str) -> tuple[float, float] | None:
    """For draws of metrics rather than of differences, which are never cut short."""
    if draws is None or (ends := draws.interval(key)) is None:
        return None
    return max(ends[0], METRICS[key].least), max(ends[1], METRICS[key].least)


def bounds(draws: Draws | None) -> Values:
    """`accuracy_low`, `accuracy_high` and so on."""
    return {
        f"{key}_{end}": value
        for key in (draws.parts if draws else ())
        for end, value in zip(("low", "high"), interval(draws, key) or (None, None), strict=True)
    }
