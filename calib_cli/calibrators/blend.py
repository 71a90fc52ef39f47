"""blend: a temperature, a prior correction and the class means, weighed against each other in one fit.

score_k = a z_k - t log n_k + d [k is new] + 10 g cos(f, mean_k) + log prior_k
"""

from dataclasses import dataclass

import numpy as np

from ..numerics.newton import fit_terms
from .affine import Affine
from .base import Calibrator, Diagnostics, Needs, at_least
from .evidence import Evidence
from .gallery import ROOT
from .threshold import log_training_shares

_COSINE_SCALE = 10  # makes a cosine about as wide as a logit, so that one ridge suits both


@dataclass(frozen=True)
class Blend(Calibrator):
    """Repair accuracy and confidence together, with four parameters."""

    needs = Needs(scope="mem", gallery="train", features=True, optional=frozenset({"features"}))
    corrects_prior = True

    ridge: float = at_least(0, default=1.0)

    def working_bytes(self, n_classes: int, n_features: int) -> int:
        return 8 * 6 * n_features**2  # the covariance, its inverse and their temporaries

    def fit(self, evidence: Evidence) -> Affine:
        evidence, classes = evidence.balanced(), evidence.classes
        terms = terms_of(evidence)
        # Without counts the model's own prior stays in its logits, and a second must not be added.
        offset = np.log(classes.prior) if "t" in terms else np.zeros(len(classes))
        theta, convergence = fit_terms(
            [term.scores(evidence.outputs) for term in terms.values()],
            [1.0 if name in ("a", "t") else 0.0 for name in terms],  # from th
            evidence.targets,
            offset=offset,
            ridge=self.ridge / evidence.effective_size,
        )
        weights = dict(zip(terms, theta.tolist(), strict=True))
        warnings = log_training_shares(classes)[1] if "t" in terms else {}
        return Affine(
            scale=weights["a"],
            bias=offset
            + sum(weights[name] * term.bias for name, term in terms.items() if term.bias is not None),
            unit_head=weights["g"] * np.asarray(terms["g"].unit_head) if "g" in terms else None,
            power=ROOT,
            diagnostics=Diagnostics(convergence, weights, warnings, corrects_prior=True),
        )


def terms_of(evidence: Evidence) -> dict[str, Affine]:
    """By the name of its parameter, each term whose input is there."""
    classes, terms = evidence.classes, {"a": Affine()}
    if classes.counts is not None:
        terms["t"] = Affine(0.0, bias=-log_training_shares(classes)[0])
    if classes.is_new.any() and not classes.is_new.all():
        terms["d"] = Affine(0.0, bias=classes.is_new.astype(float))
    if evidence.gallery is not None:
        head, bias = evidence.gallery.discriminant
        terms["g"] = Affine(0.0, bias=_COSINE_SCALE * bias, unit_head=_COSINE_SCALE * head, power=ROOT)
    return terms
