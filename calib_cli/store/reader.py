"""Reading a logit file: the states, rows and columns asked for, in bounded batches."""

import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..arrays import UNLABELLED, Floats, Ints, Mask, as_per_class, check_features, check_logits
from ..errors import InputError, concerning
from ..kinds import Kind
from .footer import Footer
from .head import read_head, width_at
from .index import RowIndex
from .parquet import ParquetSource
from .schema import RAW, Split


@dataclass(frozen=True)
class Batch:
    rows: Ints  # positions in the file
    logits: Floats  # (n, classes seen)
    features: Floats | None


@dataclass(frozen=True)
class State:
    """One model of a run. Its arrays over classes, and its labels, cover only the classes it has seen."""

    number: int
    width: int  # of the stored logits
    columns: Ints  # the stored column of each class seen
    names: list[str]
    is_new: Mask
    counts: Floats | None
    rows: Ints  # positions in the file, without rows of classes yet to arrive
    index: RowIndex  # of those rows

    @property
    def n_classes(self) -> int:
        return len(self.columns)

    def index_of(self, rows: Ints) -> RowIndex:
        return self.index.take(np.searchsorted(self.rows, rows))

    def at_full_width(self, values: Floats, fill: float = -np.inf) -> Floats:
        """Put the classes seen back in their stored columns, so that labels keep their meaning."""
        if self.n_classes == self.width:
            return values
        wide = np.full((*values.shape[:-1], self.width), fill, values.dtype)
        wide[..., self.columns] = values
        return wide

    def rows_of(self, split: Split) -> Ints:
        return self.rows[np.equal(self.index.split, split)]


@dataclass(frozen=True)
class LogitFile:
    """A file in format 1, with the defaults filled in for whatever it leaves out."""

    name: str
    method: str
    footer: Footer
    index: RowIndex = field(repr=False)
    class_origin: Ints = field(repr=False)
    _sources: Sequence[ParquetSource] = field(repr=False)
    overrides: tuple[str, ...] = ()  # what the user replaced, which results are named for

    @classmethod
    def open(
        cls, *paths: str | os.PathLike[str], name: str | None = None, classes_per_state: str | None = None
    ) -> "LogitFile":
        """Read the footer and the small columns. Several paths are the parts of one run, in order."""
        name = name or os.fspath(paths[0])
        with concerning(name):
            sources = [ParquetSource(Path(path)) for path in paths]
            footer, index, method, class_origin = read_head(name, sources, classes_per_state)
            overridden = classes_per_state and footer.class_origin not in (None, class_origin.tolist())
            overrides = (f"classes_per_state={classes_per_state}",) if overridden else ()
            return cls(name, method, footer, index, class_origin, sources, overrides)

    @property
    def kind(self) -> Kind:
        """What the scores were, before they were stored as logits."""
        return self.footer.input_kind if self.method == RAW else "log-probabilities"

    @property
    def has_features(self) -> bool:
        return all("features" in source.columns for source in self._sources)

    @property
    def is_class_incremental(self) -> bool:
        return bool(self.class_origin.min() < self.class_origin.max())

    @property
    def class_names(self) -> list[str]:
        names = self.footer.class_names or []
        return [*names, *map(str, range(len(names), len(self.class_origin)))]

    @cached_property
    def states(self) -> list[State]:
        with concerning(self.name):
            return [self._state(number, width) for number, width in sorted(self.footer.widths.items())]

    def with_counts(self, counts: Floats) -> "LogitFile":
        """The same file with these class counts in every state."""
        checked = as_per_class(counts, "the counts", len(self.class_origin))
        footer = replace(self.footer, class_counts=dict.fromkeys(self.footer.widths, checked.tolist()))
        had_its_own = any(state.counts is not None for state in self.states)
        override = (f"counts={zlib.crc32(checked.tobytes()):08x}",) if had_its_own else ()
        return replace(self, footer=footer, overrides=self.overrides + override)

    def only(self, numbers: Sequence[int]) -> "LogitFile":
        """The same file with just these states."""
        if missing := [number for number in numbers if number not in self.footer.widths]:
            present = ", ".join(map(str, self.footer.widths))
            raise InputError(f"{self.name}: there is no state {missing[0]}. Choose from: {present}.")
        return replace(self, footer=replace(self.footer, widths={n: self.footer.widths[n] for n in numbers}))

    def batches(self, state: State, rows: Ints, *, features: bool = False) -> Iterator[Batch]:
        """The logits of `rows`, which ascend, a bounded number at a time."""
        widths = {"logits": state.width} | ({"features": self.feature_width(state)} if features else {})
        with concerning(self.name):
            for found, matrices in self._matrices(rows, widths):
                logits = matrices["logits"]
                if state.n_classes < state.width:
                    logits = logits.take(state.columns, axis=1)
                check_logits(logits, found)
                yield Batch(found, logits, matrices.get("features"))

    def feature_batches(self, state: State, rows: Ints) -> Iterator[Floats]:
        """The features of `rows`, without the cost of reading their logits."""
        with concerning(self.name):
            for _, matrices in self._matrices(rows, {"features": self.feature_width(state)}):
                yield matrices["features"]

    def feature_width(self, state: State) -> int:
        with concerning(self.name):
            for source in self._sources:
                source.require_vectors("features")
            return width_at(self._sources, "features", int(state.rows[0]))

    def _matrices(self, rows: Ints, widths: dict[str, int]) -> Iterator[tuple[Ints, dict[str, Floats]]]:
        start = 0
        for source in self._sources:
            inside = rows[(rows >= start) & (rows < start + source.n_rows)]
            for found, matrices in source.matrices(inside - start, widths):
                if "features" in matrices:
                    check_features(matrices["features"], found + start)
                yield found + start, matrices
            start += source.n_rows

    def _state(self, number: int, width: int) -> State:
        columns = np.flatnonzero(self.class_origin[:width] <= number)
        position = np.full(len(self.class_origin) + 1, UNLABELLED)  # the extra entry maps -1 to itself
        position[columns] = np.arange(len(columns))
        rows = np.flatnonzero(self.index.state == number)
        labels = self.index.label[rows]
        rows = rows[(labels == UNLABELLED) | (position[labels] != UNLABELLED)]
        if not (columns.size and rows.size):
            raise InputError(f"state {number} has no row of a class that has arrived. Check its labels.")
        index = self.index.take(rows)
        index = replace(index, label=position[index.label])
        names = self.class_names
        return State(
            number=number,
            width=width,
            columns=columns,
            names=[names[column] for column in columns],
            is_new=self.class_origin[columns] == self.class_origin[columns].max(),
            counts=_counts(self.footer.class_counts.get(number), columns, index),
            rows=rows,
            index=index,
        )


def _counts(stated: list[float] | None, columns: Ints, index: RowIndex) -> Floats | None:
    if stated is not None:
        if len(stated) <= columns[-1]:
            raise InputError(f"its footer has only {len(stated)} class counts. Give them with --counts FILE.")
        return np.array(stated, np.float64)[columns]
    trained = index.label[(index.split == Split.TRAIN) & (index.label != UNLABELLED)]
    return np.bincount(trained, minlength=len(columns)).astype(np.float64) if trained.size else None
