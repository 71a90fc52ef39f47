"""Labels as people write them, turned into the positions of their classes among the scores."""

import math
import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import UNLABELLED, Ints, as_integers
from ..errors import InputError, concerning
from ..notices import some, warn
from . import names
from .table import Column, locating, number, numbers

Value = float | str | None  # None for an empty cell

_TRUTH = {"false": 0.0, "true": 1.0}
_NO_LABEL = (None, -1, -100, "na", "n/a", "#n/a", "<na>", "null", "none")  # unless a class is so called


@dataclass(frozen=True)
class Labels:
    source: str
    lines: Ints | None
    cells: Column  # (n,)
    # For one-hot rows, `cells` are their columns. This is then the columns' class names, or empty.
    one_hot: Sequence[str] | None = None

    @cached_property
    def distinct(self) -> tuple[list[Value], Ints]:
        with concerning(self.source):
            return distinct(self.cells)

    def translated(self, position_of: Callable[[Value], int]) -> Ints:
        """Apply `position_of` to each distinct value. Its errors get the first row that has the value."""
        values, codes = self.distinct
        firsts = np.unique(codes, return_index=True)[1]
        positions = np.empty(len(values), np.int64)
        for code in np.argsort(firsts):
            try:
                positions[code] = position_of(values[code])
            except InputError as error:
                with locating(self.source, self.lines):
                    raise InputError(f"row {firsts[code]}: {error}") from None
        return positions[codes]


def value_of(cell: Any) -> Value:
    """3, 3.0 and " 3" are one value; so are the composed and decomposed forms of an accent."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if (found := number(cell)) is not None:
        return None if math.isnan(found) else found
    return unicodedata.normalize("NFC", cell).strip() if isinstance(cell, str) else reprlib.repr(cell)


def spelt(cell: Any) -> str:
    value = value_of(cell)
    return f"{value:.15g}" if isinstance(value, float) else value or ""


def distinct(cells: Column) -> tuple[list[Value], Ints]:
    """The distinct values of a column, and which of them each row has."""
    if cells.ndim != 1 or cells.dtype.kind not in "biufOUS":
        raise InputError(
            f"an array of {cells.dtype} shaped {cells.shape} is no list of labels. Save one a row."
        )
    if cells.dtype.kind != "O":
        unique, codes = np.unique(cells, return_inverse=True)
        return [value_of(cell) for cell in unique.tolist()], codes
    seen: dict[Value, int] = {}
    codes = np.array([seen.setdefault(value_of(cell), len(seen)) for cell in cells])
    return list(seen), codes


def as_flags(column: Column, name: str) -> Ints:
    """Whole numbers from a column that may spell them True and False."""
    values, codes = distinct(column)
    truths = np.array([_TRUTH.get(str(value).casefold(), value) for value in values], object)
    return as_integers(numbers(truths[codes], name), f"'{name}'")


def is_missing(value: Value) -> bool:
    return (value.casefold() if isinstance(value, str) else value) in _NO_LABEL


class ClassFinder:
    """Looks a value up among class names: exactly, or else whatever its letter case and punctuation."""

    def __init__(self, class_names: Iterable[str]) -> None:
        values = [value_of(name) for name in class_names]
        self._exact = {value: position for position, value in enumerate(values) if value is not None}
        self._loose: dict[str, int | None] = {}
        for value, position in self._exact.items():
            if isinstance(value, str) and (key := names.plain(value)):
                self._loose[key] = None if key in self._loose else position

    def __call__(self, value: Value) -> int | None:
        if value in self._exact:
            return self._exact[value]
        return self._loose.get(names.plain(value)) if isinstance(value, str) else None


def decode_labels(
    sets: Sequence[Labels], n_classes: int, class_names: Sequence[str] | None, base: int | None
) -> tuple[list[Ints], str | None]:
    """Positions for each set, under one reading of them all, and that reading in words."""
    if base not in (None, 0, 1):
        raise InputError(f"--label-base takes 0 or 1, not {base}.")
    open_to_doubt = [labels for labels in sets if labels.one_hot is None]
    values = {value for labels in open_to_doubt for value in labels.distinct[0]}
    find = ClassFinder(class_names or ())
    if _are_names(values, find, class_names or (), base):
        reading: str | None = "labels matched to class names"
        position_of = _by_name(find, class_names or ())
    else:
        base = _infer_base(open_to_doubt, values, n_classes) if base is None else base
        reading, position_of = "labels counted from 1" if base else None, _by_number(base, n_classes)
    readers = [position_of if each.one_hot is None else _by_column(each, find, n_classes) for each in sets]
    return [labels.translated(reader) for labels, reader in zip(sets, readers, strict=True)], reading


def _are_names(values: set[Value], find: ClassFinder, class_names: Sequence[str], base: int | None) -> bool:
    given = [value for value in values if find(value) is not None or not is_missing(value)]
    words = [value for value in given if isinstance(value, str)]
    if any(find(word) is not None for word in words):
        return True
    # Columns numbered 3, 5, 8 name their classes. Those that count up from 0 or 1 only give their order.
    counting = any(all(find(first + i) == i for i in range(len(class_names))) for first in (0, 1))
    return base is None and not counting and bool(given) and all(find(value) is not None for value in given)


def _by_column(labels: Labels, find: ClassFinder, n_classes: int) -> Callable[[Value], int]:
    headings = labels.one_hot or ()
    positions: dict[Value, int] = {
        column: found for column, name in enumerate(headings) if (found := find(value_of(name))) is not None
    }
    if headings and len(positions) == len(headings):
        return lambda column: positions.get(column, UNLABELLED)
    if headings and len(headings) != n_classes:
        raise InputError(
            f"{labels.source}: it has {len(headings)} one-hot columns for {n_classes} classes. "
            "Save one label a row instead."
        )
    return _by_number(0, n_classes)


def _by_name(find: ClassFinder, class_names: Sequence[str]) -> Callable[[Value], int]:
    def position_of(value: Value) -> int:
        if (position := find(value)) is not None:
            return position
        if is_missing(value):
            return UNLABELLED
        raise _no_such_class(value, f"is none of the classes ({some(class_names)})")

    return position_of


def _by_number(base: int, n_classes: int) -> Callable[[Value], int]:
    def position_of(value: Value) -> int:
        if value is None or is_missing(value):
            return UNLABELLED
        if isinstance(value, str):
            if value.casefold() not in _TRUTH:
                raise _no_such_class(value, "is not a number, and no column is named after it")
            return int(_TRUTH[value.casefold()])
        if not value.is_integer():
            raise InputError(f"the label {value:g} is not a whole number. Check --label-column.")
        if not 0 <= value - base < n_classes:
            raise InputError(
                f"label {value:.15g} is out of range for {n_classes} classes counted from {base}. "
                "Correct it, use -1 for none, or see --label-base and --classes."
            )
        return int(value) - base

    return position_of


def _no_such_class(value: Value, cause: str) -> InputError:
    return InputError(
        f"the label {reprlib.repr(spelt(value))} {cause}. Correct it, or list the class names in the order "
        "of the scores with --classes FILE."
    )


def _infer_base(sets: Sequence[Labels], values: set[Value], n_classes: int) -> int:
    given = {value for value in values if isinstance(value, float) and not is_missing(value)}
    if 0 in given or not given:
        return 0
    if max(given) >= n_classes:
        return int(n_classes in given)
    signs = " If -1 is a class, list -1 and 1 in --classes FILE." if n_classes == 2 and -1 in values else ""
    warn(
        f"{sets[0].source}: neither 0 nor {n_classes} occurs among the labels, so they were counted from 0. "
        f"If they count from 1, give --label-base 1.{signs}"
    )
    return 0
