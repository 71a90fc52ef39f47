"""Plain aligned columns, for the commands that describe rather than measure."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence

from ..notices import printable


def print_columns(rows: Iterable[Sequence[object]], *, numeric: bool = False) -> None:
    """Numbers align right. Otherwise the last column wraps, on a terminal."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        if numeric:
            print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
            continue
        lead = "".join(cell.ljust(width + 2) for cell, width in zip(row[:-1], widths, strict=False))
        columns = max(len(lead) + 30, shutil.get_terminal_size((10_000, 24)).columns)
        print(textwrap.fill(row[-1] or "-", columns, initial_indent=lead, subsequent_indent=" " * len(lead)))
