"""The results of a job's methods, from one pass over its test rows. Writes nothing."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..arrays import UNLABELLED, Floats, Ints
from ..calibrators.base import Scope
from ..decisions.label_shift import Drift
from ..errors import InputError, concerning
from ..fitting.calibration import Calibration
from ..fitting.drift import chance_of_being_right
from ..fitting.rows import ReplayBuffer, in_papers_buffer, is_old, select
from ..notices import counted, note, some, warn
from ..numerics.blocks import map_batches
from ..results.result import Result, StateResult
from ..results.scoring import Scorer, Tallies, Wanted, fold
from ..store.dataset import Batch, Dataset, State
from ..store.schema import RAW, Split
from ..store.slices import Slices
from .job import FullName, Job, Request
from .planning import listed
from .streaming import (
    FLATTERED,
    OWN_ROWS,
    CalibratedState,
    drift_of,
    stream,
)

Part = tuple[FullName, int]  # a method, and the number of a group of rows


@dataclass(frozen=True)
class Measurement:
    """What is settled before a job's first state is scored. Like the job, it can be pickled."""

    job: Job
    slices: Slices
    wanted: Wanted
    scored: tuple[int, ...]  # the states that are not left out
    recorded: Mapping[int, Sequence[Mapping[str, Any]]]  # the fits that a calibrated copy has been through

    @classmethod
    def of(cls, job: Job) -> "Measurement":
        file, request, scored = job.file, job.request, _states_to_score(job)
        with concerning(file.name):
            positive, slices = job.positive, _slices(file, request.scoring.by)
        unlabelled = slices.by is not None or len(job.unscored) == len(job.states)
        wanted = wanted_by(request, positive, unlabelled=unlabelled)
        wanted = replace(wanted, incremental=bool(file.index.state.any() or file.index.origin.any()))
        wanted = replace(wanted, unknown=file.has_unknown(Split.TEST))
        return cls(job, slices, wanted, scored, file.footer.recorded_fits())

    def of_state(self, calibrated: CalibratedState) -> dict[Part, StateResult]:
        """It depends on no other state, so it can run anywhere."""
        file, state = self.job.file, calibrated.state
        if state.number not in self.scored:
            return {}
        parts = product(self.job.methods, range(len(self.slices)))
        scorers = {part: Scorer(self.job.protocol, self.wanted) for part in parts}
        later = file.with_later_domains(state) if any(s.looks_ahead for s in scorers.values()) else None
        drifts = self._drifts(calibrated)
        for rows in filter(None, (state, later)):
            scored = replace(calibrated, state=rows)
            tally = partial(self._tally, scorers, drifts, scored)
            for tallied in map_batches(tally, scored.batches(Split.TEST)):
                for part, tallies in tallied.items():
                    scorers[part].add(tallies, ahead=rows is later)
        is_last = state.number == self.scored[-1] or self.slices.by is not None  # a group may end early
        names = self.job.shown_names
        named = replace(state, names=[names[column] for column in state.columns])
        for name, calibration in calibrated.calibrations.items():
            old_rows, beyond = self._memory_used(state, name, calibration)
            for group in range(len(self.slices)):
                scorers[name, group].finish(named, old_rows, beyond_budget=beyond, is_last=is_last)
        was_flattered = any(fit.get("fitted_on_test_rows") for fit in self.recorded.get(state.number, ()))
        return {
            part: replace(
                scorer.states[0],
                is_flattered=was_flattered or OWN_ROWS in calibrated.calibrations[part[0]].warnings,
                estimated_shares=drifts[part].shares if part in drifts else None,
            )
            for part, scorer in scorers.items()
            if scorer.states
        }

    def results(self, states: Sequence[Mapping[Part, StateResult]]) -> list[Result]:
        """From what `of_state` gave for each of the job's states, in order."""
        job, file, positive = self.job, self.job.file, self.wanted.positive
        confidence, results = job.request.scoring.confidence, []
        for (name, method), (number, group) in product(job.methods.items(), enumerate(self.slices.names)):
            if not (own := [state[name, number] for state in states if (name, number) in state]):
                continue
            protocol = replace(job.protocol, scores_first=own[0].state == job.states[0])
            folded, draws = fold(own, protocol)
            result = Result(
                file=file.name,
                source=job.fingerprint,
                run=job.run,
                complete=file.footer.complete,
                method=name.method,
                settings=with_weights(name.settings, job.request),
                # A calibrated copy holds normalised values, from which the paper's cannot be had.
                confidence=confidence if method.steps or file.method == RAW else "normalised",
                protocol=protocol,
                states=folded,
                draws=draws,
                positive=None if positive is None else job.shown_names[positive],
                by=self.slices.by,
                group=group,
                flaws=tuple(self._flaws(own)),
                has_budget=job.inventory.has_memory,
            )
            results.append(result)
        announce_gaps(
            results[: len(results) // len(job.methods)],
            self.slices,
            is_multi_label=file.footer.is_multi_label,
        )
        return results

    def _flaws(self, states: Sequence[StateResult]) -> Iterator[str]:
        newest = int(self.job.file.index.state.max())
        if any(state.is_flattered for state in states):
            yield FLATTERED
        if self.job.request.state == "all" and self.scored[-1] != newest:
            yield f"its last state, {newest}, was not measured"
        if not self.job.file.footer.complete:
            yield "its run had not finished"

    def _memory_used(self, state: State, name: FullName, calibration: Calibration) -> tuple[int, bool]:
        """The most old rows that this fit or an earlier one read, and whether the memory lacks some."""
        fits = self.recorded.get(state.number, ())
        old_rows = max([calibration.old_rows, *(fit.get("old_rows", 0) for fit in fits)])
        scopes = [step.scope for step in calibration.steps]
        scopes += [step.get("scope") for fit in fits for step in fit.get("steps", ())]
        scopes += ["rc"] if name.method.endswith("+rc") else []  # for a rule or an estimate
        if (in_loop := str(self.job.run.get("calibrate")).rpartition("+")[2]) in ("rc", "mem"):
            scope: Scope = "rc" if in_loop == "rc" else "mem"
            read = select(state.index, scope, ReplayBuffer())
            if self.job.run.get("calibrator_fit") == "paper":
                val = state.index.split == Split.VAL
                read[val] = in_papers_buffer(state.index.sample_id[val], state.index.origin[val])
            old_rows = max(old_rows, int(np.count_nonzero(read & is_old(state.index))))
            scopes.append(scope)
        if not old_rows or "rc" not in scopes or not self.job.inventory.has_memory:
            return old_rows, False
        kept = state.index.kept[is_old(state.index) & (state.index.split == Split.VAL)]
        return old_rows, not (kept.size and kept.all())

    def _drifts(self, calibrated: CalibratedState) -> dict[Part, Drift]:
        """Each group's own estimate of its class shares."""
        rows, drifts = calibrated.state.rows_of(Split.TEST), {}
        for name, calibration in calibrated.calibrations.items():
            for group, members in self.slices.split(rows).items() if calibration.drift else ():
                drifts[name, group] = (
                    drift_of(self.job, calibrated.state, calibration, rows[members], len(self.slices))
                    if self.slices.by
                    else calibration.drift
                )
        return {part: drift for part, drift in drifts.items() if drift}

    def _tally(
        self,
        scorers: Mapping[Part, Scorer],
        drifts: Mapping[Part, Drift],
        calibrated: CalibratedState,
        batch: Batch,
    ) -> dict[Part, Tallies]:
        tallied, groups = {}, self.slices.split(batch.rows)
        state, paper = calibrated.state, self.job.request.scoring.confidence == "paper"
        for name, calibration in calibrated.calibrations.items():
            outputs = calibration.outputs_of(batch)
            scores = calibration.logits(outputs, paper=paper) if calibration.steps else batch.logits
            log_probs = calibration.log_probs(outputs) if calibration.rules or calibration.drift else None
            for group, rows in groups.items():
                weights = self.job.file.weights_of(batch.rows[rows])
                columns = None
                if log_probs is not None:
                    labels = state.index_of(batch.rows[rows]).truth
                    places = None if outputs.groups is None else outputs.groups[rows]
                    columns = _decided(
                        calibration, drifts.get((name, group)), log_probs[rows], labels, places
                    )
                tallied[name, group] = scorers[name, group].tally(
                    state, batch.rows[rows], scores[rows], weights, columns, self.job.file.groups
                )
        return tallied


def measure(job: Job, after_state: Callable[[], None] = lambda: None) -> list[Result]:
    """A result for each method, and with `--by` for each group."""
    measurement, states = Measurement.of(job), []
    for calibrated in stream(job):
        states.append(measurement.of_state(calibrated))
        after_state()
    return measurement.results(states)


def _decided(
    calibration: Calibration, drift: Drift | None, log_probs: Floats, labels: Ints, groups: Ints | None
) -> dict[str, Any]:
    """The columns that the metrics read: how the rules fared, and what `drift` lets one expect."""
    columns = calibration.rules.outcomes(log_probs, labels, groups)
    if drift:
        columns["chance"] = chance_of_being_right(calibration, drift, log_probs)
        columns["prior_shift"] = np.full(len(labels), drift.shift)
        columns["prior_moved"] = np.full(len(labels), drift.moved)
    if drift and drift.scores_moved is not None:
        columns["scores_moved"] = np.full(len(labels), drift.scores_moved)
        columns["unknown_share"] = np.full(len(labels), drift.unknown_share)
    return columns


def wanted_by(request: Request, positive: int | None, *, unlabelled: bool = False) -> Wanted:
    scoring = request.scoring
    return Wanted(
        profiles=request.profiles,
        intervals=request.intervals or bool(scoring.by),
        seed=request.fitting.seed,
        metrics=scoring.metrics,
        brief=scoring.brief,
        matrix=scoring.matrix,
        positive=positive,
        unlabelled=unlabelled,
    )


def _slices(file: Dataset, by: Sequence[str] | None) -> Slices:
    if not by:
        return Slices()
    states = [*file.states, *filter(None, map(file.with_later_domains, file.states))]
    rows = np.sort(np.concatenate([state.rows_of(Split.TEST) for state in states]))
    return Slices.of(by, lambda name: file.column(name, rows), rows)


def _states_to_score(job: Job) -> tuple[int, ...]:
    """Those with labels; or, if none has any and a calibrator lets the scores speak for themselves, all."""
    name, request = job.file.name, job.request
    if len(job.unscored) == len(job.states):
        rows = np.concatenate([state.rows_of(Split.TEST) for state in job.file.states])
        is_scorable = (job.file.index.truth[rows] == UNLABELLED) & (
            job.file.weights is None or job.file.weights[rows] > 0
        )
        if not is_scorable.any() or (request.saved is None and not request.fitting.estimates_prior):
            raise nothing_to_score(name, job.file.weights)
        return job.states
    if job.unscored:
        row = "labelled test row" if job.file.weights is None else "labelled test row of positive weight"
        warn(f"{name}: left out state {some(job.unscored)}, which has no {row}. See --per-state.")
    return tuple(sorted({*job.states} - {*job.unscored}))


def with_weights(settings: str, request: Request) -> str:
    """Results are averaged only with those of the same settings, so never weighted with unweighted."""
    column = request.reading.weight_column
    return listed(settings, column and f"weight_column={column}")


def nothing_to_score(name: str, weights: Floats | None) -> InputError:
    if weights is not None:
        return InputError(
            f"{name}: every test row has the weight 0, or no label. Give some a label and a weight."
        )
    return InputError(
        f"{name}: it has no labelled test rows to score. Add a 'label' column, or join "
        "it to a file of labels with `calib import --logits A --labels B`."
    )


def announce_gaps(results: Sequence[Result], slices: Slices, *, is_multi_label: bool = False) -> None:
    """Of one method's results."""
    file, scored = results[0].file, {result.group for result in results}
    if unlabelled := sum(state.n_unlabelled for r in results for state in r.states if state.n_rows):
        noun = "missing label" if is_multi_label else "unlabelled test row"
        note(f"{file}: left {counted(unlabelled, noun)} out of the metrics.")
    if absent := [group for group in slices.names if group not in scored]:
        warn(f"{file}: left out {slices.by} {some(absent)}, with no labelled test row of positive weight.")
    if any(result.metrics["nll"] == math.inf for result in results):
        warn(f"{file}: the NLL is infinite, because a row's true class has a logit of -inf.")
