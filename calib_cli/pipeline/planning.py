"""From a request and a dataset to a job: its states, its held-out rows and its methods, or a refusal."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..calibrators.registry import CALIBRATORS
from ..classes.names import ClassFinder, are_counting, value_of
from ..decisions.costs import Costs
from ..errors import InputError, UnsupportedError, concerning
from ..fitting.calibration import Calibration
from ..fitting.checks import check, scope_to_read
from ..fitting.method import Method, join_names, parse_methods, replaying, split_names
from ..fitting.rows import Inventory, Prior
from ..notices import note, some, warn
from ..options import ESTIMATE, DecisionOptions, FitOptions
from ..readers.finding import Input
from ..results.result import paper_of
from ..store.dataset import Dataset, State
from ..store.remote import is_url, local_copy, shown
from ..store.schema import RAW, Split
from .job import FullName, Job, Request, held_out, narrowed

_REPLAYED = ["ts+rc", "vs+rc", "ms+rc"]
# Names that stand for several methods. Of these, one that a file cannot support is skipped.
GROUPS = {
    "all": [*CALIBRATORS, *_REPLAYED, "th+ts+mem"],
    "aggarwal": ["raw", "iso", "pl", "th", "nem", "bal", "mb", "fj"],
    "li": ["raw", "ts", "vs", "ms", *_REPLAYED],
}
_BASELINES = ("icarl", "lucir", "bic")  # Aggarwal et al. show these as they are, beside the calibrated ft


def check_names(names: Sequence[str], options: FitOptions) -> Sequence[str]:
    """Refuse an unknown method or setting before any file is read."""
    words = split_names(names)
    parse_methods([name for word in words for name in GROUPS.get(word, [word])], options)
    return names


def choose_methods(job: Job) -> dict[FullName, Method | Calibration]:
    """Those to fit, then the saved one. The file as it is, if that leaves nothing."""
    request, file = job.request, job.file
    words = split_names(_papers_methods(job) if request.papers_methods else request.methods)
    methods: dict[FullName, Method | Calibration] = {}
    if words and (file.method == RAW or request.recalibrate):
        methods |= _supported(job, words)
    elif words or request.saved is None:
        if words:
            note(f"{file.name}: shown as it is ({file.method}), since methods are fitted only on raw files.")
        methods[full_name(job, Method())] = Method()
    if request.saved:
        methods[full_name(job, request.saved)] = request.saved
    return methods


def _supported(job: Job, words: Sequence[str]) -> dict[FullName, Method]:
    """A method that is asked for by its own name must be supported, and by every state."""
    fitting = job.request.fitting
    own = [word for word in words if word not in GROUPS]
    required = {method.name for method in parse_methods(own, replace(fitting, set=None, settings=()))}
    methods: dict[FullName, Method] = {}
    skipped = []
    for method in parse_methods([name for word in words for name in _expand(word, job.inventory)], fitting):
        try:
            methods.setdefault(*as_it_will_run(job, method))
        except UnsupportedError:
            if method.name in required:
                raise
            skipped.append(method.name)
    if skipped:
        note(f"{job.file.name}: skipped {', '.join(skipped)}. Ask for one by name to see what it needs.")
    return methods


def as_it_will_run(job: Job, method: Method) -> tuple[FullName, Method]:
    """Raises `UnsupportedError` unless every state supports `method`."""
    replays = False
    for state in job.file.states if method.steps else ():
        with concerning(job.where(state)):
            rows = job.rows_to_fit(state)
            method, _ = check(method, rows)
        replays |= any(scope_to_read(step, rows) == "rc" for step in method.steps)
    return full_name(job, method, replays=replays), method


def _expand(word: str, inventory: Inventory) -> list[str]:
    if word not in GROUPS:
        return [word]
    if not inventory.has_older_validation:  # the validation scopes coincide
        return [name.removesuffix("+mem") for name in GROUPS[word] if name not in _REPLAYED]
    if not inventory.has_memory:  # a method reads every validation row, unless it is told not to
        if word == "li":
            return [f"{name}+current" if f"{name}+rc" in _REPLAYED else name for name in GROUPS[word]]
        return [name.removesuffix("+mem") for name in GROUPS[word] if name not in _REPLAYED]
    if inventory.keeps_no_validation:
        return [name.replace("+mem", "+rc") for name in GROUPS[word]]
    return GROUPS[word]


def _papers_methods(job: Job) -> list[str]:
    """None for a run that corrects itself as it trains, which is one entry of the paper's table."""
    if job.run.get("calibrate") or job.run.get("entropy") or job.run.get("learner") in _BASELINES:
        return []
    return [paper_of(job.run, job.protocol)]


def check_compatible(calibration: Calibration, file: Dataset, state: State) -> None:
    features = file.feature_width(state) if file.has_features and calibration.n_features else None
    ours, theirs = state.layout.labels, calibration.layout.labels
    if bool(ours) != bool(theirs):
        raise InputError(
            "of it and the calibrator, only one is of multi-label data. Fit one on these scores."
        )
    if not _has_the_labels(calibration, state):
        odd = [name for name in (*ours, *theirs) if name not in ours or name not in theirs]
        raise InputError(
            f"of it and the calibrator, only one has the label {some(odd)}. Name the labels alike, with "
            "--classes if need be, or fit one on this model's own outputs."
        )
    calibration.check_sizes(state.n_classes, features)
    if file.method != calibration.fitted_on:
        raise InputError(
            f"its logits are {file.method}, but the calibrator was fitted on {calibration.fitted_on} ones. "
            f"Give it the {calibration.fitted_on} file."
        )
    if state.layout.is_confidence != calibration.layout.is_confidence:
        raise InputError("of it and the calibrator, one has a class's scores and one confidences in answers.")
    calibration.check_kind(file.kind, one_column=state.layout.one_column)
    calibration.check_order(one_column=state.layout.one_column, are_named=not are_counting(state.names))
    if _names_conflict(state.names, calibration.class_names):
        own, other = next(
            pair for pair in zip(state.names, calibration.class_names, strict=True) if len(set(pair)) > 1
        )
        raise InputError(
            f"it has the class '{own}' where the calibrator has '{other}'. "
            "Name the classes alike, with --classes if need be, or fit one on this model's own outputs."
        )


def _has_the_labels(calibration: Calibration, state: State) -> bool:
    find, n_labels = ClassFinder(calibration.layout.labels), len(calibration.layout.labels)
    return {find(value_of(name)) for name in state.layout.labels} == {*range(n_labels)}


def _check_groups(request: Request, file: Dataset) -> None:
    saved, per = request.saved, request.fitting.per
    if file.groups and request.scoring.confidence == "paper":
        raise InputError("--confidence paper is of the papers' methods, which have no groups or labels.")
    if per and saved and len(per) != len(saved.groups.columns if saved.groups else ()):
        is_measured = request.purpose == "measure" and not (saved.groups or request.deciding.rows_needed)
        if not is_measured:  # for `worst_group_ece`, or beside a method that has groups
            raise InputError("the calibrator was not fitted with such a --per. Give it to `calib fit`.")
    if per and request.purpose == "export" and not (saved or request.methods or request.deciding.rows_needed):
        raise InputError("--per changes a method or a rule, and there is none. Add one, as in -m auto.")


def _names_conflict(ours: list[str], theirs: list[str]) -> bool:
    """Ascending numbers are what columns are called when nobody named them, and so match any words."""
    numeric = [all(map(str.isdecimal, names)) for names in (ours, theirs)]
    unnamed = [
        is_numeric and names == sorted(names, key=int)
        for is_numeric, names in zip(numeric, (ours, theirs), strict=True)
    ]
    find = ClassFinder(theirs)
    are_alike = ours == theirs or [find(value_of(name)) for name in ours] == list(range(len(ours)))
    return not are_alike and not (all(unnamed) if all(numeric) else any(unnamed))


def plan(given: Input, request: Request, file: Dataset | None = None) -> Job:
    """Raises `InputError` for whatever is known to fail. Pass `file` if `given` is open already."""
    file = file or request.open_logits(given)
    _check_groups(request, file)
    states, run = _states(file, request), file.footer.run
    # It costs a row group, and `fit` and `export`, which read little, need it only for a holdout.
    is_needed = request.state == "all" or request.fitting.holdout or (request.saved and request.saved.holdout)
    source = file.fingerprint() if is_needed else ""
    if any(layout.is_confidence for layout in file.footer.layouts.values()):
        request = replace(request, deciding=_for_answers(request.deciding, file.name))
    if saved := request.saved:
        fitting = _holding_out_again(saved, request.fitting, file.name, source)
        deciding = request.deciding
        if not (request.methods or fitting.estimates_prior):  # after an estimate, the saved rules lapse
            deciding = saved.rules.lacking(deciding, saved.class_names)
        request = replace(request, fitting=fitting, deciding=deciding)
        if request.fitting.prior not in (None, ESTIMATE):
            kept = "a saved calibrator keeps the prior that it was fitted for. Give --prior to `calib fit`."
            if not (request.methods or request.deciding.rows_needed):
                raise InputError(kept)
            warn(kept)
        suited = _states_for(saved, file, states)
        if len(states) > len(suited) == 1:
            run = _of_one_state(run)
        states = suited
    file, prior = held_out(file, request.fitting), _read_prior(request.fitting.prior, file)
    if request.reading.unknown_labels:
        _check_for_unknown_rows(file)
    job = Job(given, request, source, states, run, Inventory.of(file), prior, {}, narrowed(file, states, run))
    return replace(job, methods=choose_methods(job), costs=_read_costs(job))


def _check_for_unknown_rows(file: Dataset) -> None:
    if file.footer.history and file.is_class_incremental and not file.has_unknown(Split.TEST):
        raise InputError(
            f"{file.name}: --unknown-labels finds no test row in it. A calibrated copy lacks those of "
            "classes that have yet to arrive, unless `calib apply` had that flag too. Apply again with it, "
            "or leave it out here."
        )
    if not any(map(file.has_unknown, Split)):
        note(f"{file.name}: --unknown-labels finds no row of a class that the model lacks.")


def _for_answers(deciding: DecisionOptions, name: str) -> DecisionOptions:
    """An answer is accepted if it is likely enough to be right, never because it is surely wrong."""
    if deciding.coverage is not None:
        raise InputError(f"{name}: --coverage needs the scores of all classes, and it has only confidences.")
    return deciding if deciding.max_error is None else replace(deciding, accept_class="right")


def as_saved(job: Job, calibrations: Mapping[FullName, Calibration]) -> Job:
    """A job of one state that fits nothing more, and applies what `job` has fitted."""
    fitting = replace(job.request.fitting, prior=None)
    request = replace(job.request, fitting=fitting, deciding=DecisionOptions(), purpose="measure")
    return replace(job, request=request, run=_of_one_state(job.run), methods=calibrations, costs=None)


def _of_one_state(run: Mapping[str, Any]) -> Mapping[str, Any]:
    """Its figure is no longer a mean over states."""
    return {**run, "protocol": "single"} if run.get("protocol") == "incremental" else run


def _states(file: Dataset, request: Request) -> tuple[int, ...]:
    numbers = tuple(
        sorted((file.only([request.state]) if isinstance(request.state, int) else file).footer.widths)
    )
    return numbers if request.state == "all" else numbers[-1:]


def _states_for(saved: Calibration, file: Dataset, numbers: tuple[int, ...]) -> tuple[int, ...]:
    """Those that have the calibrator's classes."""
    states = [state for state in file.states if state.number in numbers]
    suited = [
        state for state in states if state.n_classes == saved.n_classes and _has_the_labels(saved, state)
    ]
    with concerning(file.name):
        check_compatible(saved, file, (suited or states)[-1])
    kept = tuple(state.number for state in suited)
    if kept != numbers:
        note(f"{file.name}: using only state {some(kept)}, which has the calibrator's classes.")
    return kept


def _holding_out_again(saved: Calibration, fitting: FitOptions, name: str, source: str) -> FitOptions:
    """If a saved calibrator was fitted on test rows of this very file, those are no test rows."""
    if (held := saved.holdout) is None or held.source != source:
        return fitting
    if fitting.holdout is not None and (fitting.holdout, fitting.seed) != (held.fraction, held.seed):
        raise InputError(
            f"{name}: the calibrator was fitted on it with --holdout {held.fraction} --seed {held.seed}, "
            "and would be scored on those rows. Give the same, or no --holdout."
        )
    note(f"{name}: holding out again the test rows that the calibrator was fitted on.")
    return replace(fitting, holdout=held.fraction, seed=held.seed)


def _read_prior(prior: str | None, file: Dataset) -> Prior:
    if prior is None or prior == ESTIMATE:  # an estimate corrects a fit that aimed at the default
        return None
    if prior in ("uniform", "val"):
        return prior
    if not (is_url(prior) or Path(prior).exists()):
        raise InputError(
            f"--prior takes uniform, val, estimate or a file of class shares, and there is no file '{prior}'."
        )
    from ..columns.class_files import read_per_class  # which brings every reader with it

    return read_per_class(local_copy(prior), file.class_names, "the prior", file.model_order)


def _read_costs(job: Job) -> Costs | None:
    if (path := job.request.deciding.costs) is None:
        return None
    from ..columns.class_files import read_costs

    return read_costs(path, job.class_names)


def full_name(job: Job, method: Method | Calibration, *, replays: bool = False) -> FullName:
    """Whatever changes a fit is in its name. `replays` says whether any state's reads the replay buffer."""
    file, fitting = job.file, job.request.fitting
    name, mark = (method.method, "saved") if isinstance(method, Calibration) else (method.name, None)
    if job.request.validates and job.request.replays(method):
        name, replays = replaying(name), True
    settings: list[str] = []
    options: dict[str, str | None] = {}
    if isinstance(method, Calibration):
        options = {"fit_weights": method.weighted_by}
    elif method.steps:
        settings = [
            f"{step.name}.{key}={_tidy(value)}"
            for step in method.steps
            for key, value in step.changed_settings.items()
        ]
        options = {"prior": _prior(job), "fit_weights": job.request.reading.weight_column}
    if isinstance(method, Calibration):
        options["per"] = "+".join(method.groups.columns if method.groups else ()) or None
    elif method.steps or job.request.deciding.rows_needed:
        options["per"] = "+".join(fitting.per or ()) or None
    if fitting.estimates_prior:
        options["prior"] = ESTIMATE
    buffer = {"rc_fraction": fitting.rc_fraction, "rc_size": fitting.rc_size} if replays else {}
    seed = fitting.seed if fitting.seed and (replays or fitting.holdout) else None
    given = {**buffer, **options, "holdout": fitting.holdout, "seed": seed}
    settings += [f"{key}={_tidy(value)}" for key, value in given.items() if value is not None]
    return FullName(
        join_names(file.method, name), listed(file.footer.recorded_settings, *file.changes, *settings, mark)
    )


def listed(*settings: str | None) -> str:
    return ",".join(filter(None, settings))


def _prior(job: Job) -> str | None:
    """A file's name does not say what is in it, so a checksum of its shares follows."""
    if job.prior is None or isinstance(job.prior, str):
        return job.prior
    return f"{Path(shown(job.request.fitting.prior or '')).stem}-{zlib.crc32(job.prior.tobytes()):08x}"


def _tidy(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
