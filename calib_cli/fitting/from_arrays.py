"""`calib.fit`: a caller's arrays become a dataset, for the one fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import (
    Floats,
    Ints,
    Mask,
    as_array,
    as_features,
    as_labels,
    as_per_class,
)
from ..calibrators.base import Calibrator
from ..classes.labels import class_positions, sample_favoured
from ..classes.names import ClassFinder, positive_class, value_of
from ..decisions.costs import as_costs
from ..errors import InputError, concerning
from ..layout import Form
from ..notices import warn
from ..options import ESTIMATE, DecisionOptions, FitOptions, not_for_labels
from ..scored import Scored, read_new_scores, read_scored
from ..store.arrow import as_weights
from ..store.dataset import Arrays, Dataset
from ..store.schema import Split
from .calibration import Calibration, Label
from .fit import Goal
from .fit import fit as fit_rows
from .groups import Groups, as_slices, columns_of, headings_of
from .method import Method, Step, parse_methods
from .rows import FitRows, Inventory

_FEATURES_GO_TOGETHER = "train_features and train_labels go together, and need features for the other rows."


def fit(
    method: str | Calibrator,
    logits: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    counts: ArrayLike | Mapping[int, float] | None = None,
    features: ArrayLike | None = None,
    new_classes: ArrayLike | None = None,
    origins: ArrayLike | None = None,
    prior: Literal["uniform", "val"] | ArrayLike | Mapping[int, float] | None = None,
    train_features: ArrayLike | None = None,
    train_labels: ArrayLike | None = None,
    train_logits: ArrayLike | None = None,
    kind: Form | None = None,
    class_names: Iterable[object] | None = None,
    settings: Mapping[str, object] | None = None,
    coverage: float | None = None,
    set_score: Literal["lac", "aps", "raps"] | None = None,
    class_cuts: bool = False,
    max_error: float | None = None,
    accept_class: Label | None = None,
    costs: Mapping[Any, Mapping[Any, float]] | ArrayLike | None = None,
    false_alarms: float | None = None,
    unknown_labels: Label | Iterable[Label] | None = None,
    groups: ArrayLike | None = None,
    multi_label: bool = False,
    min_recall: float | None = None,
    positive: Label | None = None,
) -> Calibration:
    """Fit a calibrator on validation rows, given as arrays, lists or tensors.

    Args:
        method: A name such as "auto" or "temperature", a chain such as "th+ts", or your own `Calibrator`.
        logits: (n, K), or (n,) for two classes. Probabilities and log-probabilities are recognised. A data
            frame's columns name the classes.
        labels: (n,) class indices or names, or (n, K) one-hot. Rows labelled -1 are left out. th needs none.
            Multi-label data has (n, labels) of 0 and 1, with -1 or NaN for a missing one, or lists of names.
        sample_weight: (n,) how much each row counts, on any scale. Rows of weight 0 are left out.
        counts: (K,) training examples of each class, for th, fj and blend.
        features: (n, D) penultimate-layer outputs of the same rows, for nem, bal and blend.
        new_classes: The classes that arrived last, as indices or a (K,) mask, for mb, bic and blend.
        origins: (K,) the state in which each class arrived, from 0, in place of `new_classes`.
        prior: The distribution expected in use: "uniform", "val" or (K,) shares.
        train_features: (m, D) features of training examples, from which nem and blend describe the
            classes. Without them nem uses `features`, and blend does without.
        train_labels: (m,) their classes.
        train_logits: (m, K) their scores, of the same kind as `logits`. From them blend learns whether the
            model leans on the counts, which matters where old classes have few validation rows or none.
            iso, pl, wa and il2m are fitted on them.
        kind: "logits", "log-probabilities" or "probabilities", to override what is recognised.
        class_names: K names, which a saved calibrator checks against a file's.
        settings: Such as {"vs.ridge": 0}.
        coverage: Such as 0.9, for sets of classes that hold the true one that often. See `decide`.
        set_score: What ranks a set's classes: "lac" (the default), "aps" or "raps".
        class_cuts: Guarantee `coverage` for each class that has enough rows.
        max_error: Such as 0.05, to accept rows while their error stays below that, with 95% confidence.
        accept_class: The name of the one class that `max_error` accepts rows as.
        costs: To choose the cheapest action: {true class: {action: cost}}, a data frame laid out likewise,
            or a (K, K) array with a row for each true class, and one more column if it may abstain.
        false_alarms: Such as 0.05, to flag rows of unknown classes and at most that share of the known.
        unknown_labels: The labels of classes that the model lacks, or "any". Only `max_error` reads their
            rows, as mistakes.
        groups: (n,) each row's group, or a data frame of such columns. Each gets its correction and rules.
        multi_label: That each score is a label's own, where no row shows it by having several.
        min_recall: Such as 0.95, to flag at least that share of the positive rows, with 95% confidence.
        positive: The name of the class that `min_recall` looks for. Of two, the second by default.
    """
    chain = _as_method(method, settings or {})
    only = None if accept_class is None else str(accept_class)
    deciding = DecisionOptions(
        coverage, set_score, class_cuts, max_error, only, false_alarms=false_alarms, min_recall=min_recall
    )
    if isinstance(prior, str) and prior == ESTIMATE:
        raise InputError(
            "the shares are estimated from new rows. Fit without it, then call `adapt` on those."
        )
    given = read_scored(
        logits,
        labels,
        kind=kind,
        class_names=class_names,
        unknown_labels=unknown_labels,
        multi_label=multi_label,
    )
    if positive is not None and min_recall is None:
        raise InputError("positive is the class that min_recall looks for. Give that too, or leave it out.")
    unsuited = {"groups": groups, "positive": positive, "counts": counts, "features": features}
    unsuited |= {"new_classes": new_classes, "origins": origins, "train_labels": train_labels}
    for name, value in unsuited.items() if given.layout.labels else ():
        if value is not None:
            raise not_for_labels(name)
    train = _training(given, kind, train_logits, train_features, train_labels)
    dataset = _as_dataset(given, features, _origins(origins, new_classes, given.n_classes), counts, train)
    if sample_weight is not None:
        weights = as_weights(sample_weight, given.n_examples, "sample_weight").repeat(given.width)
        of_training = np.ones(len(dataset.index) - len(weights))
        dataset = replace(
            dataset, weights=np.concatenate([of_training, weights]), weighted_by="sample_weight"
        )
    columns = None if groups is None else columns_of(groups)
    if columns:
        own = as_slices(groups, columns, given.n_examples)
        member = np.pad(
            own.member, (len(dataset.index) - given.n_examples, 0)
        )  # no step reads the train rows'
        dataset = replace(dataset, groups=replace(own, member=member))
    (state,) = dataset.states
    shares: Any = prior  # which the rows check when they read it
    rows = FitRows(dataset, state, Inventory.of(dataset), shares, groups=Groups.of(dataset, state, columns))
    goal = Goal(deciding, None if costs is None else as_costs(costs, given.names))
    goal = replace(goal, positive=positive_class(given.names, positive))
    calibration = fit_rows(chain if rows.size("train") else chain.without_train_rows(), rows, goal)
    if labels is not None and not given.layout.labels:
        calibration = replace(calibration, class_labels=_class_labels(labels, given))
    for warning in calibration.warnings.values():
        warn(warning)
    return calibration


def _class_labels(labels: ArrayLike, given: Scored) -> Sequence[Label] | None:
    """The classes' names if the caller's labels are those, and otherwise their indices."""
    indices = [k + (given.layout.label_base or 0) for k in range(given.n_classes)]
    cells = as_array(labels, "labels") if hasattr(labels, "detach") else np.asarray(labels)
    if cells.size != len(given.labels):  # one-hot
        return None if headings_of(labels) else indices
    labelled = np.flatnonzero(given.labels >= 0)
    example = np.full(given.n_classes, -1)  # a row of each class
    example[given.labels[labelled]] = labelled
    seen = {k: cells.flat[row] for k, row in enumerate(example.tolist()) if row >= 0}
    if any(isinstance(cell, str) for cell in seen.values()):
        find = ClassFinder(given.names)
        return given.names if all(find(value_of(cell)) == k for k, cell in seen.items()) else indices
    return None if all(value_of(cell) == value_of(given.names[k]) for k, cell in seen.items()) else indices


def _as_dataset(given: Scored, features: Any, origins: Ints, counts: Any, train: Arrays | None) -> Dataset:
    if not len(given.logits):
        raise InputError("there is no row to fit on. Give the scores of some validation rows.")
    vectors = None if features is None else as_features(features, len(given.logits))
    if train is not None and train.features is not None:
        if vectors is None:
            raise InputError(_FEATURES_GO_TOGETHER)
        if train.features.shape[1] != vectors.shape[1]:
            raise InputError(
                f"train_features and train_labels: they are {train.features.shape[1]} wide, but features are "
                f"{vectors.shape[1]}."
            )
    splits = {Split.VAL: Arrays(given.labels, given.logits, vectors)}
    if train is not None:
        splits[Split.TRAIN] = train
    per_class = None if counts is None else as_per_class(counts, "counts", given.n_classes)
    return Dataset.of_arrays(splits, given.model_output, origins, per_class)


def _as_method(method: str | Calibrator, settings: Mapping[str, Any]) -> Method:
    if isinstance(method, Calibrator):
        if settings:
            raise InputError(
                "settings go with a method's name. Give a calibrator its settings as you create it."
            )
        return Method((Step(f"{type(method).__module__}:{type(method).__qualname__}", method),))
    if not isinstance(method, str) or "," in method:
        shown = repr(method) if isinstance(method, str | type) else f"this {type(method).__name__}"
        raise InputError(
            'the method comes first, as in calib.fit("auto", logits, labels). It is one name, such as '
            f"'th+ts', or one calibrator instance, not {shown}."
        )
    return parse_methods([method], FitOptions(settings=tuple(settings.items())))[0]


def _origins(origins: Any, new_classes: Any, n_classes: int) -> Ints:
    if origins is None:
        is_new = _new_mask(new_classes, n_classes)
        return (is_new & ~is_new.all()).astype(np.int64)
    if new_classes is not None:
        raise InputError("origins already say which classes are new. Leave out new_classes.")
    states = as_array(origins, "origins")
    if states.shape != (n_classes,) or states.dtype.kind not in "iu" or states.min() < 0:
        raise InputError(
            f"origins must be {n_classes} integers from 0: the state in which each class arrived."
        )
    return states.astype(np.int64)


def _new_mask(new_classes: Any, n_classes: int) -> Mask:
    if new_classes is None:
        return np.ones(n_classes, np.bool_)
    given = as_array(new_classes, "new_classes")
    if given.dtype == np.bool_:
        return as_per_class(given, "new_classes", n_classes) > 0
    with concerning("new_classes"):
        return np.isin(np.arange(n_classes), as_labels(given, (len(given), n_classes)))


def _training(given: Scored, kind: str | None, scores: Any, features: Any, labels: Any) -> Arrays | None:
    if scores is None and features is None and labels is None:
        return None
    if labels is None and scores is not None:
        raise InputError("train_logits need train_labels. Give the class of each row.")
    if labels is None or (scores is None and features is None):
        raise InputError(_FEATURES_GO_TOGETHER)
    with concerning(f"{'train_features' if scores is None else 'train_logits'} and train_labels"):
        logits = None if scores is None else _train_logits(scores, given, kind)
        favoured = None if logits is None else sample_favoured(logits)
        indices, *_ = class_positions(labels, given.n_classes, given.names, favoured)
    with concerning("train_features and train_labels"):
        vectors = None if features is None else as_features(features, len(indices))
    return Arrays(indices, logits, vectors) if len(indices) else None


def _train_logits(scores: Any, given: Scored, kind: str | None) -> Floats:
    train = read_new_scores(scores, given.model_output, kind)
    if train.logits.shape[1] != given.n_classes:
        raise InputError(f"they have {train.logits.shape[1]} classes, but logits have {given.n_classes}.")
    if (train.kind == "probabilities") != (given.kind == "probabilities"):
        raise InputError(f"they are {train.kind}, and the others {given.kind}. Give both as one kind.")
    return train.logits
