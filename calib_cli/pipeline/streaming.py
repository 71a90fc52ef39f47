"""A job's calibrated rows: state by state, first the fits and then the batches.

A fit does not know its caller, so what only a job can know is settled here: its test rows, its file's past.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..arrays import Ints
from ..calibrators.evidence import Outputs
from ..classes.names import ClassFinder, value_of
from ..decisions.label_shift import Drift, sample
from ..decisions.selective import Abstention
from ..errors import InputError, concerning
from ..fitting.calibration import Calibration, Holdout
from ..fitting.drift import drift_in
from ..fitting.fit import Goal, fit
from ..fitting.fitted_rows import FittedRows
from ..fitting.method import Method
from ..fitting.rows import FitRows, ReplayBuffer, select
from ..metrics.tally import is_counted
from ..notices import counted, note, warn
from ..options import ESTIMATE
from ..store.dataset import Batch, State
from ..store.schema import RAW, Split
from .job import FullName, Job

Calibrations = Mapping[FullName, Calibration]
Caveats = Mapping[FullName, Mapping[str, str]]  # each fit's warnings, by topic
_MOST_LOGITS = 1 << 23  # that the shares are estimated from
_LOOKED_AT = 1 << 20  # logits of a state's test rows, to see if they repeat its validation rows
OWN_ROWS = "fitted rows"  # the topic of a warning
FLATTERED = "the calibrator was fitted on these rows, or on many of them, so the figures flatter it"
_DRIFT_METRICS = frozenset({"prior_moved", "prior_shift", "scores_moved", "unknown_share"})


@dataclass(frozen=True)
class CalibratedState:
    """One state of a job, with each of its methods fitted."""

    job: Job
    state: State
    calibrations: Calibrations

    @property
    def caveats(self) -> Caveats:
        return {name: calibration.warnings for name, calibration in self.calibrations.items()}

    def batches(self, split: Split, *, features: bool = False, extras: bool = False) -> Iterator[Batch]:
        """Features are read if a method needs them. The keywords ask for what none does."""
        features = features or any(calibration.n_features for calibration in self.calibrations.values())
        return self.job.file.batches(self.state, self.state.rows_of(split), features=features, extras=extras)


def stream(job: Job) -> Iterator[CalibratedState]:
    """`calibrate` each state in turn, and at the end `announce` the fits' warnings."""
    caveats = []
    for number in job.states:
        yield (calibrated := calibrate(job, number))
        caveats.append(calibrated.caveats)
    announce(job, caveats)


def announce(job: Job, caveats: Sequence[Caveats]) -> None:
    """Give each warning of the job's states once, for all the methods and states that it concerns."""
    concerned: dict[str, list[str]] = defaultdict(list)
    gists = {}
    for name in job.methods:
        by_topic: dict[str, dict[int, str]] = defaultdict(dict)
        for number, own in zip(job.states, caveats, strict=True):
            for topic, message in own[name].items():
                by_topic[topic][number] = message
        for by_state in by_topic.values():
            last, message = max(by_state.items())
            where = f", state {last}" if len(job.states) > 1 else ""
            others = f" (and {counted(len(by_state) - 1, 'other')})" if len(by_state) > 1 else ""
            concerned[warning := f"{where}{others}: {message}"].append(name.method)
            gists[warning] = _gist(message)
    for warning, methods in concerned.items():
        names = ", ".join(methods)
        warn(f"{job.given.name}, {names}{warning}", topic=(names, gists[warning]))


def _gist(message: str) -> str:
    """Its first clause, without the numbers and names that differ between files."""
    clause = re.split(r"[,.;:] ", re.sub(r" \(.*?\)", "", message))[0]
    return re.sub(r"\d[\d,.]*", "N", clause).rstrip(".")


def calibrate(job: Job, number: int) -> CalibratedState:
    """Fit the job's methods on one state. It depends on no other state, so it can run anywhere."""
    state = job.file.states[job.states.index(number)]
    with concerning(job.where(state)):
        rows = job.rows_to_fit(state)  # shared by the methods, and freed before any batch is read
        calibrations = {
            name: fit_for(job, method, rows if isinstance(method, Method) else job.rows_to_fit(state, method))
            for name, method in job.methods.items()
        }
    return CalibratedState(job, state, calibrations)


def fit_for(job: Job, method: Method | Calibration, rows: FitRows) -> Calibration:
    """Of the test rows, the fit learns only what their scores and weights say about the class shares."""
    request, fitting, state = job.request, job.request.fitting, rows.state
    saved = method if isinstance(method, Calibration) else None
    asks_for_drift = not _DRIFT_METRICS.isdisjoint(request.scoring.metrics)
    if request.validates:
        _refuse_corrected_copy(job)
    if saved is None and (fitting.estimates_prior or asks_for_drift):
        rows.require_prior()
    if request.deciding.rows_needed:
        _refuse_rows_fitted_on(job, state, saved)
    is_measured = request.purpose == "measure"
    watches_shares = fitting.estimates_prior or job.lacks_labels or (asks_for_drift and is_measured)
    watches_rows = request.purpose == "write" or (is_measured and (request.is_gated or saved is not None))
    keeps_baseline = request.purpose == "save" or fitting.estimates_prior or asks_for_drift
    is_early = _lacks_the_class_to_accept(job, state)
    goal = Goal(
        deciding=replace(request.deciding, max_error=None, accept_class=None)
        if is_early
        else request.deciding,
        costs=job.costs and job.costs.among(state.columns, job.file.class_names),
        keeps_baseline=keeps_baseline,
        keeps_rows=keeps_baseline or watches_rows,
        estimate_shift=partial(_estimate_shift, job, state) if watches_shares else None,
        corrects_shift=fitting.estimates_prior,
        replays=request.replays(method),
        seed=fitting.seed,
    )
    if request.deciding.min_recall is not None and job.positive is not None:
        if job.positive not in state.columns:
            raise InputError(
                "it lacks the class that --min-recall looks for. Use `calib fit` on a later state."
            )
        goal = replace(goal, positive=int(np.argmax(state.columns == job.positive)))
    calibration = fit(method, rows, goal)
    if calibration.groups and job.file.groups:
        others = calibration.groups.about_others(job.file.groups.take(state.rows_of(request.scored)))
        calibration = calibration.with_warning("other groups", others) if others else calibration
    if saved is None and fitting.holdout is not None:
        calibration = replace(calibration, holdout=Holdout(job.fingerprint, fitting.holdout, fitting.seed))
    if is_early and request.deciding.max_error:  # it accepts no row
        rules = replace(calibration.rules, abstention=Abstention(request.deciding.max_error, np.inf))
        calibration = replace(calibration, rules=rules)
    if watches_rows and (known := calibration.fitted_rows):
        scored = state.rows_of(Split.TEST)[: None if saved else max(1, _LOOKED_AT // state.n_classes)]
        if _holds(known, calibration.weighted_by, job, state, scored):
            return calibration.with_warning(OWN_ROWS, f"{FLATTERED}. Measure it on others.")
    return calibration


def drift_of(job: Job, state: State, calibration: Calibration, rows: Ints, periods: int = 1) -> Drift | None:
    """Of some of a state's rows, which are one of so many `periods`; None if none has any weight."""
    if not (rows := rows if job.file.weights is None else rows[job.file.weights[rows] > 0]).size:
        return None
    rows = rows[sample(len(rows), state.n_classes, _MOST_LOGITS)]
    batches = job.file.batches(state, rows, features=bool(calibration.n_features))
    outputs = (Outputs.of(batch.logits, batch.features) for batch in batches)
    return drift_in(calibration, outputs, job.file.weights_of(rows), periods)


def _lacks_the_class_to_accept(job: Job, state: State) -> bool:
    """Whether it is an earlier state than that in which the class of --accept-class arrives."""
    name = job.request.deciding.accept_class
    return (
        name is not None
        and state.number != job.states[-1]
        and ClassFinder(state.names)(value_of(name)) is None
    )


def _estimate_shift(job: Job, state: State, calibration: Calibration) -> Drift:
    if (drift := drift_of(job, state, calibration, state.rows_of(job.request.scored))) is None:
        raise InputError(
            "--prior estimate reads the test rows, and there are none. Fit without it, and give it to the "
            "command that scores new rows, as in `calib export NEW --calibrator FILE --prior estimate`."
        )
    if state.number == job.states[-1]:
        said, corrects = drift.describe(calibration.class_names), job.request.fitting.estimates_prior
        if drift.moved and not drift.is_correctable:
            said += " So nothing is corrected." * corrects
        elif drift.moved and not calibration.groups:
            said += " Corrected for that." if corrects else " --prior estimate would correct for that."
        note(f"{job.where(state)}, {calibration.method}: {said}")
    return drift


def _earlier_steps(job: Job) -> list[dict[str, Any]]:
    """Those that a calibrated copy has been through, in any state."""
    fits = chain.from_iterable(job.file.footer.recorded_fits().values())
    return [step for fit in fits for step in fit.get("steps", ())]


def _refuse_corrected_copy(job: Job) -> None:
    if any(step.get("name") == ESTIMATE for step in _earlier_steps(job)):
        raise InputError(
            "its scores are corrected for estimated class shares, which its validation rows do not have, so "
            "those can serve neither a rule nor another estimate. Give the raw file and --method."
        )


def _refuse_rows_fitted_on(job: Job, state: State, saved: Calibration | None) -> None:
    """Only a method that is fitted here can be fitted again without some of the rows."""
    earlier = _earlier_steps(job)
    if job.file.method != RAW and (not earlier or any(step.get("rows") for step in earlier)):
        raise InputError(
            f"its validation rows may have been used to fit {job.file.method}, so they cannot vouch for a "
            "rule. Give the raw file and --method."
        )
    if saved is None or not any(step.n_rows for step in saved.steps):
        return
    suspects = [state.rows_of(Split.VAL), state.rows[select(state.index, "current", ReplayBuffer())]]
    if job.request.fitting.holdout:  # its rows may be a share of those that were fitted on
        suspects.append(state.rows[state.index.split != Split.TRAIN])
    known = saved.fitted_rows
    if (
        known is None
        or not suspects[0].size
        or any(_holds(known, saved.weighted_by, job, state, rows) for rows in suspects)
    ):
        raise InputError(
            "--coverage, --max-error, --min-recall and --false-alarms need labelled validation rows that the "
            "calibrator is known not to have been fitted on. Give them to `calib fit`, which saves the "
            "rules with the calibrator."
        )


def _holds(known: FittedRows, weighted_by: str | None, job: Job, state: State, rows: Ints) -> bool:
    """The fit left out its rows of weight 0, and this job may have other weights, or none."""
    weightings = [job.file.weights, None]
    with suppress(InputError):  # the file lacks that column
        weightings += [job.file.with_weights(weighted_by).weights] if weighted_by else []
    labels = state.index_of(rows).label
    masks = (is_counted(labels, None if weights is None else weights[rows]) for weights in weightings)
    for chosen in {mask.tobytes(): rows[mask] for mask in masks}.values():
        batches = job.file.batches(state, chosen)
        labelled = ((Outputs.of(batch.logits).logits, state.index_of(batch.rows).label) for batch in batches)
        if known.overlap(labelled, state.n_classes):
            return True
    return False
