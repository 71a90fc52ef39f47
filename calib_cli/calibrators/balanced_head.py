"""bal: balanced retraining of the last layer (Aggarwal et al., after Castro et al., 2018)."""

from dataclasses import dataclass

import numpy as np

from ..numerics.affine import BYTES_A_PARAMETER, Ridges, fit_correction
from .affine import Affine
from .base import Calibrator, Diagnostics, Needs, at_least
from .evidence import Evidence


@dataclass(frozen=True)
class BalancedHead(Calibrator):
    """Retrain the last layer on the exemplars, with every class weighing the same."""

    needs = Needs(scope="exemplars", features=True)

    ridge: float = at_least(0, default=1.0)
    max_iterations: int = at_least(1, default=200)

    def working_bytes(self, n_classes: int, n_features: int) -> int:
        return BYTES_A_PARAMETER * n_classes * n_features

    def fit(self, evidence: Evidence) -> Affine:
        features = evidence.outputs.required_features
        evidence = evidence.balanced()
        # Scaled by the mean |f|^2, the ridge means the same whatever the scale of the features.
        ridge = self.ridge / evidence.effective_size
        ridges = Ridges(
            scale=None, matrix=ridge * float(evidence.weights @ np.vecdot(features, features)), bias=ridge
        )
        found, convergence = fit_correction(
            evidence.logits, evidence.targets, ridges, inputs=features, max_iterations=self.max_iterations
        )
        return Affine(bias=found.bias, head=found.matrix, diagnostics=Diagnostics(convergence))
