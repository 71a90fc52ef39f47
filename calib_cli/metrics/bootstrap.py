"""A bootstrap over test examples, whose resamples line up across states, methods and runs.

Examples fall into buckets by a hash of their id, and a resample gives each bucket a Poisson weight. An
example therefore weighs the same wherever it occurs, so that averaging draws over states respects their
shared examples and subtracting draws pairs two methods, without anyone keeping the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..arrays import Floats, Ints
from .binning import bin_of
from .outcomes import Outcomes
from .summary import Metrics

RESAMPLED = ("accuracy", "ece", "nll", "brier")
LEVEL = 0.95
RESAMPLES = 2000
_BUCKET_BITS = 10
_BUCKETS = 1 << _BUCKET_BITS
_NOISE = 2.0  # standard errors within which a bin's gap may as well be zero


@dataclass(frozen=True)
class Draws:
    """Plausible values of the `RESAMPLED` metrics, (RESAMPLES, 4) and NaN where unknown.

    Lower bounds come from `low` and upper bounds from `high`. They differ only for the ECE.
    """

    low: Floats
    high: Floats

    @classmethod
    def mean(cls, parts: Sequence["Draws"]) -> "Draws":
        return cls(np.mean([p.low for p in parts], axis=0), np.mean([p.high for p in parts], axis=0))

    def __sub__(self, other: "Draws") -> "Draws":
        return Draws(self.low - other.high, self.high - other.low)

    def interval(self, metric: str) -> tuple[float, float] | None:
        low, high = self._usable(metric)
        tail = (1 - LEVEL) / 2
        return (float(np.quantile(low, tail)), float(np.quantile(high, 1 - tail))) if low.size else None

    def bounds(self) -> Metrics:
        """`accuracy_low`, `accuracy_high` and so on, for draws of metrics rather than of differences."""
        bounds: Metrics = {}
        for metric in RESAMPLED:
            for end, value in zip(("low", "high"), self.interval(metric) or (None, None), strict=True):
                bounds[f"{metric}_{end}"] = None if value is None else max(value, 0.0)
        return bounds

    def p_value(self, metric: str) -> float | None:
        """Two-sided, against zero: one less the level at which the interval would just reach it."""
        low, high = self._usable(metric)
        beyond = min(np.count_nonzero(low <= 0), np.count_nonzero(high >= 0))
        return min(1.0, 2 * (int(beyond) + 1) / (low.size + 1)) if low.size else None

    def _usable(self, metric: str) -> tuple[Floats, Floats]:
        low, high = (draws[:, RESAMPLED.index(metric)] for draws in (self.low, self.high))
        usable = np.isfinite(low) & np.isfinite(high)
        return low[usable], high[usable]


def resample(sample_ids: Ints, outcomes: Outcomes, bins: int, seed: int) -> Draws:
    bucket, weights = _bucket_of(sample_ids), _weights(seed)
    sizes = weights @ np.bincount(bucket, minlength=_BUCKETS)
    sizes[sizes == 0] = np.nan  # a resample of a handful of rows can be empty

    def means(values: Floats | None) -> Floats:
        if values is None or not np.isfinite(values).all():
            return np.full(RESAMPLES, np.nan)
        return np.asarray(weights @ np.bincount(bucket, values, _BUCKETS) / sizes)

    # (buckets, bins that hold rows): right answers less confidence
    member = bin_of(outcomes.confidence, bins)
    column = np.cumsum(np.bincount(member) > 0) - 1
    width = int(column[-1]) + 1
    excess = np.bincount(
        bucket * width + column[member], outcomes.correct - outcomes.confidence, _BUCKETS * width
    ).reshape(_BUCKETS, width)
    eces = _ece_draws(excess.sum(axis=0) / len(outcomes), weights @ excess / sizes[:, None])
    accuracy, nll, brier = map(means, (outcomes.correct.astype(np.float64), outcomes.nll, outcomes.brier))
    low, high = (np.column_stack([accuracy, ece, nll, brier]).astype(np.float32) for ece in eces)
    return Draws(low, high)


def _ece_draws(gaps: Floats, resampled: Floats) -> tuple[Floats, Floats]:
    """The ECE less its plausible errors, from each bin's signed share of it.

    The ECE sums absolute gaps, so noise inflates it, and inflates resampled ECEs once more: their
    percentiles would never reach 0, even for a calibrated model. The lower bound instead allows that gaps
    within the noise are truly zero, and the upper bound that all have the sign they show.
    """
    ece, noise = np.abs(gaps).sum(), resampled - gaps
    clear = np.where(np.abs(gaps) > _NOISE * np.nanstd(noise, axis=0), gaps, 0)
    return ece - (np.abs(clear + noise) - np.abs(clear)).sum(axis=1), ece - noise @ np.sign(gaps)


def _bucket_of(sample_ids: Ints) -> Ints:
    """Multiplicative hashing, twice: once alone would deal consecutive ids out in a fixed pattern."""
    golden = np.uint64(0x9E3779B97F4A7C15)
    mixed = sample_ids.astype(np.uint64) * golden
    mixed = (mixed ^ (mixed >> np.uint64(32))) * golden
    return np.asarray(mixed >> np.uint64(64 - _BUCKET_BITS), np.int64)


@lru_cache(maxsize=1)
def _weights(seed: int) -> Floats:
    return np.random.default_rng(seed).poisson(1.0, (RESAMPLES, _BUCKETS)).astype(np.float64)
