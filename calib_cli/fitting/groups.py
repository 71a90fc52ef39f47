"""The groups that a calibration tells apart: the values of `--per`, or the labels of multi-label data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import UNLABELLED, Ints
from ..classes.names import ClassFinder, value_of
from ..notices import counted, some
from ..scored import column_keys
from ..store.arrow import as_extras, column_named
from ..store.dataset import Dataset, State
from ..store.schema import Split
from ..store.slices import PERIODS, Slices

PER = "per"  # the step that they add to a chain
_PERIOD = re.compile(rf":({'|'.join(PERIODS)})(:\w+)?$")


@dataclass(frozen=True)
class Groups:
    columns: tuple[str, ...]  # as --per takes them; none for labels
    names: tuple[str, ...]

    @classmethod
    def of(cls, dataset: Dataset, state: State, columns: Sequence[str] | None) -> "Groups | None":
        """A state's labels; or, if `columns` ask for any, the groups that have labelled validation rows."""
        if state.layout.labels:
            return cls((), state.layout.labels)
        if not columns or dataset.groups is None:
            return None
        rows = state.rows[(state.index.split == Split.VAL) & (state.index.label != UNLABELLED)]
        present = np.bincount(dataset.groups.member[rows], dataset.weights_of(rows))
        return cls(
            tuple(columns), tuple(str(dataset.groups.names[g]) for g in np.flatnonzero(present).tolist())
        )

    def __len__(self) -> int:
        return len(self.names)

    def places(self, rows: Slices) -> Ints:
        """Of each row's group among these; their number for any other."""
        return np.array([self._place(str(name)) for name in rows.names], np.int32)[rows.member]

    def about_others(self, rows: Slices) -> str | None:
        """A warning, if some of the rows are of other groups."""
        others = rows.member[self.places(rows) == len(self)]
        if not others.size:
            return None
        return (
            f"no validation row was of {rows.by} {some([rows.names[g] for g in np.unique(others)])}, so "
            f"the calibration and rules of all rows serve {counted(len(others), 'row')}, without a guarantee."
        )

    def _place(self, name: str) -> int:
        place = self._exact[name] if name in self._exact else self._finder(value_of(name))
        return len(self) if place is None else place

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _finder(self) -> ClassFinder:
        return ClassFinder(self.names)


def headings_of(table: Any) -> list[str]:
    """Of a pandas, Polars or Arrow table; none for anything else."""
    return [str(key) for key in column_keys(table)]


def columns_of(groups: Any) -> list[str]:
    """What a caller's groups are called: a data frame's columns, a series' name, or else "group"."""
    name = getattr(groups, "name", None)
    return headings_of(groups) or [name if name and isinstance(name, str) else "group"]


def as_slices(groups: Any, columns: Sequence[str], n_rows: int) -> Slices:
    """From a value for each row or one for all, or from a data frame that has the `columns`."""
    plain = [_PERIOD.sub("", column) for column in columns]
    if headings := headings_of(groups):
        keys = dict(zip(headings, column_keys(groups), strict=True))
        wanted = [column if column in headings else name for column, name in zip(columns, plain, strict=True)]
        given = {name: groups[keys[column_named(name, headings)]] for name in wanted}
    else:
        if isinstance(groups, list | tuple) or (isinstance(groups, np.ndarray) and groups.dtype == object):
            groups = [None if value_of(cell) is None else cell for cell in groups]  # NaN among words
        given = {plain[0]: groups}
    cells = as_extras(given, n_rows)
    return Slices.of(columns, lambda name: cells[column_named(name, [*cells])], np.arange(n_rows), "groups")
