"""The one fit: a chain of calibrators, its reference statistics, a correction for label shift, its rules."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Floats, members_of
from ..calibrators.base import Fitted, Scope
from ..calibrators.evidence import Evidence, Outputs, cross_validation
from ..calibrators.groups import fit_groups
from ..decisions.costs import Costs
from ..decisions.held_out import HeldOut, UnknownRows
from ..decisions.label_shift import Baseline, Drift, sample
from ..decisions.unknown import ScoreReference
from ..errors import InputError, UnsupportedError
from ..notices import counted
from ..numerics.weights import repeats
from ..options import DecisionOptions, dashed, not_for_labels
from ..store.schema import Split
from .calibration import Calibration, FittedStep, References, Statistics, through
from .checks import about_chain, about_step, check, gallery_to_read, scope_to_read
from .drift import NO_ESTIMATE, correction, shared, unadapted, with_drift
from .fitted_rows import FittedRows
from .groups import PER
from .method import Method, Step, replaying
from .rows import FitRows, is_validation

_FOLDS = 5
_ENOUGH_CELLS = 1 << 19  # of multi-label data, for the map that all labels share
_BASELINE_LOGITS = 1 << 21


@dataclass(frozen=True)
class Goal:
    """What is wanted of a fit beyond its chain. The defaults give a calibrator that is worth saving."""

    deciding: DecisionOptions = field(default_factory=DecisionOptions)
    costs: Costs | None = None
    keeps_baseline: bool = True  # the statistics by which label shift is noticed
    keeps_rows: bool = True  # the hashes by which its own rows are known again
    # Compares unlabelled rows with the baseline, so that a fit is never handed a test row.
    estimate_shift: Callable[[Calibration], Drift] | None = None
    corrects_shift: bool = False
    replays: bool = False  # rules and baseline may read the replay buffer
    seed: int = 0
    positive: int | None = None  # the class whose recall is bounded

    @property
    def validates(self) -> bool:
        """Whether validation rows must judge the chain, and not only fit it."""
        return bool(self.deciding.rows_needed) or self.corrects_shift


def fit(method: Method | Calibration, rows: FitRows, goal: Goal) -> Calibration:
    """A `Calibration` keeps its chain, and gains the rest."""
    if rows.groups and goal.corrects_shift:
        raise UnsupportedError(NO_ESTIMATE)
    if rows.layout.labels:
        goal = _for_labels(goal, rows)
    if isinstance(method, Calibration):
        calibration, validation = method, _Validation(rows, method, None, goal)
        needs_baseline = goal.corrects_shift and method.baseline is None  # as the first release saved it
    else:
        calibration = fit_chain(method, rows)
        validation, needs_baseline = _Validation(rows, calibration, method, goal), goal.keeps_baseline
        if goal.keeps_rows:
            calibration = replace(calibration, fitted_rows=validation.fitted_rows())
        if goal.validates and goal.replays:
            calibration = replace(calibration, method=replaying(calibration.method))
    if needs_baseline:
        calibration = replace(calibration, references=validation.references())
        if goal.corrects_shift and calibration.baseline:
            calibration = validation.with_old_rows(calibration)
    if goal.estimate_shift is not None:
        calibration = _with_shift(calibration, validation, goal, is_saved=isinstance(method, Calibration))
    if goal.costs:
        calibration = replace(calibration, rules=replace(calibration.rules, costs=goal.costs))
    return validation.with_rules(calibration)


def _for_labels(goal: Goal, rows: FitRows) -> Goal:
    """Only the bound on recall is a rule for each label, and no class shares describe all the labels."""
    for name in ("coverage", "max_error", "false_alarms"):
        if getattr(goal.deciding, name) is not None:
            raise not_for_labels(dashed(name))
    if goal.costs or not rows.classes.prior_is_observed:
        raise not_for_labels("--costs" if goal.costs else "--prior")
    return replace(goal, keeps_baseline=False, estimate_shift=None)


def fit_chain(method: Method, rows: FitRows) -> Calibration:
    """The method for all rows, and on top of it each group's correction. `raw` stays as it is."""
    if rows.groups is None or not method.steps:
        return replace(_fit_shared(method, rows), groups=rows.groups if rows.layout.labels else None)
    scope: Scope = "rc" if method.replays or any(step.scope == "rc" for step in method.steps) else "mem"
    some, n_samples = rows, rows.size(scope) // _ENOUGH_CELLS
    if rows.layout.labels and n_samples > 1:
        some = rows.without(scope, np.flatnonzero(rows.example_folds(scope, n_samples)))
    calibration = _fit_shared(method, some)
    if not rows.size(scope):
        raise UnsupportedError(
            "a correction for each group needs labelled validation rows, and there are none. Add some, or "
            "turn a share of the test rows into validation rows with --holdout F."
        )
    rows.require_prior()
    evidence = _attainable(rows.read(scope, features=_read_features(calibration.steps)))
    evidence = _as_in_use(replace(evidence, outputs=through(calibration.steps, evidence.outputs)))
    step = FittedStep(PER, scope, {}, len(evidence), fit_groups(evidence, len(rows.groups)))
    old_rows = max(calibration.old_rows, rows.old_rows({scope}))
    return replace(calibration, steps=(*calibration.steps, step), groups=rows.groups, old_rows=old_rows)


def _fit_shared(method: Method, rows: FitRows) -> Calibration:
    """Each step is handed the rows of its scope, as the steps before it leave them."""
    method, warnings = check(method, rows)
    steps: list[FittedStep] = []
    scopes: set[Scope] = set()
    for step in method.steps:
        scope = scope_to_read(step, rows)
        evidence = _evidence(step, scope, rows, steps)
        fitted = _checked(step, step.calibrator.fit(evidence), evidence)
        warnings |= about_step(step, scope, rows, evidence, fitted)
        steps.append(FittedStep(step.name, scope, asdict(step.calibrator), len(evidence), fitted))
        scopes |= {used for used in (scope, evidence.gallery and gallery_to_read(step, rows)) if used}
        if scope and evidence.training:  # a method without a scope reads them only to warn
            scopes.add("train")
    return Calibration(
        method=method.name,
        steps=tuple(steps),
        class_names=rows.classes.names,
        input_kind=rows.dataset.kind,
        fitted_on=rows.dataset.method,
        layout=rows.layout,
        weighted_by=rows.dataset.weighted_by,
        old_rows=rows.old_rows(scopes) if scopes else 0,
        warnings=warnings | about_chain(method, steps, rows),
    )


def _evidence(step: Step, scope: Scope | None, rows: FitRows, earlier: Sequence[FittedStep]) -> Evidence:
    needs = step.calibrator.needs
    gallery_scope = gallery_to_read(step, rows)
    corrected = rows.inventory.prior_is_corrected or any(s.fitted.diagnostics.corrects_prior for s in earlier)
    if corrected and step.calibrator.corrects_prior:
        raise UnsupportedError(f"{step.name} would correct the class prior a second time. Leave it out.")
    features = (needs.features and rows.dataset.has_features) or _read_features(earlier)
    if scope is None:
        outputs = Outputs(np.empty((0, len(rows.classes)), np.float32))
        evidence = Evidence(outputs, np.empty(0, np.int64), np.empty(0), rows.classes)
    else:
        evidence = _attainable(rows.read(scope, features=features))
        outputs = through(earlier, evidence.outputs)
    training = _training(rows, earlier, features=features, to_warn=scope is None) if needs.training else None
    return replace(
        evidence,
        outputs=outputs.read_only(),
        gallery=rows.gallery(gallery_scope) if gallery_scope else None,
        prior_is_corrected=corrected,
        training=training,
        arrivals=rows.arrivals() if needs.arrivals else None,
    )


def _training(
    rows: FitRows, earlier: Sequence[FittedStep], *, features: bool, to_warn: bool
) -> Evidence | None:
    sample = rows.training(features=features, cheaply=to_warn)
    if sample is None or (_read_features(earlier) and sample.outputs.features is None):
        return None
    if (masked := sample.outputs.masked) is not None and masked[np.arange(len(sample)), sample.labels].all():
        return None
    sample = _attainable(sample)
    return replace(sample, outputs=through(earlier, sample.outputs).read_only())


def _checked(step: Step, fitted: object, evidence: Evidence) -> Fitted:
    if not isinstance(fitted, Fitted):
        raise InputError(
            f"{step.name}: fit must return a calib.Fitted, such as calib.Affine, not {fitted!r:.60}."
        )
    trial = (
        evidence.outputs.take(slice(4)) if len(evidence) else Outputs(np.zeros((1, len(evidence.classes))))
    )
    if fitted.n_features is None or trial.features is not None:
        with np.errstate(all="ignore"):
            if np.isnan(fitted.log_probs(trial)).any():
                raise UnsupportedError(
                    f"{step.name} gives NaN here. Look for extreme logits, or use another method."
                )
    return fitted


def _read_features(steps: Sequence[FittedStep]) -> bool:
    return any(step.fitted.n_features is not None for step in steps)


def _attainable(evidence: Evidence) -> Evidence:
    """Leave out rows whose true class is masked: no fit can give it any probability."""
    if (masked := evidence.outputs.masked) is None:
        return evidence
    kept = np.flatnonzero(~masked[np.arange(len(evidence)), evidence.labels])
    if not kept.size:
        raise UnsupportedError(
            "every row to fit on has a logit of -inf for its true class. Check the labels."
        )
    return evidence.take(kept)


def _with_shift(
    calibration: Calibration, validation: "_Validation", goal: Goal, *, is_saved: bool
) -> Calibration:
    assert goal.estimate_shift is not None
    if calibration.baseline is None and not goal.corrects_shift:
        lack = (
            "it knows nothing of its validation rows, so it cannot tell if the class shares have moved. Fit "
            "it again on rows of old classes and new."
        )
        return calibration.with_warning("drift", lack) if is_saved else calibration
    if calibration.baseline is None and not is_saved and validation.has_rows:
        return calibration.with_warning(
            "drift",
            "--prior estimate does nothing: without validation rows of old and new classes, a shift cannot "
            f"be told from the model's own bias.{validation.advice}",
        )
    return with_drift(calibration, goal.estimate_shift(calibration), corrected=goal.corrects_shift)


class _Validation:
    """The validation rows that judge one calibration: the memory's, unless older ones are replayed.

    `method` is what it was fitted by on these `rows`, or None if it was fitted on others.
    """

    def __init__(self, rows: FitRows, calibration: Calibration, method: Method | None, goal: Goal) -> None:
        self._rows, self._calibration, self._goal = rows, unadapted(calibration), goal
        steps = method.steps if method else ()
        read = {step.scope for step in calibration.steps} if method else set()
        self._scope: Scope = "rc" if goal.replays or "rc" in read else "mem"
        read |= {gallery_to_read(step, rows) for step in steps}
        self._fitted_by = method if any(scope and is_validation(scope) for scope in read) else None
        wants_features = calibration.n_features or any(step.calibrator.needs.features for step in steps)
        self._features = bool(wants_features and rows.dataset.has_features)

    @property
    def has_rows(self) -> bool:
        """In any scope."""
        return bool(self._rows.state.rows_of(Split.VAL).size)

    def with_rules(self, calibration: Calibration) -> Calibration:
        """If `calibration` has been adapted to other class shares since, the rules aim at those."""
        options = self._goal.deciding
        if not options.rows_needed:
            return calibration
        self._rows.require_prior()
        if (size := self._rows.size(self._scope)) < 2:
            raise UnsupportedError(
                f"such a guarantee takes at least {max(2, options.rows_needed):,} labelled validation rows, "
                f"and there {'is one' if size else 'are none'}. Add some, or turn a share of the test rows "
                "into validation rows with --holdout F, such as --holdout 0.2."
            )
        rows, bias = self._held_out, correction(calibration)
        rules, warnings = calibration.rules.refitted(
            rows if bias is None else rows.shifted(bias), options, self._goal.positive
        )
        if self._goal.keeps_rows and not calibration.fitted_rows:
            calibration = replace(calibration, fitted_rows=self._rows_read())
        return replace(
            self.with_old_rows(calibration),
            rules=rules,
            groups=self._rows.groups,
            warnings={**calibration.warnings, **{key: text + self.advice for key, text in warnings.items()}},
        )

    def with_old_rows(self, calibration: Calibration) -> Calibration:
        """With these rows among the old ones that it has used."""
        return replace(calibration, old_rows=max(calibration.old_rows, self._rows.old_rows({self._scope})))

    @property
    def advice(self) -> str:
        """Where more rows can be had, as a sentence to add to a warning."""
        if not (unused := int(self._rows.left_out(self._scope).sum())):
            return ""
        flags = "--rc-fraction 1" if self._scope == "rc" else "+rc with --rc-fraction 1"
        return f" {flags} would add {counted(unused, 'older validation row')}."

    def fitted_rows(self) -> FittedRows | None:
        """None if the fit read no validation row."""
        return None if self._fitted_by is None else self._rows_read()

    def _rows_read(self) -> FittedRows | None:
        if not self._rows.size(self._scope):
            return None
        evidence = self._rows.read(self._scope, features=False)
        return FittedRows.of(evidence.logits, evidence.labels)

    def references(self) -> References:
        """What new rows are compared with; nothing where the rows cannot stand for those in use.

        Cross-fitting would make every fit six times as slow, and a mean over all rows seldom needs it.
        """
        if self._rows.lacks_prior or self._rows.size(self._scope) < 2:
            return References()
        if (evidence := self._evidence()).lacks_old_classes:
            return References()
        chosen = sample(len(evidence), len(evidence.classes), _BASELINE_LOGITS)
        log_probs = None
        is_cross_fitted = self._goal.deciding.rows_needed or (self._goal.corrects_shift and self._fitted_by)
        if is_cross_fitted and not self._calibration.groups:
            log_probs = self._held_out.log_probs[chosen]
        some = evidence.take(chosen)  # a copy, since the caller may change its arrays meanwhile
        return References(partial(_statistics, shared(self._calibration), some, log_probs))

    @cached_property
    def _held_out(self) -> HeldOut:
        evidence = self._evidence()
        final, is_old = self._calibration.log_probs(evidence.outputs), self._rows.are_old(self._scope)
        times = np.broadcast_to(repeats(evidence.sample_weight), len(evidence))
        rows = HeldOut(final, evidence.labels, _as_in_use(evidence).weights, times, is_old, evidence.classes)
        rows = replace(rows, answer=self._calibration.answer)
        if groups := self._rows.groups:
            noun = "group" if groups.columns else "label"
            rows = replace(rows, member=evidence.outputs.groups, group_names=groups.names, group_noun=noun)
        if unknown := self._rows.unknown(features=self._features):
            outputs, weights = unknown
            others = UnknownRows(self._calibration.log_probs(outputs), weights, outputs.groups)
            rows = replace(rows, unknown=others)
        if self._rows.are_a_sample(self._scope):  # one guarantee then holds for the rows in use
            classes = replace(rows.classes, is_new=np.ones_like(rows.classes.is_new))
            rows = replace(rows, is_old=np.zeros_like(rows.is_old), classes=classes)
        if self._fitted_by is None:
            return rows
        return replace(rows, log_probs=self._cross_fitted(self._fitted_by, evidence), final=final)

    def _evidence(self) -> Evidence:
        return self._rows.read(self._scope, features=self._features)

    def _cross_fitted(self, method: Method, evidence: Evidence) -> Floats:
        """Each row's from a fit without it: a flexible method looks better on its own rows than it is."""
        log_probs = np.empty_like(evidence.logits)
        if self._rows.layout.labels:
            folds = members_of(self._rows.example_folds(self._scope, _FOLDS, self._goal.seed), _FOLDS)
        else:
            folds = [fold for _, fold in cross_validation(evidence, _FOLDS, self._goal.seed)]
        for fold in filter(len, folds):
            others = fit_chain(method, self._rows.without(self._scope, fold))
            log_probs[fold] = others.log_probs(evidence.outputs.take(fold))
        return log_probs


def _statistics(calibration: Calibration, rows: Evidence, held_out: Floats | None) -> Statistics:
    logits = calibration.logits(rows.outputs) if held_out is None else held_out
    rows, scores = _as_in_use(rows), calibration.familiarity(rows.outputs)
    reference = ScoreReference.of(rows, scores, logits, of_answers=calibration.layout.is_confidence)
    return Baseline.of(rows, logits), reference


def _as_in_use(evidence: Evidence) -> Evidence:
    """Weighted to the class shares that are expected in use."""
    return evidence if evidence.classes.prior_is_observed else evidence.balanced()
