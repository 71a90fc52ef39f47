"""Label shift and a calibration: what unlabelled rows show, and the copy that is corrected for it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..calibrators.base import Affine, Diagnostics
from ..calibrators.evidence import Outputs
from ..decisions.label_shift import Baseline, Drift
from ..decisions.rules import Rules
from ..errors import UnsupportedError
from ..numerics.blocks import Vector
from ..numerics.softmax import at, log_softmax
from ..options import ESTIMATE
from .calibration import Calibration, FittedStep
from .groups import PER

NO_ESTIMATE = (
    "one estimate of the class shares cannot correct a calibrator for each group or label, each of which has "
    "its own. Fit it again on newer labelled rows."
)
_STALE = 0.05  # the share of the rows by which a saved correction may be off without a warning


def baseline_of(calibration: Calibration) -> Baseline:
    if calibration.baseline is None:
        raise UnsupportedError(
            "to estimate the class shares, a calibrator must know how labelled validation rows score, old "
            "classes included, and this one does not. Fit it again on such rows (--holdout F makes some)."
        )
    return calibration.baseline


def drift_in(
    calibration: Calibration, batches: Iterable[Outputs], weights: Floats | None, periods: int = 1
) -> Drift:
    """What unlabelled rows show. So many `periods` or other groups of rows are looked at together."""
    baseline, plain = baseline_of(calibration), shared(calibration)
    both = [(plain.log_probs(outputs), plain.familiarity(outputs)) for outputs in batches]
    log_probs, scores = map(np.concatenate, zip(*both, strict=True))
    drift = baseline.compare(log_probs, weights)
    return plain.reference.compare(drift, scores, log_probs, weights, periods) if plain.reference else drift


def correction(calibration: Calibration) -> Vector | None:
    """What an earlier estimate adds to each class's log-probability."""
    last = calibration.steps[-1] if calibration.steps else None
    if last and last.name == ESTIMATE and isinstance(last.fitted, Affine):
        return np.asarray(last.fitted.bias, np.float64)
    return None


def unadapted(calibration: Calibration) -> Calibration:
    return (
        calibration if correction(calibration) is None else replace(calibration, steps=calibration.steps[:-1])
    )


def shared(calibration: Calibration) -> Calibration:
    """Its method alone. Drift is judged by that, since a group's own map knows the group's class shares."""
    steps = tuple(step for step in unadapted(calibration).steps if step.name != PER)
    return replace(calibration, steps=steps)


def caveats(calibration: Calibration, drift: Drift, *, corrected: bool) -> dict[str, str]:
    """What is worth saying beside an estimate, by topic."""
    found = {}
    if _has_guarantees(calibration.rules) and (drift.is_correctable or correction(calibration) is not None):
        found["guarantee"] = (
            "its rules were fitted for other class shares. Corrected for these, it accepts no row, flags "
            "none as unknown and all as positive, and puts every class in every set. Fit it again once some "
            "are labelled."
            if corrected
            else "its rules were fitted for other class shares, and may not hold on these rows. Fit it "
            "again once some are labelled."
        )
    if drift.scores_moved is None:
        found["scores"] = (
            "it was saved without a reference of its scores, so its estimates cannot see new classes or "
            "changed inputs. Fit it again."
        )
    elif drift.scores_moved:
        low = f" At least {drift.unknown_share:.0%} of the rows score as unknown ones do." * bool(
            round(drift.unknown_share or 0, 2)
        )
        found["scores"] = (
            "the scores have moved from those of its known validation rows, in a way that no class shares "
            f"explain, so there is no expected accuracy and the estimated shares are in doubt.{low} Look for "
            "new classes or changed inputs, and label some rows."
        )
    if baseline_of(calibration).is_miscalibrated:
        found["lean"] = (
            "its probabilities miss the class shares of its own validation rows, so the estimated shares and "
            "the expected accuracy are rough, and correcting for a shift can cost accuracy. Use a method "
            "that can correct a class's share, such as auto."
        )
    return found


def with_drift(calibration: Calibration, drift: Drift, *, corrected: bool) -> Calibration:
    """A new estimate replaces an earlier one."""
    warnings = {**calibration.warnings, **caveats(calibration, drift, corrected=corrected)}
    steps = unadapted(calibration).steps if corrected else calibration.steps
    if not corrected and (applied := correction(calibration)) is not None:
        saved = drift.expected * np.exp(applied)
        if np.abs(saved - drift.shares).sum() / 2 > _STALE:
            warnings["stale"] = (
                "it was saved with a correction for other class shares than these rows have, while `moved` "
                "compares them with its validation rows. --prior estimate replaces the correction."
            )
    if corrected and drift.is_correctable:
        diagnostics = Diagnostics(
            details={"shift": drift.shift, "p_value": drift.p_value}, corrects_prior=True
        )
        steps += (
            FittedStep(ESTIMATE, None, {}, 0, Affine(1.0, np.log(drift.ratio), diagnostics=diagnostics)),
        )
    changes = corrected and (drift.is_correctable or correction(calibration) is not None)
    rules = _withdrawn(calibration.rules) if changes else calibration.rules
    return replace(calibration, steps=steps, rules=rules, drift=drift, warnings=warnings)


def _has_guarantees(rules: Rules) -> bool:
    return bool(rules.sets or rules.abstention or rules.novelty or rules.recall)


def _withdrawn(rules: Rules) -> Rules:
    """The only cuts and threshold that are known to hold for other probabilities and class shares."""
    sets = rules.sets and replace(rules.sets, cuts=np.full_like(rules.sets.cuts, np.inf))
    abstention = rules.abstention and replace(rules.abstention, threshold=np.inf)
    novelty = rules.novelty and replace(rules.novelty, p_values=np.ones_like(rules.novelty.p_values))
    recall = rules.recall and replace(rules.recall, threshold=0.0)
    return replace(rules, sets=sets, abstention=abstention, novelty=novelty, recall=recall)


def chance_of_being_right(calibration: Calibration, drift: Drift, log_probs: Floats) -> Floats:
    """Of each row's top label under the estimated shares, which `log_probs` may not be corrected for."""
    applied = correction(calibration)
    missing = np.log(drift.ratio) - (0 if applied is None else applied)
    if calibration.groups:  # the shares may have moved with the groups, which it has allowed for already
        missing[:] = 0
    believed = log_softmax(log_probs + missing.astype(log_probs.dtype))
    return np.exp(
        believed[:, 1] if calibration.layout.is_confidence else at(believed, log_probs.argmax(axis=1))
    )
