"""Softmax and cross-entropy on a block of rows: work in its precision, sums over rows in float64."""

import math
from dataclasses import dataclass
from functools import lru_cache, singledispatch
from typing import Any

import numpy as np

from ..arrays import Floats, Ints, Mask
from .blocks import Vector, by_blocks, map_blocks

# exp of anything lower is a subnormal float32, which processors handle many times slower.
LOWEST_EXPONENT = -80.0
_GAP = 4 * float(np.finfo(np.float32).eps)  # relative; leaves room for the rounding of a later softmax
# NumPy starts its inner loop afresh for each row. Up to this width, a copy laid out by columns costs less.
_NARROW = 24
_SOFTENING = 4.0  # the temperature of `familiarity`; see benchmarks/decisions.md
_LOWEST_SCALED = -100.0  # at that temperature; it keeps the log-odds finite beside masked classes
_MOST_COPIED = 1 << 19  # numbers; a whole matrix may be too large to copy


def row_sums(block: Floats) -> Floats:
    # On rows of five float32, OpenBLAS's AVX-512 kernel also adds stale values that it then discards.
    with np.errstate(invalid="ignore"):
        return block @ _ones(block.shape[1], block.dtype)  # BLAS is several times faster than `sum`


@lru_cache(maxsize=8)
def _ones(length: int, dtype: np.dtype[Any]) -> Floats:
    return np.ones(length, dtype)


@singledispatch
def row_peaks(block: Floats) -> Floats:
    """The maximum of each row."""
    if len(block) == 1 or (block.shape[1] <= _NARROW and block.size <= _MOST_COPIED):
        return np.asarray(np.asfortranarray(block).max(axis=1))
    return at(block, block.argmax(axis=1))  # faster than `max` along rows


def less_peaks(block: Floats, peaks: Floats | None = None) -> Floats:
    """A copy whose rows have the maximum 0. A narrow one is laid out by columns."""
    if block.shape[1] <= _NARROW:
        block = np.asfortranarray(block)
    return block - (row_peaks(block) if peaks is None else peaks)[:, None]


def row_dots(a: Floats, b: Floats) -> Floats:
    """The dot product of each pair of rows. `vecdot` is slow on narrow ones, however they are laid out."""
    return np.asarray(np.einsum("ik,ik->i", a, b) if a.shape[1] <= _NARROW else np.vecdot(a, b))


def at(block: Floats, columns: Ints) -> Floats:
    """One entry of each row."""
    rows = np.arange(len(block))
    if block.flags.c_contiguous:  # one index is several times faster than two
        return np.asarray(block.ravel().take(rows * block.shape[1] + columns))
    if block.flags.f_contiguous:
        return np.asarray(block.T.ravel().take(columns * np.intp(len(block)) + rows))
    return block[rows, columns]


def floor_exponents(shifted: Floats) -> Floats:
    """Raise entries to `LOWEST_EXPONENT` in place. Most blocks have none to raise, and looking is cheaper."""
    if shifted.min(initial=0) < LOWEST_EXPONENT:
        np.clip(shifted, LOWEST_EXPONENT, np.inf, out=shifted)  # faster than `maximum` with a scalar
    return shifted


@singledispatch
def exponentiate(shifted: Floats) -> Floats:
    """Overwrite rows whose maximum is 0 with their exponentials, and return the row sums."""
    return row_sums(np.exp(floor_exponents(shifted), out=shifted))


@singledispatch
def log_softmax(scores: Floats, out: Floats | None = None) -> Floats:
    """Log-probabilities in which a row's winner still wins, however narrowly."""
    out = np.subtract(scores, row_peaks(scores)[:, None], out=out)
    top = -np.log(exponentiate(out.copy()))[:, None]
    near_peaks = np.count_nonzero(out > -_GAP * math.log(2 * out.shape[1]))  # only these can round to `top`
    out += top
    if near_peaks > len(out):
        tied = (out == top) & (scores < row_peaks(scores)[:, None])
        out[tied] = np.nextafter(out[tied], -np.inf)
    return out


def familiarity(logits: Floats, only: int | None = None) -> Floats:
    """The log-odds of each row's top class, or of the `only` one, at a raised temperature; (n,).

    It is high on rows of known classes. The temperature lets the improbable classes have a say, as in ODIN
    (Liang et al., 2018). Served forms trace this, so it never branches on the data.
    """

    def of_block(block: Floats) -> Floats:
        scaled = np.clip((block - row_peaks(block)[:, None]) / _SOFTENING, _LOWEST_SCALED, 0)
        top = block.argmax(axis=1)[:, None]
        column = top if only is None else np.full_like(top, only)
        own = np.take_along_axis(scaled, column, axis=1)[:, 0]
        np.put_along_axis(scaled, column, 2 * _LOWEST_SCALED, axis=1)
        rival = row_peaks(scaled)
        log_odds: Floats = (own - rival - np.log(exponentiate(scaled - rival[:, None]))).astype(np.float64)
        return log_odds

    return by_blocks(of_block, logits, logits.shape[1])


@dataclass(frozen=True)
class Targets:
    """What a model of n rows and K classes is fitted to."""

    labels: Ints  # (n,)
    weights: Vector  # (n,), summing to 1
    masked: Mask | None = None  # (n, K): classes ruled out for a row, whatever their score
    size: float | None = None  # the effective sample size, where a user's weights make that other than n

    def take(self, rows: Ints | slice) -> "Targets":
        weights = self.weights[rows]
        return Targets(
            self.labels[rows], weights / weights.sum(), None if self.masked is None else self.masked[rows]
        )

    def cross_entropy(self, scores: Floats, block: slice) -> tuple[float, Floats]:
        """The block's share of the NLL, and the row sums of the exponentials that replace `scores`."""
        if self.masked is not None:
            scores[self.masked[block]] = -np.inf
        scores -= row_peaks(scores)[:, None]
        true = at(scores, self.labels[block])
        totals = exponentiate(scores)
        return float(self.weights[block] @ (np.log(totals, dtype=np.float64) - true)), totals

    def nll(self, logits: Floats, scale: Floats | float = 1.0) -> float:
        """The weighted NLL of `scale * logits`."""
        factor = np.asarray(scale, logits.dtype)
        losses = map_blocks(lambda block: self.cross_entropy(logits[block] * factor, block)[0], logits.shape)
        return sum(losses)


@singledispatch
def break_ties(scores: Floats, by: Floats) -> Floats:
    """`scores`, with values of a row that are equal as float32 moved just apart, in the order of `by`."""
    single = scores.astype(np.float32)
    ascending = np.sort(single, axis=1)
    tied = np.flatnonzero((ascending[:, 1:] == ascending[:, :-1]).any(axis=1))
    ranked = ascending[tied, ::-1]
    ranked[:, 1:] -= setbacks(ranked)
    # One sort of two keys packed into an integer is several times faster than `lexsort`.
    keys = (_sortable(single[tied]) << 32) + _sortable(by[tied].astype(np.float32))
    result = scores.copy()
    result[tied[:, None], np.argsort(keys, axis=1)[:, ::-1]] = ranked
    return result


def setbacks(ranked: Floats) -> Floats:
    """How far to lower each of a row's descending scores, but the first, to keep them all apart."""
    # Normalising can move a score by up to log K, and its rounding error grows with it.
    gaps = _GAP * (np.abs(ranked[:, 1:]) + math.log(2 * ranked.shape[1]))
    return np.cumsum(gaps * (ranked[:, :-1] - ranked[:, 1:] < gaps), axis=1)


def _sortable(values: Floats) -> Ints:
    """Integers within 32 bits that are ordered as the float32 values are, with -0 equal to 0."""
    bits = (values + np.float32(0)).view(np.int32)
    ordered: Ints = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    return ordered
