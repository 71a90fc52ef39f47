"""vs and ms: vector and matrix scaling (Guo et al., 2017), with a ridge towards the identity."""

from dataclasses import dataclass

from ..numerics.affine import BYTES_A_PARAMETER, Ridges, fit_correction
from .affine import Affine
from .base import Calibrator, Diagnostics, Needs, at_least
from .evidence import Evidence


@dataclass(frozen=True)
class VectorScaling(Calibrator):
    """A factor and a bias for each class."""

    needs = Needs(scope="current")

    ridge: float = at_least(0, default=0.1)
    max_iterations: int = at_least(1, default=500)

    def fit(self, evidence: Evidence) -> Affine:
        ridges = self._ridges(len(evidence.classes), evidence.effective_size)
        found, convergence = fit_correction(
            evidence.logits, evidence.targets, ridges, max_iterations=self.max_iterations
        )
        scale = 1.0 if found.scale is None else 1 + found.scale
        return Affine(scale, found.bias, found.matrix, diagnostics=Diagnostics(convergence))

    def _ridges(self, n_classes: int, n_rows: float) -> Ridges:
        """Each group of parameters is held back in proportion to its size, as in structured scaling."""
        vector = self.ridge * n_classes / n_rows
        return Ridges(scale=vector, matrix=None, bias=vector)


@dataclass(frozen=True)
class MatrixScaling(VectorScaling):
    """A full linear map of the logits."""

    def working_bytes(self, n_classes: int, n_features: int) -> int:
        return BYTES_A_PARAMETER * n_classes**2

    def _ridges(self, n_classes: int, n_rows: float) -> Ridges:
        vector = self.ridge * n_classes / n_rows
        return Ridges(scale=vector, matrix=vector * (n_classes - 1), bias=vector)
