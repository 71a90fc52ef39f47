"""Tables as LaTeX floats with booktabs rules, split so that each fits an article's page."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..escaping import latex_text
from .model import Cell, Table

_MOST_CHARACTERS = 74  # of \footnotesize digits across the 345 pt of the article class
_MOST_ROWS = 40
_WIDEST_LABEL = 26  # longer ones wrap
_FLOATS_AT_ONCE = 16  # LaTeX fails once it is holding back too many


def to_latex(tables: Sequence[Table]) -> str:
    floats = [_float(part) for table in tables for part in _parts(table)]
    for position in range(_FLOATS_AT_ONCE, len(floats), _FLOATS_AT_ONCE):
        floats[position] = "\\clearpage\n" + floats[position]
    return "\n".join(["% Needs \\usepackage{booktabs}.", *floats])


def _parts(table: Table) -> Iterator[Table]:
    """Only the first has the caption and the notes."""
    parts = [
        replace(panel, rows=panel.rows[start : start + _MOST_ROWS])
        for panel in table.panels(lambda panel: _characters(panel) <= _MOST_CHARACTERS)
        for start in range(0, len(table.rows), _MOST_ROWS)
    ]
    yield replace(parts[0], caption=table.caption + (" Bold marks the best." if table.has_best else ""))
    for part in parts[1:]:
        yield replace(part, title=f"{table.title}, continued", caption="", notes=[])


def _label_widths(table: Table) -> list[int]:
    return [max(map(len, texts)) for texts in zip(table.stub, *(r.labels for r in table.rows), strict=True)]


def _characters(table: Table) -> int:
    """An estimate of the width. Spaces and punctuation are about half as wide as digits."""
    widths = [
        max(len(column.name), *(len(r.cells[n].value) + len(r.cells[n].spread) * 7 // 8 for r in table.rows))
        + 2
        for n, column in enumerate(table.columns)
    ]
    total, start = sum(min(width, _WIDEST_LABEL) + 2 for width in _label_widths(table)), 0
    for group, span in table.groups() or [("", len(widths))]:
        total += max(len(group) + 2, sum(widths[start : start + span]))
        start += span
    return total


def _float(table: Table) -> str:
    wrapping = f"p{{{_WIDEST_LABEL / 2:g}em}}"
    labels = "".join(wrapping if width > _WIDEST_LABEL else "l" for width in _label_widths(table))
    caption = " ".join(filter(None, [f"{table.title}.", table.caption, *table.notes]))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{latex_text(caption)}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{{labels}{'r' * len(table.columns)}}}",
        r"\toprule",
        *_group_lines(table),
        _line(map(latex_text, [*table.stub, *(column.name for column in table.columns)])),
        r"\midrule",
    ]
    for number, (shown, row) in enumerate(zip(table.sparse_labels(), table.rows, strict=True)):
        lines += [r"\addlinespace"] if number and len(shown) > 1 and shown[0] else []
        lines.append(_line([*map(_label, shown), *map(_cell, row.cells)]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _group_lines(table: Table) -> list[str]:
    headings, rules, start = [""] * len(table.stub), [], len(table.stub) + 1
    for group, span in table.groups():
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{latex_text(group)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] if group else []
        start += span
    return [_line(headings), " ".join(rules)] if rules else []


def _line(texts: Iterable[str]) -> str:
    return " & ".join(texts) + r" \\"


def _label(text: str) -> str:
    return latex_text(text).replace("/", r"\slash{}") if len(text) > _WIDEST_LABEL else latex_text(text)


def _cell(cell: Cell) -> str:
    value = "--" if cell == Cell() else latex_text(cell.value).replace("-", "$-$")
    spread = latex_text(cell.spread).replace("-", "$-$")
    return " ".join(filter(None, [rf"\textbf{{{value}}}" if cell.best else value, spread]))
