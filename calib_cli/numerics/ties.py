"""Breaking ties in a way that survives storage as float32."""

import numpy as np

from ..arrays import Floats
from .blocks import Vector

_GAP = 4 * float(np.finfo(np.float32).eps)  # relative; leaves room for the rounding of a later softmax


def break_ties(scores: Floats, by: Floats) -> Vector:
    """`scores`, with equal values in a row moved just apart in the order of `by`."""
    second = np.argsort(-by, axis=1)
    first = np.argsort(-np.take_along_axis(scores, second, axis=1), axis=1, kind="stable")
    order = np.take_along_axis(second, first, axis=1)
    ranked = np.take_along_axis(scores, order, axis=1).astype(np.float64)
    # Normalising can move a score by up to log K, and its rounding error grows with it.
    gaps = _GAP * (np.abs(ranked[:, 1:]) + np.log(2 * scores.shape[1]))
    ranked[:, 1:] -= np.cumsum(gaps * (ranked[:, :-1] - ranked[:, 1:] < gaps), axis=1)
    result = np.empty_like(ranked)
    np.put_along_axis(result, order, ranked, axis=1)
    return result
