"""`calib.evaluate`, `calib.report` and `calib.plot`."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, TypeVar, Unpack, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from .arrays import UNLABELLED
from .errors import InputError, choice, unknown
from .fitting.calibration import Calibration
from .fitting.groups import as_slices, columns_of
from .fitting.loading import load
from .layout import Form
from .metrics.binning import check_bins
from .metrics.registry import metric_keys
from .metrics.tally import is_counted
from .options import DecisionOptions, FitOptions, ReadOptions, ScoreOptions, as_flag, flags_of, not_for_labels
from .pipeline.job import Request
from .pipeline.predictions import measure_arrays
from .pipeline.runner import gather
from .readers.finding import Input, as_file, find, is_frame
from .reports.matrix import matrix_records
from .reports.options import Layout
from .reports.records import arrays_record
from .reports.renaming import Renaming
from .reports.settings import by_seed
from .reports.tables.choosing import labelled
from .results.gates import Gates
from .results.result import Result
from .results.series import into_series
from .scored import Scored, read_scored
from .store.arrow import as_extras, as_weights
from .store.dataset import Arrays, Dataset
from .store.schema import RAW, Split
from .store.slices import Slices

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Frame(Protocol):
    """A pandas or Polars DataFrame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


F = TypeVar("F", bound=Callable[..., Any])
PathLike = str | os.PathLike[str]
Files = PathLike | Frame | Iterable[PathLike | Frame]
Scores = ArrayLike | Frame
Names = str | Sequence[str]
Label = str | int
Labels = Label | Iterable[Label]
PlotName = Literal[
    "reliability", "smooth-reliability", "risk-coverage", "accuracy-ece", "class-size", "groups", "states",
    "learners", "scores", "logits", "unknown", "matrix-accuracy", "matrix-ece",
]  # fmt: skip


_GROUPS = ReadOptions, FitOptions, ScoreOptions, DecisionOptions
_FOR_ARRAYS = ("bins", "by", "positive", "kind", "unknown_labels", "multi_label")  # of the options
_FIT_FIRST = "would fit on the rows that are drawn. Call calib.fit on other rows, and pass it as calibrator="


class Options(TypedDict, total=False):
    """The flags of `calib report` that say how to read, fit and score. Its `--help` describes each."""

    bins: int | None
    by: Names | ArrayLike | None
    positive: Label | None
    protocol: Literal["incremental", "final", "single"] | None
    confidence: Literal["normalised", "paper"]
    holdout: float | None
    prior: PathLike | Frame | None
    per: Names | None
    seed: int
    set: Names | None
    rc: bool
    rc_fraction: float | None
    rc_size: int | None
    coverage: float | None
    set_score: Literal["lac", "aps", "raps"] | None
    class_cuts: bool
    max_error: float | None
    accept_class: Label | None
    min_recall: float | None
    false_alarms: float | None
    costs: PathLike | None
    kind: Form | None
    counts: PathLike | Frame | None
    classes: PathLike | None
    classes_per_state: str | int | None
    score_columns: Names | None
    label_column: str | None
    weight_column: str | None
    predicted_column: str | None
    confidence_column: str | None
    correct_column: str | None
    correct_values: Label | None
    split_column: str | None
    state_column: str | None
    ignore_columns: str | None
    ignore_labels: Label | None
    unknown_labels: Labels | None
    skip_unscored: bool
    class_axis: int | None
    multi_label: bool
    label_base: Literal[0, 1] | None
    positive_class: Label | None
    delimiter: str | None
    encoding: str | None
    sheet: Label | None


class _Scoring(TypedDict, total=False):
    """The keywords of `evaluate` that have no say in what it returns."""

    kind: Form | None
    sample_weight: ArrayLike | None
    class_names: Iterable[object] | None
    metrics: Names
    positive: Label | None
    intervals: bool
    gate: Names
    unknown_labels: Labels | None
    groups: Scores | None
    multi_label: bool


def _listing_options(function: F) -> F:
    """Shows each of `Options` to `help` and to a notebook's completion, which do not look into `Unpack`."""
    *own, _ = (signature := inspect.signature(function)).parameters.values()
    defaults = {field.name: field.default for group in _GROUPS for field in flags_of(group)}
    for name, annotation in Options.__annotations__.items():
        own.append(own[-1].replace(name=name, default=defaults[name], annotation=annotation))
    function.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
    return function


@overload
def evaluate(
    logits: Scores, labels: Scores, bins: int = 15, *, by: None = None, **options: Unpack[_Scoring]
) -> dict[str, Any]: ...
@overload
def evaluate(
    logits: Scores, labels: Scores, bins: int = 15, *, by: ArrayLike, **options: Unpack[_Scoring]
) -> list[dict[str, Any]]: ...
def evaluate(
    logits: Scores,
    labels: Scores,
    bins: int = 15,
    *,
    kind: Form | None = None,
    sample_weight: ArrayLike | None = None,
    class_names: Iterable[object] | None = None,
    metrics: Names = (),
    positive: Label | None = None,
    intervals: bool = False,
    by: ArrayLike | None = None,
    gate: Names = (),
    unknown_labels: Labels | None = None,
    groups: Scores | None = None,
    multi_label: bool = False,
) -> dict[str, Any] | list[dict[str, Any]]:
    """Accuracy and calibration as a dictionary, under the same keys as in `calib report --format json`.

    Args:
        logits: (n, K), or (n,) for two classes. Probabilities and log-probabilities are recognised.
        labels: (n,) class indices or names, or (n, K) one-hot. Rows labelled -1 are left out, and counted.
        bins: Of the ECE and its relatives.
        kind: "logits", "log-probabilities" or "probabilities", to override what is recognised.
        sample_weight: (n,) how much each row counts, on any scale.
        class_names: K names, for labels that are names.
        metrics: The keys to give, such as ["ece", "smooth_ece"], or "all". By default the cheap ones.
        positive: The class whose risk is measured. Of two, the second by default.
        intervals: Add 95% bootstrap bounds, such as `ece_low` and `ece_high`, and `ece_floor`.
        by: (n,) each row's group. The result is then a list with a dictionary for each, with intervals.
        gate: Limits such as "positive_ece<=0.03". A miss raises `GateError`.
        unknown_labels: The labels of classes that the model lacks, or "any". Their rows count as mistakes.
        groups: (n,) each row's group, for `worst_group_ece`.
        multi_label: As in `calib.fit`. For such data, `by="label"` gives each label's figures.
    """
    given = read_scored(
        logits,
        labels,
        kind=kind,
        class_names=class_names,
        unknown_labels=unknown_labels,
        multi_label=multi_label,
    )
    keys, gates = metric_keys(metrics), Gates(gate=_typed("gate", gate, list[str] | None))
    scoring = ScoreOptions(
        bins=check_bins(bins),
        positive=_typed("positive", positive, str),
        metrics=keys + gates.keys,
        brief=bool(keys),
    )
    request = Request(scoring=scoring, intervals=intervals or by is not None or gates.need_intervals)
    measure = partial(_measure, given, sample_weight, by, groups)
    gates.check(results := measure(request), lambda: measure(replace(request, intervals=True)))
    found = [arrays_record(result, keys) for result in results]
    return found[0] if by is None else found


@_listing_options
def report(
    files: Files,
    methods: str | Iterable[str] = (),
    *,
    per_state: bool = False,
    intervals: bool = False,
    calibrator: Calibration | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    metrics: Names = (),
    matrix: bool = False,
    gate: Names | None = None,
    max_ece: float | None = None,
    min_accuracy: float | None = None,
    scheduler: str | None = None,
    **options: Unpack[Options],
) -> "pd.DataFrame":
    """A row for each file and method, which holds what `calib report --format json` prints.

    Printed, it shows the columns that the terminal does. `.columns` lists them all.

    Args:
        files: Files or addresses of any format that calib reads, folders to search, or data frames.
        methods: Names such as "th" or "ts+rc", or "all", to fit in memory. By default each file as it is.
        per_state: One row for each state too.
        intervals: Add 95% bootstrap bounds, such as `ece_low` and `ece_high`, and `ece_floor`.
        calibrator: A fitted or saved calibrator to apply.
        settings: Such as {"vs.ridge": 0}.
        metrics: The keys to give, such as ["last_accuracy", "smooth_ece"], or "all".
        matrix: In place of the usual rows, each run's accuracy and ECE for each state and origin.
        gate: Limits such as "positive_ece<=0.03". A miss raises `GateError`.
        max_ece: A limit on every result's ECE.
        min_accuracy: A limit on every result's accuracy.
        scheduler: The address of a Dask cluster to spread the files and states over.
        options: The command's other flags, such as `bins=10`, `coverage=0.9` or `by="date:month"`.
    """
    import pandas as pd

    from .reports.frame import as_frame

    inputs = _find(files)
    (gates,) = _sort_into([Gates], {"gate": gate, "max_ece": max_ece, "min_accuracy": min_accuracy})
    request, keys = _request(methods, calibrator, settings, options), metric_keys(metrics)
    scoring = replace(request.scoring, metrics=keys + gates.keys, brief=bool(keys), matrix=matrix)
    request = replace(
        request, scoring=scoring, intervals=intervals or gates.need_intervals, is_gated=bool(gates)
    )
    results = gather(inputs, request, scheduler=scheduler)
    gates.check(results, lambda: gather(inputs, replace(request, intervals=True), scheduler=scheduler))
    if matrix:
        return pd.DataFrame(matrix_records(by_seed(into_series(results), ["seed"]), keys))
    return as_frame(results, keys, per_state=per_state)


@_listing_options
def plot(
    data: Files | Scores | Mapping[str, Scores],
    labels: Scores | None = None,
    *,
    what: PlotName = "reliability",
    calibrator: Calibration | PathLike | None = None,
    methods: str | Iterable[str] = (),
    ax: "Axes | Sequence[Axes] | np.ndarray[Any, Any] | None" = None,
    rename: Mapping[str, str] | None = None,
    title: str | None = None,
    size: float | tuple[float, float] | None = None,
    features: ArrayLike | None = None,
    groups: Scores | None = None,
    sample_weight: ArrayLike | None = None,
    class_names: Iterable[object] | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> "Figure":
    """Draw a plot of `calib report --plots`, and return its figure, to show in a notebook or to `savefig`.

        calib.plot(logits, labels, calibrator=fitted)  # reliability diagrams, raw beside calibrated
        calib.plot({"ours": probabilities, "theirs": logits}, labels, what="risk-coverage")
        calib.plot("logits.parquet", methods="raw,th", what="states")

    Args:
        data: With `labels`, scores as for `evaluate`, or several by name. Without, files as for `report`.
        labels: (n,) class indices or names.
        what: The plot's name.
        calibrator: A fitted or saved calibrator, whose result is drawn beside the raw scores.
        methods: For files, names such as "raw,th" to fit in memory.
        ax: Where to draw: an Axes for each panel, or one to divide among them. By default a new figure, which
            pyplot does not know of.
        rename: Other names for methods, learners and axes, such as {"ideas:KD": "Ours"}.
        title: In place of the run's name; "" for none.
        size: Of a new figure, in inches: its width, or (width, height).
        features: (n, D) of the scores' rows, if the calibrator needs them.
        groups: (n,) likewise.
        sample_weight: (n,) how much each row of the scores counts.
        class_names: K names, for labels that are names.
        settings: For `methods`, such as {"vs.ridge": 0}.
        options: As for `report`. Scores take `bins`, `by`, `positive`, `kind`, `unknown_labels` and
            `multi_label`, as in `evaluate`.
    """
    from .reports.plots.catalogue import one_plot
    from .reports.plots.figure import onto_axes, plot_style, to_figure

    choice("plot", what, get_args(PlotName))
    if ax is not None and size is not None:
        raise InputError("size is for a new figure. Leave out either it or ax.")
    layout = Layout(matrix=what.startswith("matrix"))
    metrics = ("accuracy", "ece", "smooth_ece") if what == "smooth-reliability" else ()
    of_rows = {
        "features": features,
        "groups": groups,
        "sample_weight": sample_weight,
        "class_names": class_names,
    }
    if labels is None:
        _refuse(of_rows, "is for scores and labels. A file has its own columns")
        request = _request(methods or ([] if calibrator is None else RAW), calibrator, settings, options)
        scoring = replace(request.scoring, metrics=metrics, brief=True, matrix=layout.matrix)
        results = gather(_find(data), replace(request, scoring=scoring, profiles=True))
    else:
        _refuse({"methods": methods or None, "settings": settings}, _FIT_FIRST)
        _refuse({k: v for k, v in options.items() if k not in _FOR_ARRAYS}, "is not for scores and labels")
        results = _of_arrays(data, labels, _loaded(calibrator), metrics, **of_rows, **options)
    series = labelled(into_series(results))
    found, names = one_plot(what, series, layout), Renaming(rename, series)
    chart, default_title = names.chart(found.chart), names(found.title)
    names.check()
    if ax is not None:
        return onto_axes(chart, ax, title or "")
    with plot_style():
        return to_figure(chart, default_title if title is None else title, np.ravel(size or ()).tolist())


def _refuse(given: Mapping[str, object], reason: str) -> None:
    if names := [name for name, value in given.items() if value is not None]:
        raise InputError(f"{names[0]} {reason}.")


def _of_arrays(
    data: Any,
    labels: Any,
    calibrator: Calibration | None,
    metrics: tuple[str, ...],
    *,
    features: Any,
    groups: Any,
    sample_weight: Any,
    by: Any = None,
    bins: Any = None,
    positive: Any = None,
    **reading: Any,
) -> list[Result]:
    """Of each of the named scores, or of a calibrator's input and output."""
    named = data if isinstance(data, Mapping) else {RAW: data}
    if not named or any(isinstance(part, str | os.PathLike) for part in (*named.values(), labels)):
        raise InputError("labels go with scores. For a file, write calib.plot(file, methods='raw,ts').")
    if calibrator is None:
        _refuse({"features": features, "groups": groups}, "is for a calibrator. Give one, or leave it out")
    elif isinstance(data, Mapping):
        raise InputError("a calibrator goes with one model's scores. Give those alone, not by name.")
    else:
        kind, unchanged = reading.get("kind"), replace(calibrator, steps=(), groups=None)
        named = {RAW: unchanged.predict_log_proba(data, kind=kind)}
        named[calibrator.method] = calibrator.predict_log_proba(data, features, kind=kind, groups=groups)
        reading |= {"kind": "log-probabilities", "multi_label": bool(calibrator.label_names)}
        if reading["class_names"] is None:
            reading["class_names"] = calibrator.label_names or calibrator.class_names
        if positive is None and calibrator.layout.scored_class == 0:
            positive = calibrator.class_names[0]
    scoring = ScoreOptions(bins=bins, positive=_typed("positive", positive, str), metrics=metrics, brief=True)
    request = Request(scoring=scoring, profiles=True, intervals=by is not None)
    return [
        replace(result, method=str(name))
        for name, scores in named.items()
        for result in _measure(read_scored(scores, labels, **reading), sample_weight, by, None, request)
    ]


def _measure(given: Scored, sample_weight: Any, by: Any, groups: Any, request: Request) -> list[Result]:
    rows = np.arange(len(given.logits))
    if (given.labels == UNLABELLED).all():
        raise InputError("there is no labelled row to score.")
    if given.layout.labels and (groups is not None or request.scoring.positive is not None):
        raise not_for_labels("positive" if groups is None else "groups")
    weights, n_examples = None, given.n_examples
    if sample_weight is not None:
        weights = as_weights(sample_weight, n_examples, "sample_weight").repeat(given.width)
    if not is_counted(given.labels, weights).any():
        raise InputError("every labelled row has the weight 0. Give some a positive weight.")
    dataset = Dataset.of_arrays({Split.TEST: Arrays(given.labels, given.logits)}, given.model_output)
    slices = Slices()
    if dataset.groups and isinstance(by, str) and by == "label":
        slices = dataset.groups
    elif by is not None:
        slices = Slices.of(["by"], as_extras({"by": by}, n_examples).__getitem__, rows[:n_examples]).take(
            rows // given.width
        )
    if groups is not None:
        dataset = replace(dataset, groups=as_slices(groups, columns_of(groups), n_examples))
    return measure_arrays(replace(dataset, weights=weights), slices, request)


def _request(
    methods: str | Iterable[str],
    calibrator: Calibration | PathLike | None,
    settings: Mapping[str, Any] | None,
    options: Mapping[str, Any],
) -> Request:
    reading, fitting, scoring, deciding = _sort_into(_GROUPS, options)
    names = [methods] if isinstance(methods, str) else list(methods)
    if not all(isinstance(name, str) for name in names):
        raise InputError("methods takes names. Give a calibrator of your own as 'module:Class'.")
    fitting = replace(fitting, settings=tuple((settings or {}).items()))
    return Request(names, _loaded(calibrator), reading, fitting, scoring, deciding=deciding)


def _loaded(calibrator: Calibration | PathLike | None) -> Calibration | None:
    return calibrator if calibrator is None or isinstance(calibrator, Calibration) else load(calibrator)


def _find(files: Any) -> list[Input]:
    names = [files] if isinstance(files, str | os.PathLike) or is_frame(files) else list(files)
    if not names or not all(isinstance(name, str | os.PathLike) or is_frame(name) for name in names):
        raise InputError(
            "give files or data frames. Scores go with their labels, as in calib.evaluate(scores, labels) "
            "or calib.plot(scores, labels)."
        )
    return find(names)


def _sort_into(groups: Sequence[type[Any]], options: Mapping[str, Any]) -> list[Any]:
    """One instance of each options class, from keywords that may belong to any of them."""
    known = {field.name: (group, field.type) for group in groups for field in flags_of(group)}
    if wrong := [name for name in options if name not in known]:
        raise unknown("option", wrong[0], known)
    values = {name: _typed(name, value, known[name][1]) for name, value in options.items()}
    return [
        group(**{name: value for name, value in values.items() if known[name][0] is group})
        for group in groups
    ]


def _typed(name: str, value: Any, annotation: Any) -> Any:
    """`value` as the command line would have delivered it."""
    kind = next(iter(get_args(annotation)), annotation)
    if value is None:
        return None
    if name == "unknown_labels":
        return as_flag(value)
    if name in ("counts", "prior") and is_frame(value):
        value = as_file(value)
    if kind in (Path, str) and isinstance(value, str | os.PathLike | Integral | np.bool_):
        return kind(os.fspath(value) if isinstance(value, os.PathLike) else str(value))
    if kind in (int, float, bool) and isinstance(value, Integral if kind is int else Real | np.bool_):
        return kind(value)
    if kind == list[str] and isinstance(value, str | list | tuple):
        return [value] if isinstance(value, str) else [str(item) for item in value]
    wanted = "the path of a file" if kind is Path else "what its flag takes"
    raise InputError(
        f"{name} must be {wanted}, not {type(value).__name__}. `calib report --help` describes it."
    )
