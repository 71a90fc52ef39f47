"""Writing format 1, for callers that have their rows in order."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..arrays import UNLABELLED, Floats, Mask
from .footer import Footer
from .index import RowIndex
from .schema import ROW_GROUP_BYTES, Split, arrow_schema

_INDEX_BYTES = 32  # what the small columns add to a row


class Writer:
    """Takes batches ordered by state and split, each within one of them, and forms bounded row groups."""

    def __init__(self, parquet: pq.ParquetWriter, method: str) -> None:
        self._parquet = parquet
        self._method = method
        self._pending: list[pa.RecordBatch] = []
        self._group = (-1, -1)
        self._free_rows = 0

    def write(self, index: RowIndex, logits: Floats, features: Floats | None) -> None:
        if len(index) == 0:
            return
        group = (int(index.state[0]), int(index.split[0]))
        vectors = [logits] if features is None else [logits, features]
        row_bytes = _INDEX_BYTES + 4 * sum(matrix.shape[1] for matrix in vectors)
        done = 0
        while done < len(index):
            if group != self._group or self._free_rows == 0:
                self._flush()
                self._group, self._free_rows = group, max(1, ROW_GROUP_BYTES // row_bytes)
            part = slice(done, min(len(index), done + self._free_rows))
            self._pending.append(self._batch(index.take(part), [matrix[part] for matrix in vectors]))
            self._free_rows -= part.stop - done
            done = part.stop

    def finish(self, footer: Footer) -> None:
        self._flush()
        self._parquet.add_key_value_metadata(footer.to_metadata())

    def _flush(self) -> None:
        if self._pending:
            self._parquet.write_table(pa.Table.from_batches(self._pending))
            self._pending = []

    def _batch(self, index: RowIndex, vectors: list[Floats]) -> pa.RecordBatch:
        columns = [
            _numbers(index.state, np.int16),
            _repeated(str(Split(index.split[0])), len(index)),
            _numbers(index.sample_id, np.int64),
            _numbers(index.origin, np.int16),
            _numbers(index.label, np.int32, valid=index.label != UNLABELLED),
            pa.Array.from_buffers(pa.bool_(), len(index), [None, _bits(index.kept)]),
            _repeated(self._method, len(index)),
            *map(_lists, vectors),
        ]
        return pa.RecordBatch.from_arrays(columns, schema=self._parquet.schema)


@contextmanager
def writing(sink: BinaryIO, *, method: str, features: bool) -> Iterator[Writer]:
    """A `Writer` on `sink`. Call its `finish` before leaving."""
    floats = ["logits.list.element", "features.list.element"]
    small = ["state", "split", "origin", "label", "method"]
    parquet = pq.ParquetWriter(
        sink,
        arrow_schema(features=features),
        compression="zstd",
        compression_level=1,
        use_dictionary=small,
        use_byte_stream_split=floats,
        write_statistics=[*small, "sample_id"],
        write_page_checksum=True,
        store_schema=False,  # a stored schema would hide the footer, which is added last
    )
    try:
        yield Writer(parquet, method)
    except BaseException:
        with suppress(OSError, pa.ArrowException):  # the first failure is the one to report
            parquet.close()
        raise
    parquet.close()


# These build arrays from buffers because `pa.array` imports pandas, which takes longer than most commands.


def _numbers(values: NDArray[Any], dtype: type, valid: Mask | None = None) -> pa.Array:
    data: NDArray[Any] = np.ascontiguousarray(values, dtype)
    buffers = [None if valid is None else _bits(valid), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(data.dtype), data.size, buffers)


def _bits(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))


def _offsets(n_rows: int, width: int) -> pa.Buffer:
    return pa.py_buffer(np.arange(n_rows + 1, dtype=np.int32) * width)


def _repeated(text: str, n_rows: int) -> pa.Array:
    encoded = text.encode()
    buffers = [None, _offsets(n_rows, len(encoded)), pa.py_buffer(encoded * n_rows)]
    return pa.Array.from_buffers(pa.string(), n_rows, buffers)


def _lists(matrix: Floats) -> pa.Array:
    buffers = [None, _offsets(*matrix.shape)]
    values = _numbers(matrix, np.float32)
    return pa.Array.from_buffers(pa.list_(pa.float32()), len(matrix), buffers, children=[values])
