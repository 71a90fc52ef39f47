"""blend: a temperature, a prior correction and the class means, weighed against each other in one fit."""

from dataclasses import dataclass

import numpy as np

from ..numerics.newton import fit_terms
from .affine import Affine
from .base import Calibrator, Diagnostics, Needs, at_least
from .evidence import Evidence, unit
from .threshold import log_training_shares


@dataclass(frozen=True)
class Blend(Calibrator):
    """Repair accuracy and confidence together, with a handful of parameters."""

    needs = Needs(scope="mem", gallery="train", features=True, optional=frozenset({"features"}))
    corrects_prior = True

    ridge: float = at_least(0, default=1.0)

    def fit(self, evidence: Evidence) -> Affine:
        evidence = evidence.balanced()
        classes = evidence.classes
        terms = {"logit": (1.0, Affine())}
        offset, warnings = np.zeros(len(classes)), {}
        if classes.counts is not None:
            log_shares, warnings = log_training_shares(classes)
            terms["count"], offset = (1.0, Affine(0.0, bias=-log_shares)), np.log(classes.prior)
        if classes.is_new.any() and not classes.is_new.all():
            terms["new"] = (0.0, Affine(0.0, bias=classes.is_new.astype(float)))
        if evidence.gallery is not None:
            terms["cosine"] = (0.0, Affine(0.0, unit_head=10 * unit(evidence.gallery.means)))
        theta, convergence = fit_terms(
            [term.scores(evidence.outputs) for _, term in terms.values()],
            [start for start, _ in terms.values()],
            evidence.targets,
            offset=offset,
            ridge=self.ridge / evidence.effective_size,
        )
        parts = list(zip(theta, [term for _, term in terms.values()], strict=True))
        heads = [weight * term.unit_head for weight, term in parts if term.unit_head is not None]
        return Affine(
            scale=float(theta[0]),
            bias=offset + sum(weight * term.bias for weight, term in parts if term.bias is not None),
            unit_head=sum(heads) if heads else None,
            diagnostics=Diagnostics(
                convergence, dict(zip(terms, theta.tolist(), strict=True)), warnings, True
            ),
        )

    @staticmethod
    def has_more_than_a_temperature(evidence: Evidence) -> bool:
        classes = evidence.classes
        return classes.counts is not None or evidence.gallery is not None or np.ptp(classes.is_new * 1) > 0
