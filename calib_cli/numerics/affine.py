"""Fitting x + v * x + M u + b by penalised NLL, from zero. The problem is convex, and L-BFGS solves it."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .blocks import Vector, one_blas_thread, sum_blocks
from .convergence import Convergence
from .softmax import Targets

_HISTORY = 10
_MATRIX_BLOCK_ROWS = 1024  # a block's gradient is as large as M, so it must cover many rows
BYTES_A_PARAMETER = 8 * (2 * _HISTORY + 20)  # L-BFGS's history and work arrays, and ours


@dataclass(frozen=True)
class Ridges:
    """The weights of |v|^2, |M|^2 and |b|^2 beside the mean NLL. None leaves that part out."""

    scale: float | None
    matrix: float | None
    bias: float


@dataclass(frozen=True)
class Correction:
    scale: Vector | None  # v, (K,)
    matrix: Vector | None  # M, (K, width of u)
    bias: Vector  # b, (K,)


def fit_correction(
    logits: Floats,
    targets: Targets,
    ridges: Ridges,
    *,
    inputs: Floats | None = None,
    max_iterations: int,
    tolerance: float = 1e-8,
) -> tuple[Correction, Convergence]:
    """u is `inputs`, or else x itself, in which case v stands in for the diagonal of M.

    It stops when an iteration lowers the loss by less than `tolerance`.
    """
    from scipy.optimize import minimize

    problem = _Problem(logits, targets, ridges, inputs)
    zero = np.zeros(len(problem.ridges))
    # In units of each parameter's curvature the Hessian is near the identity, which L-BFGS starts from.
    loss_before, curvature = problem.accumulate(zero, curvature=True)
    unit = 1 / np.sqrt(curvature + 2 * problem.ridges + 1e-12)

    def objective(scaled: Vector) -> tuple[float, Vector]:
        theta = scaled * unit
        loss, gradient = problem.accumulate(theta)
        pull = problem.ridges * theta
        return loss + float(np.einsum("i,i", pull, theta)), (gradient + 2 * pull) * unit

    options = {"maxiter": max_iterations, "maxcor": _HISTORY, "ftol": tolerance, "gtol": 1e-7}
    with one_blas_thread():  # idle BLAS threads spin, on the cores that the blocks need
        result = minimize(objective, zero, jac=True, method="L-BFGS-B", options=options)
    # A line search that fails has run into the rounding of float32, which is as far as any fit can go.
    converged = result.status == 0 or (result.status == 2 and float(result.jac @ result.jac) < 1e-4)
    convergence = Convergence(
        bool(converged), int(result.nit), loss_before, min(float(result.fun), loss_before)
    )
    return problem.unpack(result.x * unit), convergence


class _Problem:
    """Parameters lie in one vector: b, then v, then M."""

    def __init__(self, logits: Floats, targets: Targets, ridges: Ridges, inputs: Floats | None) -> None:
        self._logits, self._targets = logits, targets
        self._inputs = logits if inputs is None else inputs.astype(logits.dtype, copy=False)
        self._hollow = inputs is None
        n_classes = logits.shape[1]
        parts = [(ridges.bias, 1), (ridges.scale, 1), (ridges.matrix, self._inputs.shape[1])]
        self._sizes = [0 if ridge is None else n_classes * width for ridge, width in parts]
        self.ridges: Vector = np.repeat([ridge or 0.0 for ridge, _ in parts], self._sizes)

    def unpack(self, theta: Vector) -> Correction:
        bias, scale, matrix = np.split(theta, np.cumsum(self._sizes[:-1]))
        return Correction(
            scale if scale.size else None, matrix.reshape(len(bias), -1) if matrix.size else None, bias
        )

    def accumulate(self, theta: Vector, *, curvature: bool = False) -> tuple[float, Vector]:
        """The NLL, and its gradient or else a positive estimate of its Hessian's diagonal."""
        dtype = self._logits.dtype
        now = self.unpack(theta.astype(dtype))
        n_classes = len(now.bias)

        def on_block(block: slice) -> Floats:
            x, u = self._logits[block], self._inputs[block]
            labels, weights = self._targets.labels[block], self._targets.weights[block].astype(dtype)
            scores = x.copy() if now.scale is None else x * (1 + now.scale)
            scores += now.bias
            if now.matrix is not None:
                scores += u @ now.matrix.T
            loss, totals = self._targets.cross_entropy(scores, block)
            losses[block.start] = loss
            scores *= (weights / totals)[:, None]
            scores[np.arange(len(x)), labels] -= weights
            if curvature:
                # |p - y| matches p (1 - p) on average in a calibrated model, and never saturates on errors.
                scores, x, u = np.abs(scores, out=scores), x * x, u * u if now.matrix is not None else u
            parts = [np.ones(len(x), dtype) @ scores]
            if now.scale is not None:
                parts.append(np.einsum("ik,ik->k", scores, x))
            if now.matrix is not None:
                parts.append((scores.T @ u).ravel())
            return np.concatenate(parts)

        losses: dict[int, float] = {}
        min_rows = 1 if now.matrix is None else _MATRIX_BLOCK_ROWS
        total = sum_blocks(on_block, self._logits.shape, min_rows=min_rows)
        if curvature:
            for part in np.split(total, np.cumsum(self._sizes[:-1])):
                part += 0.01 * part.sum() / max(1, part.size)  # for classes that the rows never predict
        elif self._hollow and now.matrix is not None:
            total[-(n_classes**2) :: n_classes + 1] = 0
        return math.fsum(losses.values()), total
