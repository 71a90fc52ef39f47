"""CSV, TSV and whitespace-separated text."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from ...errors import InputError
from ...notices import counted
from ..limits import BATCH_CELLS
from ..table import Table
from .builder import ColumnBuilder
from .dialect import COMMA_FRACTION, Layout, Row, find_delimiter, find_layout, split_rows
from .text import Text

_HEAD_ROWS = 200
_HEAD_CELLS = 50_000


def read_delimited(text: Text) -> Table:
    filled = (line for line in text.lines() if line.strip())
    delimiter = find_delimiter([line[:_HEAD_CELLS] for line in islice(filled, _HEAD_ROWS)])
    rows = split_rows(text.lines(), delimiter)
    head = _head(rows)
    layout = find_layout(head)
    header = layout.header or [str(position) for position in range(layout.width)]
    builder = ColumnBuilder([name or f"Unnamed: {position}" for position, name in enumerate(header)])
    lines = array("q")
    body = _checked(chain(head[layout.n_above :], rows), layout)
    while batch := list(islice(body, 1 + BATCH_CELLS // (layout.width + 8))):
        builder.add(list(zip(*(cells for _, cells in batch), strict=True)))
        lines.extend(line for line, _ in batch)
    return Table(
        builder.finish(),
        named=layout.header is not None,
        lines=np.array(lines),
        remarks=[*text.remarks, *_remarks(layout)],
    )


def _head(rows: Iterator[Row]) -> list[Row]:
    head, n_cells = [], 0
    for row in islice(rows, _HEAD_ROWS):
        head.append(row)
        n_cells += len(row[1])
        if n_cells > _HEAD_CELLS and len(head) > 4:
            break
    if not head:
        raise InputError("the file is empty: it has no rows. Save it again.")
    return head


def _checked(rows: Iterable[Row], layout: Layout) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) != layout.width:
            if cells[0].startswith("#"):
                continue
            if len(cells) < layout.width or any(map(str.strip, cells[layout.width :])):
                raise InputError(
                    f"line {line}: the rows are ragged: this one has {counted(len(cells), 'cell')} where "
                    f"the {'header has' if layout.header else 'others have'} {layout.width}. "
                    "Correct or remove it, and quote any cell that holds the delimiter."
                )
            cells = cells[: layout.width]
        if layout.decimal_comma:
            cells = [cell.replace(",", ".") if COMMA_FRACTION.fullmatch(cell) else cell for cell in cells]
        yield line, cells


def _remarks(layout: Layout) -> Iterator[str]:
    if n_titles := layout.n_above - (layout.header is not None):
        yield f"skipped {counted(n_titles, 'line')} above the table"
    if layout.header and all(map(str.isdecimal, layout.header)):
        yield "the first row is a header"
    if layout.decimal_comma:
        yield "decimal commas"
