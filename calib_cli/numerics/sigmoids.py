"""One logistic regression for each column of a matrix, all taking their Newton steps together."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from .blocks import Vector, sum_blocks
from .convergence import Convergence
from .softmax import LOWEST_EXPONENT
from .spill import every

_MAX_ITERATIONS = 100
_SMALL = 1 << 21  # numbers; a larger problem starts from the answer for a sample of about this size


@dataclass(frozen=True)
class _Problem:
    """Column k's loss is sum_i softplus(s_ik) - t_ik s_ik, with s = a (z - centre) + b and targets t."""

    scores: Floats  # (n, K)
    centre: Floats  # (K,)
    target_sums: Vector  # (2, K): of t (z - centre), and of t
    # A sample has `scores` stand for `weight` rows each, and corrects that for the rare positives.
    weight: float = 1.0
    extra: tuple[Ints, Vector, Vector] | None = None  # their columns, centred scores and weights

    def moments(self, theta: Vector) -> Vector:
        """Rows: the loss, the gradient by a and b, and the Hessian's aa, ab and bb."""
        a, b = theta.astype(self.scores.dtype)

        def on_block(block: slice) -> Floats:
            z = self.scores[block] - self.centre
            softplus, p, w = _logistic(z * a + b)
            ones, wz = np.ones(len(z), z.dtype), w * z
            pz, wzz = np.einsum("ik,ik->k", p, z), np.einsum("ik,ik->k", wz, z)
            return np.stack([ones @ softplus, pz, ones @ p, wzz, ones @ wz, ones @ w])

        total = self.weight * sum_blocks(on_block, (len(self.scores), 2 * len(a)))
        if self.extra is not None:
            columns, z, weights = self.extra
            softplus, p, w = _logistic(theta[0, columns] * z + theta[1, columns])
            total += [
                np.bincount(columns, weights * v, len(a)) for v in (softplus, p * z, p, w * z * z, w * z, w)
            ]
        total[0] -= (theta * self.target_sums).sum(axis=0)
        total[1:3] -= self.target_sums
        return total


def _logistic(s: Floats) -> tuple[Floats, Floats, Floats]:
    """softplus(s), sigmoid(s) and its derivative. Overwrites `s`."""
    e = np.clip(s, LOWEST_EXPONENT / 2, -LOWEST_EXPONENT / 2)
    np.exp(e, out=e)
    softplus = np.maximum(np.log1p(e), s, out=s)  # beyond the clip, softplus(s) is s
    q = np.reciprocal(e + 1)
    e *= q
    q *= e
    return softplus, e, q


def fit_sigmoids(scores: Floats, positives: Ints) -> tuple[Vector, Vector, Convergence]:
    """Slopes a and intercepts b of Platt's sigmoid(a z + b), for each column against the rest.

    `positives` gives each row's one positive column, or -1. The losses are means over rows, summed over
    columns, for sigmoid(z) and for the fit.
    """
    n_rows, n_columns = scores.shape
    rows = np.flatnonzero(positives >= 0)
    columns = positives[rows]
    n_positive = np.bincount(columns, minlength=n_columns)
    high, low = (n_positive + 1) / (n_positive + 2), 1 / (n_rows - n_positive + 2)  # Platt's targets
    means = sum_blocks(lambda block: scores[block].sum(axis=0), scores.shape) / n_rows
    centre = means.astype(scores.dtype)
    z = (scores[rows, columns] - centre[columns]).astype(np.float64)
    mass = low * n_rows + (high - low) * n_positive
    moment = low * n_rows * (means - centre) + (high - low) * np.bincount(columns, z, n_columns)
    problem = _Problem(scores, centre, np.stack([moment, mass]))

    theta = np.stack([np.zeros(n_columns), np.log(mass / (n_rows - mass))])
    stride = scores.size // _SMALL
    if 1 < stride <= n_rows // 100:
        sample = every(scores, stride)
        weight = n_rows / len(sample)
        extra = (columns, z, np.where(rows % stride == 0, 1 - weight, 1.0))
        theta, *_ = _minimise(_Problem(sample, centre, problem.target_sums, weight, extra), theta, 1e-2)
    theta, loss, iterations, converged = _minimise(problem, theta, 1e-5)
    before = problem.moments(np.stack([np.ones(n_columns), centre]))[0].sum()
    convergence = Convergence(converged, iterations, float(before) / n_rows, loss / n_rows)
    return theta[0], theta[1] - theta[0] * centre, convergence


def _minimise(problem: _Problem, theta: Vector, tolerance: float) -> tuple[Vector, float, int, bool]:
    """Damped Newton. A column is done when a step promises less than `tolerance` of its loss."""
    now = problem.moments(theta)
    length = np.ones(theta.shape[1])
    for iteration in range(1, _MAX_ITERATIONS + 1):
        loss, by_a, by_b, aa, ab, bb = now
        aa, bb = aa * (1 + 1e-6) + 1e-12, bb * (1 + 1e-6) + 1e-12
        step = np.stack([ab * by_b - bb * by_a, ab * by_a - aa * by_b]) / (aa * bb - ab * ab)
        promised = -(step[0] * by_a + step[1] * by_b)
        done = promised <= tolerance * np.abs(loss)
        if done.all():  # a last full step, which this close to the minimum needs no check
            return theta + step, float((loss - promised / 2).sum()), iteration, True
        trial_theta = theta + length * step
        trial = problem.moments(trial_theta)
        rounding = 1e-6 * np.abs(theta * problem.target_sums).sum(axis=0)  # of the terms that cancel
        better = done | (trial[0] <= loss - 1e-4 * length * promised + rounding)
        theta, now = np.where(better, trial_theta, theta), np.where(better, trial, now)
        length = np.where(better, np.minimum(1, 4 * length), length / 4)
    return theta, float(now[0].sum()), iteration, False
