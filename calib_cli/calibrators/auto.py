"""auto: the method that cross-validates best."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..numerics.softmax import at
from .affine import Affine
from .base import Calibrator, Fitted, at_least
from .blend import Blend, terms_of
from .evidence import Evidence, Outputs
from .folds import cross_validation
from .raw import Raw
from .structured import StructuredMatrix, StructuredVector
from .temperature import Temperature, fit_temperature
from .threshold import Threshold

# Beyond this, sms costs a hundred times svs, and its ridge leaves it all but equal to svs.
_MOST_CLASSES_FOR_SMS = 200


@dataclass(frozen=True)
class Auto(Calibrator):
    """The best of raw, ts, th+ts, svs, sms and blend, by cross-validated NLL."""

    needs = Blend.needs

    folds: int = at_least(2, default=5)
    seed: int = at_least(0, default=0)

    def working_bytes(self, n_classes: int, n_features: int) -> int:
        return Blend().working_bytes(n_classes, n_features)

    def fit(self, evidence: Evidence) -> Fitted:
        # Every candidate aims at the same prior, th included.
        evidence = replace(evidence.balanced(), classes=replace(evidence.classes, prior_is_given=True))
        candidates = _candidates(evidence)
        losses = dict.fromkeys(candidates, 0.0)
        for fitting, held_out in cross_validation(evidence, self.folds, self.seed):
            known, outputs = evidence.take(fitting).balanced(), evidence.outputs.take(held_out)
            for name, fit in candidates.items():
                log_probs = at(fit(known).log_probs(outputs), evidence.labels[held_out])
                losses[name] -= float(evidence.weights[held_out] @ log_probs)
        best = min(losses.values())
        winner = next(name for name, loss in losses.items() if loss <= best + 1e-6)  # the simplest of equals
        fitted = candidates[winner](evidence)
        details = {"chosen": winner, **fitted.diagnostics.details, "cross_validated_nll": losses}
        return replace(fitted, diagnostics=replace(fitted.diagnostics, details=details))


def _candidates(evidence: Evidence) -> dict[str, Callable[[Evidence], Fitted]]:
    """Those that apply, from the simplest up."""
    may_correct = not evidence.prior_is_corrected
    offered: list[tuple[str, Callable[[Evidence], Fitted], bool]] = [
        ("raw", Raw().fit, True),
        ("ts", Temperature().fit, True),
        ("th+ts", _threshold_then_temperature, may_correct and evidence.classes.counts is not None),
        ("blend", Blend().fit, may_correct and len(terms_of(evidence)) > 1),
        ("svs", StructuredVector().fit, True),
        ("sms", StructuredMatrix().fit, len(evidence.classes) <= _MOST_CLASSES_FOR_SMS),
    ]
    return {name: fit for name, fit, applies in offered if applies}


def _threshold_then_temperature(evidence: Evidence) -> Affine:
    threshold = Threshold().fit(evidence)
    factor, diagnostics = fit_temperature(threshold.scores(Outputs(evidence.logits)), evidence.targets)
    fitted = Affine(
        factor, factor * np.asarray(threshold.bias), diagnostics=replace(diagnostics, corrects_prior=True)
    )
    return fitted.with_warnings(threshold.diagnostics.warnings)
