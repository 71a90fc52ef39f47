"""A caller's own scores and labels, read as the command line reads a file's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import FLOAT32_MAX, UNLABELLED, Floats, Ints, as_float32, as_floats, check_logits
from .classes.labels import TELLING, class_positions, sample_favoured, sample_rows
from .classes.multi_label import (
    LabelLists,
    as_lists,
    check_order,
    flags_in,
    from_lists,
    from_matrix,
)
from .classes.names import (
    Value,
    classes_in,
    distinct,
    has_fitted_scores,
    is_usual_order,
    matches,
    order_by_name,
    value_of,
)
from .errors import InputError, concerning
from .kinds import (
    SLACK,
    ScoreSummary,
    as_cells,
    as_logits,
    as_scores,
    floored_message,
    kind_of,
    prove_multi_label,
    to_logits,
)
from .layout import Kind, Layout, ModelOutput
from .notices import warn
from .options import as_flag, not_for_labels

_FRAME = "the data frame"
_ORDINARY = 1000  # logits are far smaller, and what masks a class is far larger


@dataclass(frozen=True)
class Scored:
    logits: Floats  # (n, K)
    kind: Kind  # of the scores as they were given
    layout: Layout
    labels: Ints
    names: list[str]  # of the classes: as given, as the columns or the labels show them, or else numbers

    @property
    def n_classes(self) -> int:
        return int(self.logits.shape[1])

    @property
    def width(self) -> int:
        """How many of these rows each of the caller's became: one for each label of multi-label data."""
        return len(self.layout.labels) or 1

    @property
    def n_examples(self) -> int:
        return len(self.logits) // self.width

    @property
    def model_output(self) -> ModelOutput:
        return ModelOutput(self.kind, self.names, self.layout)


class NewScores(NamedTuple):
    logits: Floats  # (n, K), in the order of the calibrator's classes
    kind: Kind
    one_column: bool
    are_named: bool  # by their headings


def read_scored(
    scores: Any,
    labels: Any = None,
    *,
    kind: str | None = None,
    class_names: Iterable[object] | None = None,
    unknown_labels: Any = None,
    multi_label: bool = False,
) -> Scored:
    """From arrays, lists, tensors or a data frame whose columns are named after the classes."""
    names = None if class_names is None else [str(name) for name in class_names]
    headings = _headings(scores)
    order = _class_order(headings, names) if headings and names else None
    values = as_floats(_numbers(scores, order) if headings else in_class_order(scores, names or ()), "scores")
    several = _label_rows(labels)
    is_wide = values.ndim == 2 and values.shape[1] > 1 and len(values) > 0
    if multi_label or (several is not None and is_wide and prove_multi_label(several, values, kind)):
        if unknown_labels is not None:
            raise not_for_labels("unknown_labels")
        columns = [headings[column] for column in order or range(len(headings))] if headings else []
        given = _read_cells(
            values, labels, several, kind, names or (headings and classes_in(headings)), columns
        )
        if not multi_label:
            rows = sample_rows(*values.shape)
            check_order(given.labels.reshape(values.shape)[rows], values[rows])
        return given
    values = as_scores(values)
    n_classes = max(2, values.shape[1])
    if names is not None and len(names) != n_classes:
        raise InputError(f"class_names has {len(names)} entries for {n_classes} classes. Give one each.")
    if from_headings := bool(headings and not names):
        assert headings
        _check_all_are_scores(values, headings)
        names = classes_in(headings, _words(labels))
    summary = ScoreSummary(values)
    is_short = values.size < TELLING  # and so read as the argument is called
    form = summary.settle(kind, called="logits" if is_short or not summary.within_unit else None)
    columns = [headings[column] for column in order or range(len(headings))] if headings else []
    layout = replace(summary.layout(form), score_columns=tuple(columns))
    indices = np.full(len(values), UNLABELLED)
    if labels is not None:
        favoured = sample_favoured(values)
        if _headings(labels):  # one-hot columns
            labels = in_class_order(labels, names or ())
        indices, found, base = class_positions(
            labels,
            n_classes,
            names,
            favoured,
            from_headings=from_headings,
            unknown_labels=as_flag(unknown_labels),
        )
        names = None if found is None else list(found)
        layout = replace(layout, label_base=1) if base == 1 else layout
    names = names or [str(column) for column in range(n_classes)]
    if layout.one_column and class_names is None and not is_usual_order(names):
        layout = replace(layout, order_is_known=False)
    return Scored(_storable(as_logits(values, form), summary), kind_of(form), layout, indices, names)


def _label_rows(labels: Any) -> NDArray[Any] | LabelLists | None:
    """Labels that are several a row, as a matrix or as lists."""
    if isinstance(labels, np.ma.MaskedArray) and labels.ndim == 2 and labels.shape[1] > 1:
        return np.asarray(np.ma.filled(labels.astype(np.float64), np.nan))
    if hasattr(labels, "toarray"):
        return np.asarray(labels.toarray())
    if hasattr(labels, "detach") or _headings(labels):
        cells = _numbers(labels, None)
    else:
        try:
            cells = np.asarray(labels)
        except ValueError:  # lists of different lengths
            cells = np.fromiter(labels, object)
    if cells.dtype.kind in "biuf":
        return cells if cells.ndim == 2 and cells.shape[1] > 1 else None
    if not (cells.ndim and (lists := as_lists(cells))):
        return None
    return lists if (flags := flags_in(lists)) is None else flags


def _read_cells(
    values: Floats,
    labels: Any,
    several: NDArray[Any] | LabelLists | None,
    kind: str | None,
    names: list[str] | None,
    columns: list[str],
) -> Scored:
    """Multi-label data, as a long table of two classes."""
    summary, width, own = ScoreSummary(cells := as_cells(values)), values.shape[1], _headings(labels)
    names = names or (own and classes_in(own)) or [*map(str, range(width))]
    if len(set(names)) != width:
        raise InputError(f"there are {len(set(names))} names for {width} labels. Give each its own.")
    if isinstance(several, list):
        truth = from_lists(several, names)
    else:
        truth = np.full(values.shape, UNLABELLED) if several is None else from_matrix(several)
    if truth.shape != values.shape or (several is None and labels is not None):
        raise InputError(
            f"multi-label data needs a 0 or a 1 for each score, shaped {values.shape}, or lists."
        )
    if own and (order := _class_order(own, names)):
        truth = truth[:, order]
    form = summary.settle(kind)
    logits, floored = to_logits(cells, form)
    if floored:
        warn(floored_message(floored, "score"))
    layout = replace(summary.layout(form), labels=tuple(names), score_columns=tuple(columns))
    return Scored(logits, kind_of(form), layout, truth.ravel().astype(np.int64), ["0", "1"])


def _read_new_cells(scores: Any, model: ModelOutput, kind: str | None) -> NewScores:
    labels = model.layout.labels
    values = np.atleast_2d(as_floats(_columns_of(scores, model._replace(class_names=labels)), "scores"))
    if values.shape[1] != len(labels):
        raise InputError(
            f"the calibrator was fitted on {len(labels)} labels, but these scores are shaped {values.shape}. "
            "Fit one on this model's own outputs."
        )
    form = ScoreSummary(cells := as_cells(values)).settle(kind, model=model)
    return NewScores(to_logits(cells, form)[0], kind_of(form), one_column=True, are_named=True)


def are_plain_logits(scores: Any) -> bool:
    """Whether this is a matrix of floats that can only be logits, and of which none can be a mask."""
    if type(scores) is not np.ndarray or scores.dtype.char not in "fd" or scores.ndim != 2:
        return False
    if not scores.size or scores.shape[1] == 1:
        return False
    return bool(-_ORDINARY < scores.min() < 0 and SLACK < scores.max() < _ORDINARY)


def read_new_scores(scores: Any, model: ModelOutput, kind: str | None = None) -> NewScores:
    """More scores of a model that a calibrator was fitted on, in the order of its classes."""
    layout, n_classes = model.layout, len(model.class_names)
    if layout.labels:
        return _read_new_cells(scores, model, kind)
    values = as_floats(_columns_of(scores, model), "scores")
    if values.shape == (n_classes,):
        if n_classes > 2 or layout.one_column is False:
            values = values[None]
        elif layout.one_column is None:
            raise InputError(
                "two numbers could be one row of two scores, or two rows of one. Shape them as (1, 2) or "
                "(2, 1)."
            )
    summary = ScoreSummary(values := as_scores(values))
    form = summary.settle(kind, model=model)
    logits = _storable(to_logits(values, form, layout.scored_class)[0], summary)
    return NewScores(logits, kind_of(form), values.shape[1] == 1, _headings(scores) is not None)


def _storable(logits: Floats, summary: ScoreSummary) -> Floats:
    """They keep their precision, but are refused where a file's would be, which are stored as float32."""
    if max(summary.highest, -summary.lowest) > FLOAT32_MAX:
        check_logits(as_float32(logits))
    return logits


def _columns_of(table: Any, model: ModelOutput) -> Any:
    """A data frame's scores: under the headings that they had when fitted, or else by the classes' names."""
    if (headings := _headings(table)) is None:
        return in_class_order(table, model.class_names)
    keys = dict(zip(headings, column_keys(table), strict=True))
    unread = [name for name in headings if name not in model.layout.score_columns]
    numeric = [name for name in unread if np.asarray(table[keys[name]][:1]).dtype.kind == "f"]
    with concerning(_FRAME):
        if has_fitted_scores(model, headings, numeric) and len(keys) == len(headings):
            wanted = [headings.index(name) for name in model.layout.score_columns]
            if not unread:
                return _numbers(table, wanted)
            columns = [np.asarray(table[keys[headings[column]]]) for column in wanted]
            return np.column_stack([np.array(c.tolist()) if c.dtype == object else c for c in columns])
    return _numbers(table, _class_order(headings, model.class_names, renaming=False))


def in_class_order(table: Any, class_names: Sequence[str]) -> Any:
    """The numbers of a data frame, or of one row of it, ordered by their headings. Anything else as it is."""
    headings = _headings(table)
    if hasattr(table, "iloc") and table.shape == (len(class_names),):
        keys = list(table.index)  # of a pandas Series, which may as well be a column with ids
        is_row = all(isinstance(key, str) for key in keys)
        headings = keys if is_row and matches(class_names, classes_in(keys, class_names)) else None
    return table if headings is None else _numbers(table, _class_order(headings, class_names))


def _numbers(table: Any, order: list[int] | None) -> Floats:
    values = as_floats(np.column_stack(table.columns) if hasattr(table, "column_names") else table, "scores")
    return values if order is None else values[..., order]


def _class_order(headings: list[str], names: Sequence[str], *, renaming: bool = True) -> list[int] | None:
    """Numbers and words may always stand for each other. With `renaming`, so may other words."""
    if len(headings) != len(names):
        return None  # the caller reports the sizes
    own = classes_in(headings, [value_of(name) for name in names])
    if set(own) == {str(position) for position in range(len(own))} != set(names):
        names = sorted(own, key=int)  # numbered columns, for classes that have names
    renaming = renaming or any(all(map(str.isdecimal, side)) for side in (own, names))
    with concerning(_FRAME):
        return order_by_name(own, names, renaming=renaming)


def column_keys(table: Any) -> list[Any]:
    return list(getattr(table, "column_names", getattr(table, "columns", ())))


def _headings(table: Any) -> list[str] | None:
    """Of a pandas, Polars or Arrow table of several columns."""
    keys = column_keys(table)
    return [str(key) for key in keys] if len(keys) > 1 else None


def _check_all_are_scores(values: Floats, headings: list[str]) -> None:
    """A whole table of results, with its labels or ids, is easily passed in place of its scores."""
    if len(values) < TELLING:
        return
    sample = values[sample_rows(*values.shape)]
    is_whole = (sample == np.floor(sample)).all(axis=0)
    is_odd = is_whole & (sample != sample[0]).any(axis=0)
    if is_odd.any() and not is_whole.all() and not ScoreSummary(sample).fitting:
        raise InputError(
            f"the data frame's column '{headings[is_odd.argmax()]}' holds whole numbers, unlike its scores. "
            "Pass only the columns of the classes, or give the whole table to calib.report."
        )


def _words(labels: Any) -> list[Value]:
    cells = np.zeros(0) if labels is None or hasattr(labels, "detach") else np.asarray(labels)
    return distinct(cells.ravel())[0] if cells.dtype.kind in "OUS" else []
