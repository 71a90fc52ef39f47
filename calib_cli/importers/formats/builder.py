"""Gathering cells into columns a batch at a time, with the numbers kept on disk."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from .. import names
from ..limits import check_column_count
from ..table import Column, number
from .buffers import Spool

Cells = Sequence[Any] | Column

_BETWEEN_ITEMS = re.compile(r"\s*,\s*|\s+")  # as Python and NumPy print lists


class ColumnBuilder:
    """A column holds numbers until a cell proves otherwise; from then on its cells are kept as they are."""

    def __init__(self, headings: Sequence[str]) -> None:
        check_column_count(len(headings))
        repeated = [name for name, count in Counter(headings).items() if count > 1]
        if repeated:
            raise InputError(f"two of its columns are called '{repeated[0]}'. Rename or drop one.")
        self._headings = headings
        self._numbers = Spool()  # (rows, columns) of float64
        self._n_rows = 0
        self._vectors: dict[int, _Vectors] = {}
        # An id can be too large for a float.
        self._cells: dict[int, list[Any]] = {
            position: [] for position, name in enumerate(headings) if names.plain(name) in names.SAMPLE_ID
        }

    def add(self, batch: Sequence[Cells]) -> None:
        """Append rows, given as the cells of each column."""
        matrix = np.full((len(batch[0]), len(batch)), np.nan)
        for position, cells in enumerate(batch):
            if self._n_rows == 0 and _is_vector(next((c for c in cells if c is not None), None)):
                self._vectors[position] = _Vectors()
            if position in self._vectors:
                self._vectors[position].add(cells)
            elif position not in self._cells and (values := _floats(cells)) is not None:
                matrix[:, position] = values
            else:
                self._cells.setdefault(position, []).extend(cells)
        self._numbers.write(matrix.data)
        self._n_rows += len(matrix)

    def finish(self) -> dict[str, Column]:
        if self._n_rows == 0:
            raise InputError("the file is empty: it has no rows. Save it again.")
        matrix = np.frombuffer(self._numbers.view()).reshape(self._n_rows, -1)
        columns = {}
        for position, name in enumerate(self._headings):
            if position in self._vectors:
                columns[name] = self._vectors[position].finish()
            elif cells := self._cells.get(position):
                columns[name] = _objects([*matrix[: -len(cells), position].tolist(), *cells])
            else:
                columns[name] = matrix[:, position]
        return columns


def as_column(cells: Cells) -> Column:
    builder = ColumnBuilder([""])
    builder.add([cells])
    return builder.finish()[""]


class _Vectors:
    """A column with a list of numbers in each cell."""

    def __init__(self) -> None:
        self._values = Spool()
        self._lengths: list[int] = []
        self._misfits: dict[int, Any] = {}  # by row; they are an error only if the column is used

    def add(self, cells: Cells) -> None:
        vectors: list[Floats] = [np.empty(0)]
        for cell in cells:
            vector = _floats(_items(cell)) if _is_vector(cell) else None
            if vector is None:
                self._misfits[len(self._lengths)] = (
                    f"an array of {cell.shape}" if isinstance(cell, np.ndarray) else cell
                )
            else:
                vectors.append(vector)
            self._lengths.append(0 if vector is None else len(vector))
        self._values.write(np.concatenate(vectors).data)

    def finish(self) -> Column:
        values = np.frombuffer(self._values.view())
        if not self._misfits and len(set(self._lengths)) == 1:
            return values.reshape(len(self._lengths), self._lengths[0])
        vectors = np.split(values, np.cumsum(self._lengths[:-1], dtype=np.int64))
        return _objects([self._misfits.get(row, vector) for row, vector in enumerate(vectors)])


def _is_vector(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.lstrip().startswith("[") and cell.rstrip().endswith("]")
    return isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim > 0)


def _items(cell: Any) -> Cells:
    if isinstance(cell, str):
        return _BETWEEN_ITEMS.split(cell.strip()[1:-1].strip())
    is_batch_of_one = isinstance(cell, np.ndarray) and cell.ndim == 2 and len(cell) == 1
    items: Cells = cell[0] if is_batch_of_one else cell
    return items


def _floats(cells: Cells) -> Floats | None:
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
        return cells.astype(np.float64) if cells.ndim == 1 and cells.dtype.kind in "biuf" else None
    with suppress(TypeError, ValueError, OverflowError):
        return np.fromiter(map(float, cells), np.float64, len(cells))
    values = [number(cell) for cell in cells]
    return None if None in values else np.array(values, np.float64)


def _objects(cells: list[Any]) -> Column:
    return np.fromiter(cells, object, len(cells))  # `np.array` would look inside the cells
