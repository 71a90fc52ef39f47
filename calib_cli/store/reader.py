"""Reading a logit file: the states, rows and columns asked for, in bounded batches."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..arrays import UNLABELLED, Floats, Ints, Mask, as_per_class, check_features, check_logits
from ..errors import InputError, concerning
from ..notices import warn
from .arrival import class_origin_from_sizes, infer_class_origin
from .footer import Footer, was_altered
from .index import COLUMNS, RowIndex, read_index, read_method
from .parquet import ParquetSource
from .schema import Split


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

    @classmethod
    def open(
        cls, *paths: str | os.PathLike[str], name: str | None = None, classes_per_state: str | None = None
    ) -> "LogitFile":
        """Read the footer and the small columns. Several paths are the parts of one run, in order."""
        name = name or os.fspath(paths[0])
        with concerning(name):
            sources = [ParquetSource(Path(path)) for path in paths]
            footer, index, method = _read_heads(sources)
            if any(was_altered(source.metadata) for source in sources):
                warn(f"{name}: its footer was edited or damaged after calib wrote it. Check `calib inspect`.")
            if not footer.complete:
                warn(f"{name}: it holds only the first states of a run that had not finished.")
            footer = replace(footer, widths=_widths(sources, footer, index))
            _check_labels(index, footer)
            class_origin = _class_origin(footer, index, classes_per_state)
            return cls(name, method, footer, index.with_origins_from(class_origin), class_origin, sources)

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
        checked = as_per_class(counts, "the counts", len(self.class_origin)).tolist()
        return replace(
            self, footer=replace(self.footer, class_counts=dict.fromkeys(self.footer.widths, checked))
        )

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
            return _width_at(self._sources, "features", int(state.rows[0]))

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
            is_new=self.class_origin[columns] == number,
            counts=_counts(self.footer.class_counts.get(number), columns, index),
            rows=rows,
            index=index,
        )


def _read_heads(sources: Sequence[ParquetSource]) -> tuple[Footer, RowIndex, str]:
    footers = [Footer.from_metadata(source.metadata) for source in sources]
    for source in sources:
        source.require_vectors("logits")
        if source.n_rows == 0:
            raise InputError("the file is empty: it has no rows. Make it again.")
    tables = [source.table(COLUMNS) for source in sources]
    index = RowIndex.concatenate([read_index(t, s.n_rows) for t, s in zip(tables, sources, strict=True)])
    index.check_ids_are_unique()
    footer = replace(
        footers[-1],
        class_counts={state: counts for part in footers for state, counts in part.class_counts.items()},
        widths={state: width for part in footers for state, width in part.widths.items()},
    )
    return footer, index, read_method(tables[0])


def _widths(sources: Sequence[ParquetSource], footer: Footer, index: RowIndex) -> dict[int, int]:
    """The width of each state that has rows. The footer spares reading it, where it is plausible."""
    numbers, first_rows = np.unique(index.state, return_index=True)
    most = len(footer.class_origin or ())
    return {
        state: footer.widths[state]
        if 0 < footer.widths.get(state, 0) <= most
        else _width_at(sources, "logits", row)
        for state, row in zip(numbers.tolist(), first_rows.tolist(), strict=True)
    }


def _width_at(sources: Sequence[ParquetSource], column: str, row: int) -> int:
    ends = np.cumsum([source.n_rows for source in sources])
    part = int(np.searchsorted(ends, row, side="right"))
    width = sources[part].width(column, row - int(ends[part]) + sources[part].n_rows)
    if width == 0:
        raise InputError(f"row {row}: '{column}' is empty. Remove such rows.")
    return width


def _check_labels(index: RowIndex, footer: Footer) -> None:
    widths = np.zeros(max(footer.widths) + 1, np.int64)
    widths[list(footer.widths)] = list(footer.widths.values())
    # A test row may belong to a class that only a later, wider state knows.
    n_classes = max(widths.max(), len(footer.class_origin or ()))
    limit = np.where(index.split == Split.TEST, n_classes, widths[index.state])
    broken = np.flatnonzero((index.label < UNLABELLED) | (index.label >= limit))
    if broken.size:
        row = broken[0]
        raise InputError(
            f"row {row}: label {index.label[row]} is out of range for {limit[row]} classes. "
            "Labels count from 0; if yours count from 1, use `calib import --label-base 1`."
        )


def _class_origin(footer: Footer, index: RowIndex, classes_per_state: str | None) -> Ints:
    n_classes = max(footer.widths.values())
    if classes_per_state is not None:
        return class_origin_from_sizes(classes_per_state, n_classes)
    if footer.class_origin is None:
        return infer_class_origin(index, n_classes)
    if len(footer.class_origin) < n_classes:
        raise InputError(
            f"its footer knows {len(footer.class_origin)} classes, but its rows have {n_classes} logits. "
            "Write the file without its footer, or make it again."
        )
    return np.array(footer.class_origin)


def _counts(stated: list[float] | None, columns: Ints, index: RowIndex) -> Floats | None:
    if stated is not None:
        if len(stated) <= columns[-1]:
            raise InputError(f"its footer has only {len(stated)} class counts. Give them with --counts FILE.")
        return np.array(stated, np.float64)[columns]
    trained = index.label[(index.split == Split.TRAIN) & (index.label != UNLABELLED)]
    return np.bincount(trained, minlength=len(columns)).astype(np.float64) if trained.size else None
