"""A fitted chain of calibrators: what `calib.fit` returns and `calib fit` saves."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Floats, Ints, Mask, as_features
from ..calibrators.base import Affine, Fitted, Scope
from ..calibrators.evidence import Outputs
from ..classes.names import are_counting, value_of
from ..decisions.label_shift import Baseline, Drift
from ..decisions.rules import Rules
from ..decisions.unknown import ScoreReference
from ..errors import InputError, UnsupportedError, concerning
from ..layout import Form, Kind, Layout, ModelOutput
from ..notices import warn
from ..numerics.softmax import familiarity
from ..scored import are_plain_logits, read_new_scores
from ..store.arrow import as_weights
from ..store.atomic import atomic_write
from ..store.dataset import Batch
from ..store.schema import RAW
from .fitted_rows import FittedRows
from .groups import Groups, as_slices, headings_of
from .saving import encode
from .summary import as_html, as_text

if TYPE_CHECKING:
    import onnx

    from ..graphs.torch_module import CalibrationModule

Label = str | float  # as a caller wrote it, so perhaps an int or a bool


@dataclass(frozen=True)
class FittedStep:
    """One link of a `Calibration`: what was fitted, and on which rows."""

    name: str
    scope: Scope | None
    settings: Mapping[str, Any]
    n_rows: int
    fitted: Fitted

    def summary(self) -> dict[str, Any]:
        """Everything but the parameters, as JSON values."""
        diagnostics = self.fitted.diagnostics
        return {
            "name": self.name,
            "scope": self.scope,
            "settings": dict(self.settings),
            "rows": self.n_rows,
            **(asdict(diagnostics.convergence) if diagnostics.convergence else {}),
            "corrects_prior": diagnostics.corrects_prior,
            "details": dict(diagnostics.details),
        }

    def as_saved(self) -> dict[str, Any]:
        fitted = self.fitted
        parameters = {f.name: getattr(fitted, f.name) for f in fields(fitted) if f.name != "diagnostics"}
        variant = {"variant": fitted.variant} if fitted.variant else {}
        return self.summary() | {"kind": fitted.kind, **variant, "parameters": parameters}


def through(steps: Sequence[FittedStep], outputs: Outputs) -> Outputs:
    """`outputs` as the steps leave them."""
    for step in steps:
        outputs = Outputs.of(step.fitted.log_probs(outputs), outputs.features, outputs.groups)
    return outputs


class Holdout(NamedTuple):
    """The test rows that a calibrator was fitted on, so that it is never scored on them."""

    source: str
    fraction: float
    seed: int


Statistics = tuple[Baseline | None, ScoreReference | None]


class References:
    """What new rows are compared with, or how to work that out.

    It costs more than most fits and no prediction needs it, so that waits until it is first read.
    """

    def __init__(self, statistics: Statistics | Callable[[], Statistics] = (None, None)) -> None:
        self._statistics = statistics

    def get(self) -> Statistics:
        if callable(statistics := self._statistics):
            self._statistics = statistics = statistics()
        return statistics

    def __reduce__(self) -> tuple[type, tuple[Statistics]]:
        return References, (self.get(),)


class Decisions(TypedDict, total=False):
    """What `Calibration.decide` returns: the keys of the rules that were fitted."""

    prediction_set: Mask  # (n, K), with `coverage`
    accepted: Mask  # (n,), with `max_error`
    flagged: Mask  # (n,) or (n, labels), with `min_recall`
    unknown: Mask  # (n,), with `false_alarms`
    unknown_p: Floats  # (n,) conformal p-values, likewise
    action: NDArray[np.str_]  # (n,), with `costs`


@dataclass(frozen=True, repr=False)
class Calibration:
    """Maps a model's scores, shaped (n, K) or for two classes (n,), to calibrated probabilities."""

    method: str
    steps: tuple[FittedStep, ...]
    class_names: list[str]
    input_kind: Kind = "logits"
    fitted_on: str = RAW  # the calibrators that its input had been through
    holdout: Holdout | None = None
    old_rows: int = 0  # rows of earlier states that the fit used
    warnings: Mapping[str, str] = field(default_factory=dict)  # by topic
    weighted_by: str | None = None  # the column of the rows' weights, or "sample_weight"
    layout: Layout = field(default=Layout())
    rules: Rules = field(default=Rules())
    drift: Drift | None = None  # what `adapt` found
    references: References = field(default=References(), compare=False)
    fitted_rows: FittedRows | None = field(default=None, compare=False)
    groups: Groups | None = None  # that its steps or rules tell apart
    class_labels: Sequence[Label] | None = None  # by default the names, as numbers if they all spell one

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    @cached_property
    def classes(self) -> NDArray[Any]:
        """What `predict` returns for each column of the probabilities, (K,)."""
        if self.class_labels is not None:
            return np.array(self.class_labels)
        if self.layout.label_base and are_counting(self.class_names):
            return np.arange(self.n_classes) + self.layout.label_base
        numbers = [value for value in map(value_of, self.class_names) if isinstance(value, float)]
        if len(numbers) < self.n_classes or not np.isfinite(numbers).all():
            return np.array(self.class_names)
        return np.array([int(number) if number.is_integer() else number for number in numbers])

    @property
    def label_names(self) -> list[str]:
        """Of multi-label data: the label of each column of the scores and the probabilities."""
        return list(self.layout.labels)

    @property
    def group_names(self) -> list[str]:
        """Served forms take each row's place among these."""
        return list(self.groups.names) if self.groups and self.groups.columns else []

    @property
    def n_classes(self) -> int:
        return len(self.class_names)

    @property
    def baseline(self) -> Baseline | None:
        """What a shift of the class shares is judged by."""
        return self.references.get()[0]

    @property
    def reference(self) -> ScoreReference | None:
        """What any other change of the scores is judged by."""
        return self.references.get()[1]

    @property
    def model_output(self) -> ModelOutput:
        return ModelOutput(self.input_kind, self.class_names, self.layout)

    @cached_property
    def n_features(self) -> int | None:
        """The width of the features that it needs beside the logits, if any."""
        return next((step.fitted.n_features for step in self.steps if step.fitted.n_features), None)

    @property
    def diagnostics(self) -> list[dict[str, Any]]:
        """For each step: its rows, `converged`, `loss_before`, `loss_after`, and `details` such as T."""
        return [step.summary() for step in self.steps]

    @property
    def converged(self) -> bool:
        return all(step.get("converged", True) for step in self.diagnostics)

    def with_warning(self, topic: str, message: str) -> "Calibration":
        return replace(self, warnings={**self.warnings, topic: message})

    @property
    def answer(self) -> int | None:
        """Of confidences in answers, the class that stands for being right."""
        return 1 if self.layout.is_confidence else None

    def familiarity(self, outputs: Outputs) -> Floats:
        """Of the model's own scores, before any step."""
        logits = outputs.logits
        return familiarity(
            logits if outputs.masked is None else np.where(outputs.masked, -np.inf, logits), self.answer
        )

    def outputs_of(self, batch: Batch) -> Outputs:
        groups = self.groups.places(batch.groups) if self.groups and batch.groups else None
        return Outputs.of(batch.logits, batch.features, groups)

    def log_probs(self, outputs: Outputs) -> Floats:
        return self._last.log_probs(self._before_last(outputs))

    def logits(self, outputs: Outputs, *, paper: bool = False) -> Floats:
        """`log_probs` up to a constant a row, which is cheaper. For `paper`, see `Fitted.logits`."""
        return self._last.logits(self._before_last(outputs), paper=paper)

    @cached_property
    def _reads_plain_logits(self) -> bool:
        return self.input_kind == "logits" and self.layout.order_is_known

    @property
    def _last(self) -> Fitted:
        return self.steps[-1].fitted if self.steps else Affine()

    def _before_last(self, outputs: Outputs) -> Outputs:
        self.check_sizes(
            outputs.logits.shape[1], None if outputs.features is None else outputs.features.shape[1]
        )
        if self.layout.one_column:
            outputs = replace(outputs, logits=self.anchored(outputs.logits))
        return through(self.steps[:-1], outputs)

    def anchored(self, logits: Floats) -> Floats:
        """A lone logit was fitted on beside a 0, so two logits stand for their difference."""
        if not (self.layout.one_column and self.input_kind == "logits") or self._ignores_row_offset:
            return logits
        other = 1 - self.layout.scored_class
        anchored: Floats = logits - logits[:, other : other + 1]
        return anchored

    @property
    def _ignores_row_offset(self) -> bool:
        return not self.steps or self.steps[0].fitted.ignores_row_offset

    def predict_log_proba(
        self,
        scores: ArrayLike,
        features: ArrayLike | None = None,
        *,
        kind: Form | None = None,
        groups: ArrayLike | None = None,
    ) -> Floats:
        """Log-probabilities, (n, K); for multi-label data (n, labels).

        `scores` are of the kind fitted on, unless they prove to be of another or `kind` says so. `groups` are
        each row's, if it was fitted with groups and `scores` are no data frame that has their column.
        """
        log_probs = self.log_probs(self._read(scores, features, kind, groups))
        return log_probs[:, 1].reshape(-1, len(self.layout.labels)) if self.layout.labels else log_probs

    def _read(self, scores: Any, features: Any, kind: str | None, groups: Any = None) -> Outputs:
        if groups is not None and not self.group_names:
            raise InputError(
                "this calibrator was fitted without groups. Leave them out, or fit it with them."
            )
        is_plain = kind is None and features is None and self.groups is None and self._reads_plain_logits
        if is_plain and are_plain_logits(scores):
            return Outputs(scores)  # a service's few rows, which need no reading
        given = read_new_scores(scores, self.model_output, kind)
        if given.logits.shape[1] == self.n_classes:  # or else the sizes are reported
            self.check_kind(given.kind, one_column=given.one_column)
            self.check_order(one_column=given.one_column, are_named=given.are_named)
        vectors = None if features is None else as_features(features, len(given.logits))
        return Outputs.of(given.logits, vectors, self._places(scores, groups, len(given.logits)))

    def _places(self, scores: Any, groups: Any, n_rows: int) -> Ints | None:
        if self.groups is None:
            return None
        if self.layout.labels or not n_rows:
            return np.arange(n_rows) % len(self.groups)
        if groups is None and not headings_of(scores):
            raise InputError(
                f"the calibrator was fitted for each {', '.join(self.groups.columns)}. Give it as groups=."
            )
        with concerning("the calibrator's groups"):
            rows = as_slices(scores if groups is None else groups, self.groups.columns, n_rows)
        if warning := self.groups.about_others(rows):
            warn(warning)
        return self.groups.places(rows)

    def predict_proba(
        self,
        scores: ArrayLike,
        features: ArrayLike | None = None,
        *,
        kind: Form | None = None,
        groups: ArrayLike | None = None,
    ) -> Floats:
        """Probabilities, (n, K); for multi-label data (n, labels)."""
        return np.exp(self.predict_log_proba(scores, features, kind=kind, groups=groups))

    def predict(
        self,
        scores: ArrayLike,
        features: ArrayLike | None = None,
        *,
        kind: Form | None = None,
        groups: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """The most probable class of each row, (n,): as the labels that it was fitted on spell it.

        For multi-label data, (n, labels) of 0 and 1.
        """
        top = np.asarray(self.log_probs(self._read(scores, features, kind, groups)).argmax(axis=1))
        return top.reshape(-1, len(self.layout.labels)) if self.layout.labels else self.classes[top]

    def decide(
        self,
        scores: ArrayLike,
        features: ArrayLike | None = None,
        *,
        kind: Form | None = None,
        groups: ArrayLike | None = None,
    ) -> Decisions:
        """What its rules make of each row.

        Returns `prediction_set`, an (n, K) mask, if it was fitted with `coverage`; `accepted`, an (n,) mask,
        with `max_error`; `flagged`, an (n,) or (n, labels) mask, with `min_recall`; `unknown`, an (n,) mask,
        and its p-values `unknown_p`, with `false_alarms`; and `action`, (n,) names, with `costs`.
        """
        if not self.rules:
            raise InputError(
                "this calibrator has no decision rule. Fit it with coverage, max_error, min_recall, costs or "
                "false_alarms."
            )
        outputs = self._read(scores, features, kind, groups)
        decided = self.rules.outputs(self.log_probs(outputs), outputs.groups)
        if costs := self.rules.costs:
            decided["action"] = np.array(costs.actions)[decided["action"]]
        if self.layout.labels:
            decided["flagged"] = decided["flagged"].reshape(-1, len(self.layout.labels))
        return cast(Decisions, decided)

    def adapt(
        self,
        scores: ArrayLike,
        features: ArrayLike | None = None,
        *,
        kind: Form | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "Calibration":
        """A copy that is corrected for the class shares of these unlabelled rows, if those have moved.

        Its `drift` has the estimated `shares`, whether they `moved`, and the `p_value` of that; and
        `scores_moved` and `unknown_share`.
        """
        from .drift import NO_ESTIMATE, caveats, drift_in, with_drift  # which builds on this module

        if self.groups:
            raise UnsupportedError(NO_ESTIMATE)
        outputs = self._read(scores, features, kind)
        if not len(outputs):
            raise InputError("there is no row to estimate the class shares from.")
        weights = None if sample_weight is None else as_weights(sample_weight, len(outputs), "sample_weight")
        drift = drift_in(self, [outputs], weights)
        for caveat in caveats(self, drift, corrected=True).values():
            warn(caveat)
        return with_drift(self, drift, corrected=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, which `calib.load` and `calib apply --calibrator` read."""
        text = self.as_json()
        with atomic_write(path) as file:
            file.write(text + b"\n")

    def as_json(self) -> bytes:
        """What `save` writes."""
        return encode(self)

    def to_torch(self, *, kind: Kind | None = None, decide: bool = False) -> "CalibrationModule":
        """An `nn.Module` that does what `predict_log_proba` does. `decide` adds the rules' outputs."""
        from ..graphs import to_torch

        return cast("CalibrationModule", to_torch(self, kind, decide=decide))

    def to_onnx(
        self,
        onto: "onnx.ModelProto | str | os.PathLike[str] | None" = None,
        *,
        kind: Kind | str | None = None,
        logits: str | None = None,
        features: str | None = None,
    ) -> "onnx.ModelProto":
        """The graph that `calib convert` writes. `onto` is your own model, or its path."""
        from ..graphs import to_onnx

        return cast("onnx.ModelProto", to_onnx(self, onto, kind, logits, features))

    def check_sizes(self, n_classes: int, n_features: int | None) -> None:
        if n_classes != self.n_classes:
            raise InputError(
                f"the calibrator was fitted on {self.n_classes} classes, but these rows have {n_classes}. "
                "Fit one on this model's own outputs."
            )
        if self.n_features not in (None, n_features):
            raise InputError(
                f"the calibrator ({self.method}) needs {self.n_features} features a row, but these rows have "
                f"{n_features or 'none'}. Give the same model's features, or fit one without features."
            )

    def check_order(self, *, one_column: bool | None, are_named: bool) -> None:
        """A lone score does not show in which order its model would give both."""
        if not (self.layout.order_is_known or one_column or are_named):
            scored = self.class_names[self.layout.scored_class]
            raise InputError(
                f"the calibrator was fitted on a lone score of '{scored}', so it cannot tell which of two "
                "unnamed columns that is. Give that column alone, or fit again with the classes in the "
                "model's order as --classes (class_names= in Python)."
            )

    def check_kind(self, kind: Kind, *, one_column: bool | None = None) -> None:
        """Log-probabilities, and a lone logit, are logits less a constant a row. Some methods mind that."""
        if self._ignores_row_offset:
            return
        if one_column and self.layout.one_column is False and kind == self.input_kind == "logits":
            raise InputError(
                f"the calibrator ({self.method}) was fitted on two logits a row, but these rows have one. "
                "Give it both, or fit it again on one."
            )
        if (kind == "logits") != (self.input_kind == "logits"):
            raise InputError(
                f"the calibrator ({self.method}) was fitted on {self.input_kind}, but these are {kind}. "
                f"Give it {self.input_kind}, or fit it again on {kind}."
            )
