"""The metrics of one set of rows, and of a run's states."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..arrays import Floats, Ints, Mask
from .binning import equal_mass, equal_width
from .outcomes import Outcomes

Metrics = dict[str, float | None]  # None where a value cannot be known


def measure(outcomes: Outcomes, bins: int, classwise_ece: float | None = None) -> Metrics:
    correct = outcomes.correct
    reliability = equal_width(outcomes.confidence, correct, bins)
    return {
        "accuracy": mean(correct),
        "balanced_accuracy": float(np.nanmean(accuracy_by(outcomes.label, correct))),
        "top5_accuracy": mean(outcomes.in_top5),
        "ece": reliability.ece,
        "mce": reliability.mce,
        "equal_mass_ece": equal_mass(outcomes.confidence, correct, bins).ece,
        "classwise_ece": classwise_ece,
        "nll": mean(outcomes.nll),
        "brier": mean(outcomes.brier),
        "mean_confidence": mean(outcomes.confidence),
    }


def mean(values: Floats | Mask | None) -> float | None:
    return None if values is None or values.size == 0 else float(values.mean(dtype=np.float64))


def accuracy_by(group: Ints, correct: Mask, n_groups: int = 0) -> Floats:
    """The accuracy within each group, such as a class or an origin; NaN for a group without rows."""
    sizes = np.bincount(group, minlength=n_groups)
    return np.bincount(group, correct, n_groups) / np.where(sizes > 0, sizes, np.nan)


def average(parts: Sequence[Mapping[str, float | None]]) -> Metrics:
    """The unweighted mean of each metric, over the parts that know it."""
    return {key: mean(_known(part[key] for part in parts)) for key in parts[0]}


def forgetting(history: Sequence[Mapping[int, float]]) -> float | None:
    """How far the last state's accuracy lies below the best earlier one, averaged over the origins.

    `history` holds, for each state so far, its accuracy on the test rows of each origin.
    """
    *earlier, last = history
    best = {origin: [past[origin] for past in earlier if origin in past] for origin in last}
    return mean(_known(max(scores) - last[origin] for origin, scores in best.items() if scores))


def _known(values: Iterable[float | None]) -> Floats:
    return np.array([value for value in values if value is not None])
