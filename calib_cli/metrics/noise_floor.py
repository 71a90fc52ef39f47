"""The ECE that sampling noise alone gives a perfectly calibrated model."""

import math

import numpy as np

from ..arrays import Floats
from .binning import bin_of


def ece_floor(confidence: Floats, bins: int) -> float:
    """The expected ECE of these rows, were each one right with exactly its confidence."""
    member, p = bin_of(confidence, bins), confidence.astype(np.float64)
    sizes, sums, variances = (np.bincount(member, values).tolist() for values in (None, p, p * (1 - p)))
    return sum(map(_mean_deviation, sizes, sums, variances)) / len(p)


def _mean_deviation(n: int, mean: float, variance: float) -> float:
    """E|X - mean| for X right answers of n: de Moivre's formula for a binomial, scaled to X's variance.

    A normal approximation would be far off in the last bin, where less than one error may be expected.
    """
    if variance <= 0 or not 0 < mean < n:
        return 0.0
    p, k = mean / n, math.floor(mean) + 1
    log_choices = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    binomial = 2 * k * math.exp(log_choices + k * math.log(p) + (n - k + 1) * math.log1p(-p))
    return binomial * math.sqrt(variance / (mean * (1 - p)))
