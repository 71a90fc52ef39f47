"""What `predict_log_proba` and the decision rules do, as a graph of primitives.

The kernels that are fast in NumPy because they look at the values have their traced forms here.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from ..arrays import Floats, look_up
from ..calibrators.base import Affine, Fitted
from ..calibrators.evidence import Outputs, is_masked, masked_logits
from ..calibrators.hierarchical import laid_out
from ..calibrators.isotonic import interpolate
from ..decisions.rules import Rules
from ..errors import UnsupportedError
from ..kinds import for_each_class, without_zeros
from ..layout import Kind, Layout
from ..numerics.blocks import Vector
from ..numerics.softmax import LOWEST_EXPONENT, break_ties, exponentiate, log_softmax, row_peaks, setbacks
from .operations import with_width
from .tracing import Symbol, example_of, primitive

LOGITS, FEATURES, GROUP = "logits", "features", "group"
LOG_PROBABILITIES = "log_probabilities"


class _Step(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def fitted(self) -> Fitted: ...


class Servable(Protocol):
    """What a graph is made from. A `Calibration` has it, and calls on this package for its graphs."""

    @property
    def method(self) -> str: ...
    @property
    def steps(self) -> Sequence[_Step]: ...
    @property
    def rules(self) -> Rules: ...
    @property
    def class_names(self) -> list[str]: ...
    @property
    def group_names(self) -> list[str]: ...
    @property
    def input_kind(self) -> Kind: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def n_classes(self) -> int: ...
    @property
    def n_features(self) -> int | None: ...
    def anchored(self, logits: Floats) -> Floats: ...
    def check_order(self, *, one_column: bool | None, are_named: bool) -> None: ...
    def check_kind(self, kind: Kind, *, one_column: bool | None = None) -> None: ...


def trace(
    calibration: Servable, kind: Kind, width: int, order: list[int] | None = None, *, decide: bool = True
) -> dict[str, Any]:
    """The log-probabilities and the rules' outputs, from `width` scores of `kind` a row and any other input.

    `order` has the column of each of the calibration's classes, where the model's order is another.
    """
    scores: Any = Symbol.input(LOGITS, width)
    groups: Any = None
    if is_multi_label := bool(calibration.layout.labels):
        groups = with_width(np.zeros_like(scores, dtype=np.int64) + np.arange(width), 1)[:, 0]
        scores = with_width(scores, 1)
    elif n_groups := len(calibration.group_names):
        groups = Symbol.input(GROUP, dtype=np.int64)
        groups = np.where((groups >= 0) & (groups < n_groups), groups, n_groups)
    log_probs = _chain(calibration, kind, scores, groups, order)
    decided = calibration.rules.outputs(log_probs, groups) if decide else {}
    if not is_multi_label:
        return {LOG_PROBABILITIES: log_probs, **decided}
    cells = {LOG_PROBABILITIES: log_probs[:, 1], **decided}
    return {name: with_width(own, width) for name, own in cells.items()}


def _chain(calibration: Servable, kind: Kind, scores: Any, groups: Any, order: list[int] | None) -> Any:
    calibration.check_kind(kind, one_column=scores.shape[1] == 1)
    features: Any = Symbol.input(FEATURES, calibration.n_features) if calibration.n_features else None
    values, are_probabilities = for_each_class(scores, kind, 1 if order else calibration.layout.scored_class)
    if order is not None:
        values = values[:, order]
    logits = np.log(without_zeros(values)) if are_probabilities else values
    outputs = Outputs.of(logits, features, groups)
    outputs = replace(outputs, logits=calibration.anchored(outputs.logits))
    steps = [(step.name, step.fitted) for step in calibration.steps]
    for name, fitted in steps or [("raw", Affine())]:
        try:
            logits = _log_probs(fitted, outputs)
        except (TypeError, ValueError, AttributeError, IndexError, NotImplementedError) as error:
            raise UnsupportedError(
                f"{name} has no ONNX or PyTorch form, because {type(fitted).__name__}.scores cannot be "
                f"traced: {str(error).rstrip('.')}. Write it with the NumPy functions that docs/python.md "
                "lists, or serve it with predict_proba."
            ) from error
        outputs = Outputs.of(logits, features, groups)
    return logits


def _log_probs(fitted: Fitted, outputs: Outputs) -> Any:
    """As `Fitted.log_probs`, without its blocks."""
    if type(fitted).log_probs is not Fitted.log_probs:
        raise TypeError("the class defines log_probs in its place")
    scores = fitted.scores(outputs)
    if not isinstance(scores, Symbol) or scores.shape != outputs.logits.shape:
        raise TypeError("it does not give one score for each logit")
    return log_softmax(np.where(outputs.masked, -np.inf, scores.astype(np.float32)))


# The kernels' traced forms.


def _row_peaks(block: Any) -> Any:
    return block.max(axis=1)


def _exponentiate(shifted: Any) -> Any:
    return np.exp(np.maximum(shifted, LOWEST_EXPONENT), out=shifted).sum(axis=1)


def _log_softmax(scores: Any) -> Any:
    return primitive("LogSoftmax", example_of(scores), scores)


def _break_ties(scores: Any, by: Any) -> Any:
    """Two stable sorts stand for one on two keys."""
    single, order = scores.astype(np.float32), np.argsort(-by)
    order = np.take_along_axis(order, np.argsort(-np.take_along_axis(single, order, axis=1)), axis=1)
    ranked, result = np.take_along_axis(single, order, axis=1), single.copy()
    np.put_along_axis(result, order[:, 1:], ranked[:, 1:] - setbacks(ranked), axis=1)
    return result


def _interpolate(inputs: Any, x: Sequence[Vector], y: Sequence[Vector]) -> Any:
    """A binary search in all the columns at once, since ONNX has none."""
    sizes = np.array([len(knots) for knots in x])
    ends = np.cumsum(sizes) - 1
    starts = ends - sizes + 1
    xs, ys = np.concatenate(x), np.concatenate(y)
    slopes = np.concatenate([np.append(np.diff(v) / np.diff(u), 0) for u, v in zip(x, y, strict=True)])

    def entries(table: Vector, positions: Any) -> Any:
        return np.take_along_axis(table[None], positions, axis=1)

    inputs = np.clip(inputs, xs[starts], xs[ends])
    knot = np.zeros_like(inputs, dtype=np.int64) + starts  # the last one that is not above the input
    for bit in reversed(range(int(sizes.max() - 1).bit_length())):
        further = np.minimum(knot + 2**bit, ends)
        knot = np.where(entries(xs, further) <= inputs, further, knot)
    return entries(slopes, knot) * (inputs - entries(xs, knot)) + entries(ys, knot)


def _look_up(groups: Any, table: Floats) -> Any:
    return primitive("Gather", table[example_of(groups)], table, groups, axis=0)


look_up.register(Symbol, _look_up)
break_ties.register(Symbol, _break_ties)
exponentiate.register(Symbol, _exponentiate)
interpolate.register(Symbol, _interpolate)
laid_out.register(Symbol, lambda logits: logits)
log_softmax.register(Symbol, _log_softmax)
masked_logits.register(Symbol, is_masked)
row_peaks.register(Symbol, _row_peaks)
