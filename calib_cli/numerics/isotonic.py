"""One isotonic regression for each column of a matrix, where each row is a positive of at most one.

Between two neighbouring positives all negatives end up with one value, so they enter the regression as one
weighted point. That leaves about two points a positive, however many rows there are.
"""

from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from .blocks import Vector, map_blocks

_COLUMNS_A_BLOCK = 32  # two cache lines of each row


def fit_isotonic(scores: Floats, positives: Ints) -> tuple[list[Vector], list[Vector], float]:
    """Each column's knots x and y, and the mean squared error summed over the columns.

    `positives` gives each row's one positive column, or -1.
    """
    n_rows, n_columns = scores.shape
    rows = np.flatnonzero(positives >= 0)
    values = scores[rows, positives[rows]]
    order = np.lexsort((values, positives[rows]))
    by_column = np.split(values[order], np.cumsum(np.bincount(positives[rows], minlength=n_columns))[:-1])

    def on_columns(block: slice) -> list[tuple[Vector, Vector, float]]:
        ascending = transposed(scores[:, block])
        ascending.sort(axis=1)
        return list(map(_fit_column, ascending, by_column[block]))

    fits = [
        fit for part in map_blocks(on_columns, (n_columns, n_rows), min_rows=_COLUMNS_A_BLOCK) for fit in part
    ]
    return [x for x, _, _ in fits], [y for _, y, _ in fits], sum(error for _, _, error in fits) / n_rows


def transposed(matrix: Floats) -> Floats:
    """A contiguous copy of `matrix.T`, made in strips that stay in the cache."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), 256):
        result[:, start : start + 256] = matrix[start : start + 256].T
    return result


def _fit_column(scores: Floats, positives: Floats) -> tuple[Vector, Vector, float]:
    """Both arguments ascend, and `scores` includes the positives."""
    from scipy.optimize import isotonic_regression

    cuts: list[Any] = [
        [0, len(scores)],
        scores.searchsorted(positives, "left"),
        scores.searchsorted(positives, "right"),
    ]
    edges = np.unique(np.concatenate(cuts))
    sizes = np.diff(edges)
    hits = np.diff(positives.searchsorted(scores[edges[1:] - 1], "right"), prepend=0)
    fit = isotonic_regression(hits / sizes, weights=sizes)
    ends = edges[fit.blocks]
    levels = fit.x[fit.blocks[:-1]]
    x = scores[np.column_stack([ends[:-1], ends[1:] - 1]).ravel()].astype(np.float64)
    distinct = np.diff(x, prepend=-np.inf) > 0
    return x[distinct], levels.repeat(2)[distinct], float(fit.weights @ (levels * (1 - levels)))
