"""A report as text, in the format asked for."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import partial

from ..metrics.registry import ALL
from ..notices import note, printable, some, warn
from ..results.result import Result
from ..results.series import Series
from .matrix import matrix_records, matrix_tables
from .options import Layout, Presentation
from .published.figures import figure_record, figures_beside, remarks
from .records import Record, records, series_record, to_csv, to_json
from .renaming import Renaming
from .settings import by_seed, shaped_records
from .tables.choosing import averaged_tables, labelled
from .tables.latex import to_latex
from .tables.model import ResultTable, captioned, known_keys
from .tables.papers import sections
from .tables.plain import plain_tables
from .tables.text import STYLES, to_markdown, to_text


def prepare_report(
    results: Sequence[Result], series: Sequence[Series], layout: Layout, names: Renaming
) -> Callable[[], None]:
    """Returns what prints it, so that a wrong flag is refused before any output is written."""
    if unknown := [key for key in layout.metric_keys if key not in (ALL, *known_keys(results, [ALL]))]:
        warn(f"{some(unknown)} cannot be known from these files. docs/metrics.md says what each needs.")
    if layout.is_data:
        return partial(print_records, [*map(names.record, _records(results, series, layout))], layout.format)
    tables = averaged_tables(series, layout) if layout.as_in_papers else []
    if layout.per_state or not tables:
        tables += plain_tables(results, layout.metric_keys, per_state=layout.per_state)
    if layout.matrix:
        tables += matrix_tables(_with_matrix(series, layout), layout.metric_keys)
    return partial(print_tables, [*map(names.table, tables)], layout, _diagrams(series, layout, names))


def _diagrams(series: Sequence[Series], layout: Layout, names: Renaming) -> str:
    if not layout.diagram:
        return ""
    if not labelled(series):
        warn("drew no diagram: it needs labelled test rows.")
        return ""
    from .diagram import to_diagrams

    return "\n" + to_diagrams(labelled(series), _columns(), names)


def print_records(rows: Sequence[Record], format_: str) -> None:
    if format_ == "json":
        _write(to_json(rows))
    elif sys.stdout.isatty():
        _write(to_csv(rows, terminal=True))
    else:
        _write_as_it_is(to_csv(rows))  # data for another program, which needs the names unchanged


def print_tables(tables: Sequence[ResultTable], shown: Presentation, diagrams: str = "") -> None:
    tables = captioned(tables, shown.caption)
    if shown.format == "table":
        bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        _write(to_text(tables, _columns(), bold=bold) + diagrams, STYLES if bold else ())
    elif shown.format == "markdown":
        _write(to_markdown(tables))
    else:
        _write(to_latex(tables, shown.label, shown.table_width))


def _records(results: Sequence[Result], series: Sequence[Series], layout: Layout) -> list[Record]:
    if layout.matrix:
        return matrix_records(_with_matrix(series, layout), layout.metric_keys)
    if layout.per_state or not layout.as_in_papers:
        return records(results, per_state=layout.per_state, keys=layout.metric_keys)
    if layout.is_shaped:
        return shaped_records(series, layout)
    rows = []
    for part in sections(series):
        ours = [series_record(one, layout.metric_keys) | {"published": False} for one in part]
        rows += ours
        if layout.published:
            for figure in map(figure_record, figures_beside(part)):
                rows.append({key: figure.get(key) for key in ours[0]} | {"published": True})
            note("\n".join(remarks(part)))
    return rows


def _with_matrix(series: Sequence[Series], layout: Layout) -> Sequence[Series]:
    """As in the tables above them, seeds are averaged only on request."""
    return by_seed(labelled(series) or series, layout.settings if layout.as_in_papers else ["seed"])


def _columns() -> int:
    return max(40, shutil.get_terminal_size().columns)


def _write(text: str, styles: Sequence[str] = ()) -> None:
    """Line breaks and these `styles` are the only control characters that are not spelt out."""
    allowed = ["\n", *styles]
    parts = re.split(f"({'|'.join(map(re.escape, allowed))})", text)
    _write_as_it_is("".join(part if part in allowed else printable(part) for part in parts))


def _write_as_it_is(text: str) -> None:
    """A name that stdout's encoding cannot hold is spelt out, rather than ending the report."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
