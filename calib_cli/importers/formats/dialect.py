"""Working out how a text table is written: its delimiter, decimal mark, title and header.

`csv.Sniffer` is no help here: it splits decimal commas, and knows neither titles nor numbered headers.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...errors import InputError
from .. import names
from ..limits import MAX_LINE, check_column_count

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
ONE_COLUMN = "\x1f"  # a delimiter that never occurs

_SIGN = "[-+\N{MINUS SIGN}]?"
_VALUE = re.compile(
    rf"{_SIGN}((\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|inf|nan)|true|false|\[.*\]", re.I | re.S
)
_FRACTION = re.compile(rf"{_SIGN}\d*[.,]\d+(e[-+]?\d+)?", re.I)
COMMA_FRACTION = re.compile(rf"\s*{_SIGN}\d*,\d+(e[-+]?\d+)?\s*", re.I)
_THOUSANDS = re.compile(rf"{_SIGN}[1-9]\d{{0,2}},\d{{3}}")
_NEVER_TWO_NUMBERS = re.compile(r"-0,|.*,0\d")
_GLANCE = 4096  # characters of a line that tell its delimiter

Row = tuple[int, list[str]]  # a line number and cells


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    width: int
    n_above: int  # rows above the data: a title and the header
    decimal_comma: bool


def split_rows(lines: Iterable[str], delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    """The rows that are not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # one cell can hold a whole list of scores
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for cells in reader:
            # `""` is how pandas writes an empty cell that is alone on its line.
            if any(map(str.strip, cells)) or (cells == [""] and delimiter == ONE_COLUMN):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {start}: a quotation mark is not closed, or text follows it ({error}). Correct the line."
        ) from error


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that leaves the most characters in cells that are numbers."""
    glances = [line[:_GLANCE] for line in lines if line.strip()]
    below = [line.strip() for line in glances[1:]]
    if all(map(COMMA_FRACTION.fullmatch, below)) and any(map(_NEVER_TWO_NUMBERS.match, below)):
        return ONE_COLUMN
    merits = {}
    for delimiter in DELIMITERS:
        rows = [cells for line in glances for _, cells in split_rows([line], delimiter, strict=False)]
        values = [c for cells in rows if len(cells) > 1 for c in map(str.strip, cells) if _VALUE.fullmatch(c)]
        # Names with spaces are more usual than a table of nothing but words.
        if 2 * sum(len(cells) > 1 for cells in rows) >= len(rows) and (values or delimiter != " "):
            merits[delimiter] = sum(map(len, values))
    return max(merits, key=merits.__getitem__, default=ONE_COLUMN)


def find_layout(head: Sequence[Row]) -> Layout:
    """The layout that the first rows of a table show."""
    check_column_count(max(len(cells) for _, cells in head))
    rows = [[cell.strip() for cell in cells] for _, cells in head]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    regular = [row for row in rows if len(row) == width]
    body = regular[len(regular) // 2 :]
    numeric = [j for j in range(width) if 2 * sum(bool(_VALUE.fullmatch(row[j])) for row in body) > len(body)]
    start = next((i for i, row in enumerate(rows) if _is_data(row, width, numeric)), len(rows))
    if start < len(rows) - 1 and _numbers_the_columns(rows[start], rows[start + 1 :]):
        start += 1
    header, n_above = _header(rows[:start], width)
    commas = [cell for row in rows[start:] for cell in row if COMMA_FRACTION.fullmatch(cell)]
    # If every one could also be read as thousands, such as 1,234, they are left to be refused as text.
    decimal_comma = not all(map(_THOUSANDS.fullmatch, commas))
    return Layout(header, width if header is None else len(header), n_above, decimal_comma)


def _is_data(row: list[str], width: int, numeric: list[int]) -> bool:
    if row[0].startswith("#") and not any(map(_VALUE.fullmatch, row)):
        return False
    if 2 * sum(bool(_FRACTION.fullmatch(cell)) for cell in row) >= len(row):
        return True  # even if it is damaged: it must be reported, not skipped as a title
    if len(row) != width:
        return all(map(_VALUE.fullmatch, row))
    if any(map(_is_heading, row)) and not any(map(_FRACTION.fullmatch, row)):
        return False
    cells = [row[j] for j in numeric if row[j]]
    return not numeric or (bool(cells) and all(map(_VALUE.fullmatch, cells)))


def _numbers_the_columns(row: list[str], below: list[list[str]]) -> bool:
    """Whether `row` is a header such as `0,1,2` or `,0`, which pandas writes for unnamed columns."""
    numbered = [cell for cell in row if cell.isdecimal()]
    if not any(numbered == [str(base + j) for j in range(len(numbered))] for base in (0, 1)) or not numbered:
        return False
    if any(map(_FRACTION.fullmatch, row)):
        return False
    if row[0] == "" and all(other[0] for other in below):
        return True
    cells = [cell for other in below for cell, own in zip(other, row, strict=False) if own.isdecimal()]
    one_hot = len(numbered) > 2 and set(cells) <= {"0", "1"}
    whole = sum(map(str.isdecimal, cells))
    return one_hot or (2 * whole < len(cells) if len(numbered) > 1 else row == ["0"] and whole == 0)


def _header(above: list[list[str]], width: int) -> tuple[list[str] | None, int]:
    """The header among the rows above the data, and how many rows there are down to it."""
    if not above:
        return None, 0
    rows = [_uncommented(row, width) for row in above]
    for count, row in reversed(list(enumerate(rows, 1))):
        if len(row) == width and any(map(_is_heading, row)) and _is_full(row):
            return row, count
    last = rows[-1]
    if len(last) == width and _is_full(last):
        return last, len(rows)
    if len(last) == width - 1 > 1 and not above[-1][0].startswith("#") and any(map(_is_heading, last)):
        return ["", *last], len(rows)  # R leaves out the cell above its row names
    if len(last) > 1 and any(map(_is_heading, last)) and not above[-1][0].startswith("#"):
        return last, len(rows)  # the rows will be reported for not matching it
    return None, len(rows)


def _uncommented(row: list[str], width: int) -> list[str]:
    """Without the `# ` that `np.savetxt` puts before a header."""
    if row[0] == "#" and len(row) == width + 1:
        return row[1:]
    return [row[0].lstrip("# "), *row[1:]]


def _is_heading(cell: str) -> bool:
    return names.is_heading(cell) and not _VALUE.fullmatch(cell)  # `true` is both


def _is_full(row: list[str]) -> bool:
    """Unlike a title, which a spreadsheet pads with empty cells."""
    return len(row) == 1 or any(row[1:])
