"""Newton's method for a softmax whose scores are a weighted sum of a few given terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .blocks import Vector, sum_blocks
from .convergence import Convergence
from .softmax import Targets

_MAX_ITERATIONS = 100
_MAX_HALVINGS = 40
_TOLERANCE = 1e-7  # on the decrease that a step promises; float32 resolves no less


@dataclass(frozen=True)
class _Point:
    theta: Vector
    loss: float
    gradient: Vector
    hessian: Vector


def fit_terms(
    terms: Sequence[Floats],
    start: Sequence[float],
    targets: Targets,
    *,
    offset: Floats | None = None,
    ridge: Vector | float = 0.0,
) -> tuple[Vector, Convergence]:
    """Minimise NLL(offset + sum_j theta_j terms_j) + sum_j ridge_j (theta_j - start_j)^2, which is convex.

    The offset and each term are shaped (n, K), or (K,) if all rows share them.
    """
    anchor = np.array(start, np.float64)
    ridges = np.broadcast_to(ridge, anchor.shape)

    def evaluate(theta: Vector) -> _Point:
        loss, gradient, hessian = _derivatives(terms, theta, offset, targets)
        moved = theta - anchor
        return _Point(
            theta,
            loss + float(ridges @ moved**2),
            gradient + 2 * ridges * moved,
            hessian + np.diag(2 * ridges),
        )

    first = point = evaluate(anchor)
    for iteration in range(_MAX_ITERATIONS):
        # A little damping keeps the step finite where the softmax has saturated or terms are collinear.
        damping = 1e-6 * np.diag(point.hessian).clip(0) + 1e-6 * np.abs(point.gradient) + 1e-12
        step = -np.linalg.solve(point.hessian + np.diag(damping), point.gradient)
        promised = -float(point.gradient @ step)
        if promised < 0:  # rounding made the Hessian indefinite
            step, promised = -step, -promised
        if promised < 2 * _TOLERANCE:
            return point.theta, Convergence(True, iteration, first.loss, point.loss)
        for shrink in 0.5 ** np.arange(_MAX_HALVINGS):
            trial = evaluate(point.theta + shrink * step)
            if trial.loss <= point.loss - 1e-4 * shrink * promised:
                break
            if shrink * promised < _TOLERANCE:
                return point.theta, Convergence(promised < 1e-4, iteration, first.loss, point.loss)
        else:
            break
        point = trial
    return point.theta, Convergence(False, iteration + 1, first.loss, point.loss)


def _derivatives(
    terms: Sequence[Floats], theta: Vector, offset: Floats | None, targets: Targets
) -> tuple[float, Vector, Vector]:
    """The gradient is a term's mean under the softmax less its true value. The Hessian is a covariance."""
    n_terms, n_classes = len(terms), terms[0].shape[-1]
    dtype = next((term.dtype for term in [*terms, offset] if term is not None and term.ndim == 2), np.float64)

    def on_block(block: slice) -> Vector:
        labels, weights = targets.labels[block], targets.weights[block]
        gaps = np.empty((n_terms, len(labels), n_classes), dtype)
        for gap, term in zip(gaps, terms, strict=True):
            gap[:] = term[block] if term.ndim == 2 else term
        gaps -= gaps[:, np.arange(len(labels)), labels][:, :, None]
        scores = np.tensordot(theta.astype(dtype), gaps, 1)
        if offset is not None:
            scores += offset[block] if offset.ndim == 2 else offset
        loss, totals = targets.cross_entropy(scores, block)
        means = (np.vecdot(gaps, scores) / totals).astype(np.float64)
        scores *= (weights / totals).astype(dtype)[:, None]
        squares = (gaps * scores).reshape(n_terms, -1) @ gaps.reshape(n_terms, -1).T
        return np.concatenate([[loss], means @ weights, (squares - (means * weights) @ means.T).ravel()])

    total = sum_blocks(on_block, (len(targets.labels), n_terms * n_classes))
    return float(total[0]), total[1 : n_terms + 1], total[n_terms + 1 :].reshape(n_terms, n_terms)
