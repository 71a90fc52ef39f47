"""Labels as people write them, matched to the columns of the scores by their names and their agreement.

A model may be poor, but it is seldom far worse than chance. So these tests speak only when the rows leave
little doubt, and a weak model or a short file is read as it was written.
"""

import reprlib
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import UNKNOWN, UNLABELLED, Floats, Ints, Mask, as_array, as_labels
from ..errors import InputError
from ..notices import some, warn
from ..options import ANY, joined, listed
from .names import (
    ClassFinder,
    Value,
    are_counting,
    as_number,
    by_number,
    distinct,
    is_missing,
    polarity,
    spelt,
)

CLEAR = 3.5  # standard errors, which chance exceeds about once in 4,000 times
LIKELY = 2.5  # once in 160
SUGGESTIVE = 2.0
TELLING = 20  # rows; fewer can fall into a pattern by chance
STRAY = 0.04  # the share of odd cells that is taken for damage, and reported by row
_LEAST_GAIN = 0.15  # of the mean recall, for another order of the columns to count as better
_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 1 << 21
NO_CLASS = -3  # and not known to be `UNKNOWN`, so perhaps misread
_INSIST = "If the model is really so wrong, give the labels one-hot."
MULTI_LABEL = (
    "As multi-label data it needs a score for each label, and scores that sum to 1 need --multi-label too "
    "(multi_label=True in Python)."
)


def sample_rows(n_rows: int, width: int) -> Ints:
    """The rows that tests look at. They are drawn from the whole file, which may be sorted by class."""
    size = max(8, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(1, width)))
    if n_rows <= size:
        return np.arange(n_rows)
    block = max(1, size // 100)  # neighbours, which spares the pages of a mapped file
    starts = np.linspace(0, n_rows - block, size // block).astype(np.int64)
    return (starts[:, None] + np.arange(block)).ravel()


def favoured_classes(scores: Floats) -> Ints:
    """The class that each row of (n, width) favours; one column scores class 1 of two.

    Two classes part at the median, since a rare class may never be the more probable.
    """
    if scores.shape[1] > 2:
        return np.asarray(scores.argmax(axis=1))
    finite = np.nan_to_num(scores.astype(np.float64), posinf=1e300, neginf=-1e300)
    margin = finite[:, -1] - (finite[:, 0] if scores.shape[1] == 2 else 0)
    middle = np.median(margin)
    return (margin > middle if middle < margin.max() else margin >= middle).astype(np.int64)


def sample_favoured(scores: Floats) -> Ints:
    """The class that each row favours; -1 for those that `sample_rows` leaves out."""
    rows, favoured = sample_rows(*scores.shape), np.full(len(scores), -1)
    if len(rows):
        favoured[rows] = favoured_classes(scores[rows])
    return favoured


def association(labels: Ints, favoured: Ints) -> float:
    """By how many standard errors they agree more often than chance: Cohen's kappa over its null error."""
    known = (labels >= 0) & (favoured >= 0)
    if not known.any():
        return 0.0
    labels, favoured = labels[known], favoured[known]
    size = max(labels.max(), favoured.max()) + 1
    p, q = (np.bincount(each, minlength=size) / len(each) for each in (labels, favoured))
    chance = p @ q
    variance = (chance + chance**2 - (p * q) @ (p + q)) / len(labels)
    return float(((labels == favoured).mean() - chance) / np.sqrt(variance)) if variance > 1e-12 else 0.0


def _confusions(labels: Ints, favoured: Ints) -> tuple[Ints, Ints]:
    """The pairs of a label and a favoured class that occur, by their share of the label's rows, falling."""
    known = (labels >= 0) & (favoured >= 0)
    labels, favoured = labels[known].astype(np.int64), favoured[known]
    width = int(favoured.max(initial=0)) + 1
    pairs, counts = np.unique(labels * width + favoured, return_counts=True)
    pairs = pairs[np.argsort(-counts / np.bincount(labels)[pairs // width], kind="stable")]
    return pairs // width, pairs % width


def partners(labels: Ints, favoured: Ints) -> dict[int, int]:
    """The class that each label mostly leans to, where no other label leans to it more."""
    found: dict[int, int] = {}
    taken = set()
    for label, column in zip(*(side.tolist() for side in _confusions(labels, favoured)), strict=True):
        if label not in found and column not in taken:
            found[label] = column
            taken.add(column)
    return found


def _traded_columns(labels: Ints, favoured: Ints, n_classes: int) -> Ints:
    """The column that each class seems to have. One that several lean to shows a bias, as of forgetting."""
    of_pairs, columns = _confusions(labels, favoured)
    classes, first = np.unique(of_pairs, return_index=True)
    columns = columns[first]
    is_own = np.bincount(columns)[columns] == 1
    classes, columns = classes[is_own], columns[is_own]
    gives, takes = (np.bincount(side, minlength=n_classes) > 0 for side in (classes, columns))
    trades = gives[columns] & takes[classes]
    traded = np.arange(n_classes)
    traded[classes[trades]] = columns[trades]
    return traded


def gain_from_reordering(labels: Ints, favoured: Ints) -> float:
    """By how many standard errors the mean recall rises if the classes that occur trade columns.

    Each half of the rows is scored under the order that suits the other half.
    """
    known = (labels >= 0) & (favoured >= 0)
    labels, favoured = labels[known], favoured[known]
    if len(labels) < 10:
        return 0.0
    sizes = np.bincount(labels, minlength=favoured.max() + 1)
    occurring = np.where(sizes[favoured] > 0, favoured, -1)
    if (_traded_columns(labels, occurring, len(sizes)) == np.arange(len(sizes))).all():
        return 0.0
    half = np.zeros(len(labels), np.bool_)
    half[np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable")[::2]] = True
    moved = np.empty_like(labels)
    for rows in (half, ~half):
        moved[rows] = _traded_columns(labels[~rows], occurring[~rows], len(sizes))[labels[rows]]
    weights, is_right = 1 / sizes[labels], labels == favoured
    gains = weights * ((moved == favoured).astype(float) - is_right)
    if gains.sum() <= _LEAST_GAIN * weights @ is_right:
        return 0.0
    return float(gains.sum() / np.sqrt(gains @ gains))


@dataclass(frozen=True)
class Matching:
    """One reading of a set of distinct labels."""

    positions: Ints  # of each label: its class, UNLABELLED, UNKNOWN or NO_CLASS
    class_names: Sequence[str] | None
    base: int | None = None  # the number of the first class; None if the labels are names
    remark: str | None = None
    doubt: str | None = None  # to warn of, if this reading is used

    def of_no_class(self, values: Sequence[Value]) -> list[str]:
        """Those of the distinct `values`."""
        return [spelt(value) for value, at in zip(values, self.positions, strict=True) if at == NO_CLASS]

    def fix(self, values: Sequence[Value]) -> str:
        """A sentence on the flags that deal with those of no class."""
        odd = self.of_no_class(values)
        unknown, ignored = (as_typed(odd) if len(odd) <= 30 else word for word in (ANY, "VALUES"))
        return (
            f"If the model lacks such classes, --unknown-labels={unknown} counts their rows as mistakes. To "
            f"leave such rows unlabelled, give --ignore-labels={ignored}"
        )

    def objection(self, value: Value, n_classes: int) -> str:
        """Why `value` is of no class. The cell may well be sound, and the reading at fault."""
        label = f"the label {reprlib.repr(spelt(value))}"
        if self.base is None:
            return (
                f"{label} is none of the classes ({some(self.class_names or ())}). Check that every class "
                "has its scores, or see --classes, --score-columns and --label-column."
            )
        if not isinstance(value, float):
            return (
                f"{label} is not a number, and nothing shows which column scores it. List the class names "
                "in the order of the scores with --classes FILE (class_names= in Python)"
                + (", where a lone column scores the second." if n_classes == 2 else ".")
            )
        if not value.is_integer():
            return f"the label {value:g} is not a whole number. Check --label-column."
        return (
            f"label {value:.15g} is out of range for {n_classes} classes counted from {self.base}. Check "
            "that every class has its scores, or see --label-base, --classes and --label-column."
        )


@dataclass(frozen=True)
class LabelSample:
    """Some rows, each with its label and the class that its scores favour."""

    codes: Ints  # into the distinct labels
    favoured: Ints

    def support(self, positions: Ints) -> float:
        return association(positions[self.codes], self.favoured)


def match_labels(
    values: Sequence[Value],
    rows: LabelSample,
    n_classes: int,
    class_names: Sequence[str] | None = None,
    base: int | None = None,
) -> Matching:
    """Read the distinct labels `values` as names or as numbers. Raises only if it could be either way."""
    if base not in (None, 0, 1):
        raise InputError(f"--label-base takes 0 or 1, not {base}.")
    find = ClassFinder(class_names or ())
    given = [value for value in values if find(value) is not None or not is_missing(value)]
    found = [value for value in given if find(value) is not None]
    named = class_names is not None and not are_counting(class_names)
    if named and (any(isinstance(v, str) for v in found) or (base is None and given and found == given)):
        return _by_name(values, class_names or (), "labels matched to class names")
    if base is not None:
        return _by_number(values, n_classes, class_names, base)
    counted = _counted(values, rows, n_classes, class_names)
    if (counted.positions == NO_CLASS).any() and (order := _sorted_order(values, rows, n_classes, named)):
        return _by_name(values, order, f"classes in the order {some(order)}")
    return counted


def named_by(unknown_labels: str | None, values: Sequence[Value]) -> Mask:
    """Which of these labels --unknown-labels names. `any` names them all."""
    find = ClassFinder(listed(unknown_labels or ""))
    return np.array([unknown_labels == ANY or find(value) is not None for value in values], np.bool_)


def with_unknown(
    match: Callable[[Sequence[Value]], Matching],
    values: Sequence[Value],
    n_classes: int,
    class_names: Sequence[str] | None,
    unknown_labels: str | None,
) -> Matching:
    """`match` the labels, with `UNKNOWN` for those that --unknown-labels names, unless they are classes."""
    if unknown_labels is None:
        return match(values)
    if unknown_labels == ANY:
        matching = match(values)
        is_unknown = matching.positions == NO_CLASS
        if not (matching.positions >= 0).any():  # they are more likely misread
            return matching
    else:
        find, is_named = ClassFinder(class_names or ()), named_by(unknown_labels, values)
        # They have no say in how the others are read.
        matching = match(
            [None if n and find(v) is None else v for v, n in zip(values, is_named, strict=True)]
        )
        if matching.base is not None:
            numbered = _by_number(values, n_classes, matching.class_names, matching.base)
            matching = replace(matching, positions=np.where(is_named, numbered.positions, matching.positions))
        is_unknown = is_named & (matching.positions < 0)
    return replace(matching, positions=np.where(is_unknown, UNKNOWN, matching.positions))


def _by_name(values: Sequence[Value], class_names: Sequence[str], remark: str) -> Matching:
    find = ClassFinder(class_names)
    positions = [_otherwise(value) if (found := find(value)) is None else found for value in values]
    return Matching(np.array(positions, np.int64), class_names, remark=remark)


def _by_number(values: Sequence[Value], n_classes: int, names: Sequence[str] | None, base: int) -> Matching:
    def position(value: Value) -> int:
        number = as_number(value)
        fits = number is not None and number.is_integer() and 0 <= number - base < n_classes
        return int(number or 0) - base if fits else _otherwise(value)

    if names and [polarity(name) for name in names] == [1, 0]:  # `yes` is class 1 wherever its column stands
        positions = np.array([position(value) for value in values], np.int64)
        return Matching(np.where(positions < 0, positions, 1 - positions), names, base)
    if base < 0 and (names is None or are_counting(names)):
        names = [str(base + offset) for offset in range(n_classes)]
    remark = f"labels counted from {base}" if base else None
    return Matching(np.array([position(value) for value in values], np.int64), names, base, remark)


def _otherwise(value: Value) -> int:
    return UNLABELLED if is_missing(value) else NO_CLASS


def _counted(
    values: Sequence[Value], rows: LabelSample, n_classes: int, names: Sequence[str] | None
) -> Matching:
    """Labels that count from 0, 1 or -1: whichever their range allows, or else the scores show."""
    numbers = {
        number for value in values if not is_missing(value) and (number := as_number(value)) is not None
    }
    usual = _by_number(values, n_classes, names, 0)
    if numbers and 0 not in numbers and names is not None and spelt(names[0]) == "1" and are_counting(names):
        return _by_number(values, n_classes, names, 1)
    if numbers and 0 not in numbers and max(numbers) >= n_classes:
        return _by_number(values, n_classes, names, 1) if n_classes in numbers else usual
    if n_classes == 2 and numbers == {1} and -1 in values:
        counts = np.bincount(rows.codes, minlength=len(values))
        if min(counts[values.index(-1)], counts[values.index(1)]) > 1 or len(rows.codes) >= TELLING:
            signs = _by_name(values, ["-1", "1"], "labels -1 and 1 are the two classes")
            return signs if names is None or are_counting(names) else replace(signs, class_names=names)
    if numbers and 0 not in numbers:
        rival, fix = _by_number(values, n_classes, names, 1), "--label-base 1"
    elif numbers and -1 in values and max(numbers) == n_classes - 2:
        rival, fix = _by_number(values, n_classes, names, -1), classes_flag(range(-1, n_classes - 1))
    else:
        return usual
    for_usual, for_rival = rows.support(usual.positions), rows.support(rival.positions)
    if for_rival > max(for_usual, 0) + CLEAR:
        return rival
    if for_rival > max(for_usual, SUGGESTIVE):
        raise InputError(
            f"the labels could count from 0 or from {rival.base}. Give --label-base 0, or {fix}."
        )
    if for_usual > CLEAR or rival.base != 1:
        return usual
    signs_hint = " If -1 is a class, give --classes=-1,1." if n_classes == 2 and -1 in values else ""
    doubt = (
        f"neither 0 nor {n_classes} occurs among the labels, so they were counted from 0. "
        f"If they count from 1, give {fix}.{signs_hint}"
    )
    return replace(usual, doubt=doubt)


def _sorted_order(
    values: Sequence[Value], rows: LabelSample, n_classes: int, named: bool
) -> list[str] | None:
    """Libraries sort their classes. That order is taken where the scores bear it out."""
    names = [spelt(value) for value in values if not is_missing(value)]
    if len(names) != n_classes:
        names = [spelt(value) for value in values if value is not None]  # a class may be called `none`
    if named:
        return None
    if n_classes == 2 and sorted(map(polarity, names)) == [0, 1]:
        return sorted(names, key=polarity)
    if names and all(len(name) == 1 and 0 <= ord(name) - ord("A") < min(n_classes, 26) for name in names):
        return [chr(ord("A") + position) for position in range(n_classes)]  # the choices of a question
    if len(names) != n_classes:
        return None
    orders = [sorted(names), sorted(names, key=by_number), sorted(names, key=str.casefold)]
    orders += [orders[0][::-1]] * (n_classes == 2)
    for order in orders:
        positions = _by_name(values, order, "").positions
        best = partners(positions[rows.codes], rows.favoured)
        if rows.support(positions) > LIKELY and all(label == to for label, to in best.items()):
            return order
    return None


def better_order(values: Sequence[Value], rows: LabelSample, matching: Matching, n_classes: int) -> list[str]:
    """The labels in an order of the columns that fits the scores far better; empty if there is none."""
    positions = matching.positions[rows.codes]
    needed = LIKELY if n_classes == 2 else (LIKELY + CLEAR) / 2  # more classes give chance more orders to try
    if not (matching.positions == NO_CLASS).any() and gain_from_reordering(positions, rows.favoured) < needed:
        return []
    given = np.array([not is_missing(value) for value in values]) | (matching.positions >= 0)
    given &= matching.positions != UNKNOWN
    best = partners(np.where(given[rows.codes], rows.codes, -1), rows.favoured)
    spare = [column for column in range(n_classes) if column not in best.values()]
    rest = [code for code in np.flatnonzero(given).tolist() if code not in best]
    if len(rest) > len(spare):
        return []
    best |= dict(zip(rest, spare, strict=False))
    if rows.support(np.array([best.get(code, UNLABELLED) for code in range(len(values))])) < LIKELY:
        return []
    by_column = {column: spelt(values[code]) for code, column in best.items()}
    return [by_column.get(column, f"column {column}") for column in range(n_classes)]


def classes_flag(class_names: Sequence[object]) -> str:
    """The flag that gives this order, as it would be typed."""
    return "--classes FILE" if len(class_names) > 30 else f"--classes={as_typed(class_names)}"


def as_typed(names: Sequence[object]) -> str:
    """A flag's list, quoted for a shell."""
    return shlex.quote(joined(names))


def from_one_hot(rows: Any) -> Ints:
    """The class of each row of 0s and 1s."""
    matrix = as_array(rows, "labels")
    if matrix.ndim == 2 and (several := np.flatnonzero((matrix == 1).sum(axis=1) > 1)).size:
        raise InputError(f"row {several[0]}: it has several labels, so they are not one-hot. {MULTI_LABEL}")
    return as_labels(matrix)


def class_positions(
    labels: Any,
    n_classes: int,
    class_names: Sequence[str] | None = None,
    favoured: Ints | None = None,
    *,
    from_headings: bool = False,
    unknown_labels: str | None = None,
) -> tuple[Ints, Sequence[str] | None, int | None]:
    """The class of each of a caller's labels, the class names if any, and the number of the first class.

    `favoured` is the class that each row's scores favour, or -1. Numbers that could be indices or names are
    indices, or names if those are `from_headings`, unless the scores clearly say otherwise.
    """
    try:
        cells = as_array(labels, "labels") if hasattr(labels, "detach") else np.asarray(labels)
    except ValueError as error:
        raise InputError(f"the rows have lists of labels. {MULTI_LABEL}") from error
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1:
        cells = from_one_hot(cells)
        return as_labels(cells, (len(cells if favoured is None else favoured), n_classes)), class_names, None
    if favoured is not None and len(cells) != len(favoured):
        as_labels(np.zeros(len(cells)), (len(favoured), n_classes))  # says how the shapes disagree
    values, codes = distinct(cells)
    seen = np.arange(0) if favoured is None else np.flatnonzero(favoured >= 0)
    rows = LabelSample(codes[seen], seen if favoured is None else favoured[seen])
    if class_names is None and values == list(range(n_classes)):  # every index occurs, and nothing else
        matching = Matching(np.arange(n_classes), None, 0)
    else:
        matching = with_unknown(
            lambda given: _indices_or_names(given, rows, n_classes, class_names, from_headings),
            values,
            n_classes,
            class_names,
            unknown_labels,
        )
    positions = matching.positions[codes]
    if (positions == NO_CLASS).any():
        row = int(np.argmax(positions == NO_CLASS))
        raise InputError(
            f"row {row}: {matching.objection(values[codes[row]], n_classes)} If the model lacks such "
            "classes, calib.fit and calib.evaluate take them as unknown_labels=. A label of -1 is left out."
        )
    if matching.doubt and len(cells) >= 10 * n_classes > 20:
        warn("no label is 0. calib counts labels from 0: if yours count from 1, subtract 1.")
    if order := better_order(values, rows, matching, n_classes):
        raise InputError(
            f"the labels fit the columns far better in the order {some(order)}. Check the order of the "
            f"classes; a lone column must score class 1. {_INSIST}"
        )
    return positions, matching.class_names, matching.base


def _indices_or_names(
    values: Sequence[Value],
    rows: LabelSample,
    n_classes: int,
    names: Sequence[str] | None,
    from_headings: bool,
) -> Matching:
    indices = _by_number(values, n_classes, None, 0).positions
    try:
        matching = match_labels(values, rows, n_classes, names)
    except InputError:
        matching = None
    if matching is None or (matching.base == 1 and NO_CLASS not in indices and not names):
        raise InputError(f"the labels fit the scores better if shifted by 1. Count them from 0. {_INSIST}")
    if names and np.array_equal(indices.clip(max=0), matching.positions.clip(max=0)):
        lead = rows.support(indices) - rows.support(matching.positions)
        if lead > (LIKELY if from_headings else -LIKELY):
            return replace(matching, positions=indices)
    return matching
