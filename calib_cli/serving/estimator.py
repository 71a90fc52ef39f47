"""calib's methods as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold, check_cv, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, check_array, column_or_1d, get_tags, indexable
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from ..arrays import Floats, Ints
from ..calibrators.base import Calibrator, Needs
from ..classes.names import order_by_name
from ..errors import InputError, concerning
from ..fitting.calibration import Calibration, Decisions
from ..fitting.from_arrays import fit
from ..fitting.method import parse_method
from ..kinds import for_each_class, without_zeros
from ..layout import Kind
from ..notices import some, warn
from ..options import not_for_labels
from ..store.arrow import as_weights
from .pickles import packed, unpacked

_FOLDS = 5


class _Metadata(NamedTuple):
    """What `fit` was given beside X and y, by where it goes."""

    fit: Mapping[str, Any]  # for the estimator's `fit`
    folds: Mapping[str, Any]  # for `cross_validate`, which routes them again, so under the caller's names
    split: Mapping[str, Any]


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose probabilities one of calib's methods has calibrated.

    The method is fitted on cross-validated scores, and then the estimator on all the rows. A
    `FrozenEstimator` is left as it is, and the method is fitted on its scores of all the rows.

    Args:
        estimator: A classifier with `decision_function`, which is preferred, or `predict_proba`.
        method: As in `calib.fit`; or a `Calibration`, such as a saved one, which is used as it is.
        cv: A number of stratified folds, a splitter or a list of splits. By default 5, or as many as
            the rarest class has rows.
        prior, settings, new_classes: As in `calib.fit`.
        counts: (K,) training examples of each class. By default those of `y`, unless the estimator is frozen.
        per: The column of X, by name or number, whose groups each get their own correction.
        n_jobs: How many folds to fit at once.

    Attributes:
        estimator_: The fitted estimator.
        calibration_: The `Calibration` of its scores, which can be saved and converted.
        classes_: The labels, in the order of the columns of `predict_proba`.
    """

    __module__ = "calib_cli"  # the name that pickles hold
    per: str | int | None = None  # which older pickles lack
    __metadata_request__fit: ClassVar = {"groups": UNUSED}  # it only passes them on

    def __init__(
        self,
        estimator: Any,
        method: str | Calibrator | Calibration = "auto",
        *,
        cv: Any = None,
        prior: Any = None,
        settings: Mapping[str, Any] | None = None,
        counts: Any = None,
        new_classes: Any = None,
        n_jobs: int | None = None,
        per: str | int | None = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.cv = cv
        self.prior = prior
        self.settings = settings
        self.counts = counts
        self.new_classes = new_classes
        self.n_jobs = n_jobs
        self.per = per

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:  # noqa: N803
        """`groups` go to the splitter, `params` to the estimator, and weights to both it and the method.

        With metadata routing on, the estimator and the splitter get what they have requested.
        """
        if y is None:
            raise InputError("CalibratedClassifier requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        rows, y = indexable(X, y)
        needs = _needs(self.method)
        weights = None if sample_weight is None else _as_weights(sample_weight, len(y))
        metadata = self._routed(weights, groups, params)
        if is_frozen := isinstance(self.estimator, FrozenEstimator):
            self.estimator_ = self.estimator
        else:
            self.estimator_ = clone(self.estimator).fit(rows, y, **metadata.fit)
        self.classes_ = np.asarray(self.estimator_.classes_)
        if isinstance(self.method, Calibration):
            if self.method.label_names:
                raise not_for_labels("CalibratedClassifier")
            self.calibration_ = self.method
            return self
        labels = self._positions(y)
        kind, counts = _kind(self.estimator_, "logits"), self.counts
        used: Ints
        if is_frozen:
            used, scores = np.arange(len(y)), _scores(self.estimator_, rows, kind)
        else:
            used, scores = self._cross_validated(rows, y, metadata, kind)
            if counts is None:  # as the estimator saw them
                is_weighted = any(value is weights for value in metadata.fit.values())
                counts = np.bincount(labels, weights if is_weighted else None)
        reads_features = any(need.features and "features" not in need.optional for need in needs)
        calibration = fit(
            self.method,
            scores,
            labels[used, None] == np.arange(len(self.classes_)),  # one-hot, which leaves nothing to guess
            sample_weight=None if weights is None else weights[used],
            counts=counts,
            features=self._features(rows)[used] if reads_features else None,
            new_classes=None if self.new_classes is None else self._positions(self.new_classes),
            prior=self.prior,
            kind=kind,
            settings=self.settings,
            groups=None if self.per is None else _safe_indexing(self._groups(rows), used),
        )
        names = [str(name) for name in self.classes_]
        own = self.classes_.tolist() if self.classes_.dtype.kind in "biuf" else names
        self.calibration_ = replace(calibration, class_names=names, class_labels=own)
        return self

    def predict_log_proba(self, X: Any) -> Floats:  # noqa: N803
        """Calibrated log-probabilities, (n, K)."""
        scores, features, kind, back = self._inputs(X)
        return self._aligned.predict_log_proba(scores, features, kind=kind, groups=self._groups(X))[:, back]

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """Calibrated probabilities, (n, K)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        """The most probable label of each row, (n,)."""
        winners = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def decide(self, X: Any) -> Decisions:  # noqa: N803
        """As `Calibration.decide`, where `method` is a calibration with decision rules."""
        scores, features, kind, back = self._inputs(X)
        decided = self._aligned.decide(scores, features, kind=kind, groups=self._groups(X))
        if "prediction_set" in decided:
            decided["prediction_set"] = decided["prediction_set"][:, back]
        return decided

    def get_metadata_routing(self) -> MetadataRouter:
        """It takes `sample_weight` itself, and routes to the estimator's `fit` and the splitter's `split`."""
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        )

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return np.asarray(self.estimator_.feature_names_in_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: packed(value) for name, value in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, unpacked(value))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    @property
    def _aligned(self) -> Calibration:
        """For scores that `_inputs` has put in its order, by the names of the estimator's classes."""
        layout = self.calibration_.layout
        if layout.order_is_known:
            return self.calibration_
        return replace(self.calibration_, layout=replace(layout, order_is_known=True))

    def _routed(self, weights: Floats | None, groups: Any, params: dict[str, Any]) -> _Metadata:
        if get_config()["enable_metadata_routing"]:
            named = {"sample_weight": weights, "groups": groups}
            given = params | {name: value for name, value in named.items() if value is not None}
            routed = process_routing(self, "fit", **given)
            requested = get_routing_for_object(self.estimator).consumes("fit", given)
            folds = {name: given[name] for name in requested}
            return _Metadata(routed["estimator"]["fit"], folds, routed["splitter"]["split"])
        if not isinstance(self.estimator, FrozenEstimator):
            if groups is not None and self.cv is None:
                raise InputError(
                    "the default folds would part a group's rows. Give a cv such as GroupKFold()."
                )
            params = params | _weights_for(self.estimator, weights)
        return _Metadata(params, params, {"groups": groups})

    def _inputs(self, rows: Any) -> tuple[Floats, Floats | None, Kind, Ints]:
        """What the calibration takes, and which of its columns each of `classes_` is."""
        check_is_fitted(self)
        calibration = self.calibration_
        kind = _kind(self.estimator_, calibration.input_kind)
        scores = _scores(self.estimator_, rows, kind)
        features = self._features(rows) if calibration.n_features else None
        names, known = list(map(str, self.classes_)), calibration.class_names
        with concerning("the estimator"):
            order = None if names == known else order_by_name(names, known, renaming=True)
        if order is None and calibration.layout.scored_class == 1:
            return scores, features, kind, np.arange(len(self.classes_))
        order = order or list(range(len(self.classes_)))  # scikit-learn's lone score is always of class 1
        return for_each_class(scores, kind)[0][:, order], features, kind, np.argsort(order)

    def _groups(self, rows: Any) -> Any:
        """The column `per`, or else a data frame in which a saved calibrator finds its own."""
        if self.per is not None:
            return _safe_indexing(rows, self.per, axis=1)
        return rows if self.calibration_.groups and hasattr(rows, "columns") else None

    def _positions(self, labels: Any) -> Ints:
        if len(self.classes_) < 2:
            raise InputError("y has only one class. Give rows of at least two.")
        distinct, rows = np.unique(labels, return_inverse=True)
        position = {label: column for column, label in enumerate(self.classes_.tolist())}
        if strange := [label for label in distinct.tolist() if label not in position]:
            raise InputError(
                f"the estimator has no class {some(strange)}, only {some(list(position))}. For rules that "
                "count such rows, give as the method what calib.fit returns with unknown_labels=."
            )
        return np.array([position[label] for label in distinct.tolist()])[rows]

    def _cross_validated(
        self, rows: Any, y: NDArray[Any], metadata: _Metadata, kind: Kind
    ) -> tuple[Ints, Floats]:
        """The rows that were held out, and their scores. A fold whose model lacks a class is left out."""
        if self.cv is None:
            splits = _folds(y)
        else:
            splits = check_cv(self.cv, y, classifier=True).split(rows, y, **metadata.split)
        splits = [(known, held) for known, held in splits if len(np.unique(y[known])) == len(self.classes_)]
        if not splits:
            raise InputError(
                "no fold leaves every class to train on. Drop the rarest classes, give another cv, or fit "
                "the estimator yourself and wrap it in a FrozenEstimator."
            )
        options = {
            "n_jobs": self.n_jobs,
            "scoring": _no_score,
            "error_score": "raise",
            "return_estimator": True,
        }
        models = cross_validate(self.estimator, rows, y, cv=splits, params=metadata.folds, **options)
        scores = []
        for model, (known, held) in zip(models["estimator"], splits, strict=True):
            part = _safe_indexing(rows, held)
            is_kernel = get_tags(model).input_tags.pairwise
            scores.append(_scores(model, _safe_indexing(part, known, axis=1) if is_kernel else part, kind))
        return np.concatenate([np.arange(len(y))[held] for _, held in splits]), np.concatenate(scores)

    def _features(self, rows: Any) -> Floats:
        """What the classifier proper reads: X, after a pipeline's earlier steps."""
        model = self.estimator_.estimator if isinstance(self.estimator_, FrozenEstimator) else self.estimator_
        if isinstance(model, Pipeline) and len(model) > 1:
            rows = model[:-1].transform(rows)
        return np.asarray(rows.toarray() if issparse(rows) else rows)


def _needs(method: str | Calibrator | Calibration) -> list[Needs]:
    """It also refuses a misspelt method before anything is trained."""
    if isinstance(method, str):
        return [step.calibrator.needs for step in parse_method(method).steps]
    return [method.needs] if isinstance(method, Calibrator) else []


def _folds(y: NDArray[Any]) -> list[tuple[Ints, Ints]]:
    """Stratified. The only row of a class is never held out, since its model would lack that class."""
    _, labels, counts = np.unique(y, return_inverse=True, return_counts=True)
    if not (others := np.flatnonzero(counts[labels] > 1)).size:
        return []
    folds = StratifiedKFold(min(_FOLDS, counts[counts > 1].min())).split(others, labels[others])
    return [(np.delete(np.arange(len(y)), others[held]), others[held]) for _, held in folds]


def _as_weights(values: Any, n_rows: int) -> Floats:
    weights = check_array(values, ensure_2d=False, input_name="sample_weight")
    if not weights.any():
        raise InputError("sample_weight is zero in every row. Give at least one a positive weight.")
    return as_weights(weights, n_rows, "sample_weight")


def _weights_for(estimator: Any, weights: Floats | None) -> dict[str, Any]:
    """The argument of `estimator.fit` that takes them, without metadata routing."""
    name = "sample_weight"
    while isinstance(estimator, Pipeline):
        step, estimator = estimator.steps[-1]
        name = name.replace("sample_weight", f"{step}__sample_weight")
    if weights is None:
        return {}
    if has_fit_parameter(estimator, "sample_weight"):
        return {name: weights}
    warn(f"{type(estimator).__name__} takes no sample_weight, so only the calibrator is weighted.")
    return {}


def _kind(model: Any, wanted: Kind) -> Kind:
    """Of the scores that `model` can give, the nearest to those wanted."""
    has_logits, has_probabilities = hasattr(model, "decision_function"), hasattr(model, "predict_proba")
    if getattr(_innermost(model), "decision_function_shape", None) == "ovo" and len(model.classes_) > 2:
        has_logits = False  # it scores pairs of classes
    if not (has_logits or has_probabilities):
        raise InputError(
            f"{type(model).__name__} gives no score for each class. Use a classifier with decision_function "
            "or predict_proba."
        )
    return "logits" if has_logits and (wanted == "logits" or not has_probabilities) else "probabilities"


def _innermost(model: Any) -> Any:
    """The classifier that a pipeline or a search leaves the scoring to."""
    if hasattr(model, "steps"):
        return _innermost(model.steps[-1][1])
    return _innermost(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _scores(model: Any, rows: Any, kind: Kind) -> Floats:
    """(n, K), or (n, 1). Trees give exact zeros as a matter of course, which need no warning."""
    if kind != "logits":
        return without_zeros(np.asarray(model.predict_proba(rows)))
    scores = np.asarray(model.decision_function(rows))
    return scores.reshape(len(scores), -1)


def _no_score(*_: Any) -> float:
    return 0.0
