"""Tables as LaTeX floats with booktabs rules: in one column of two if they fit it, or else across both.

A wide one is set tighter, and at last split.

pandas' Styler would still need the fitting and the escaping: it passes on a leading [ and letters that
pdflatex lacks, and rules no group of columns. It also needs Jinja2, and takes four times as long a row.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from ...escaping import latex_text
from ...notices import printable, some, warn
from .model import ResultTable, Row, TableCell

# Lengths are in points. The article class has 345 by 550, and ACL's columns of 219 are the narrowest in use.
_PAGE, _COLUMN, _HEIGHT = 345, 219, 550
_POINTS_AN_INCH = 72.27
_USABLE = 0.98  # of a width, since that of a table is an estimate
_CAPTION_LINE, _CAPTION_CHARACTER = 12, 4.7
_WIDEST_LABEL = 26  # characters; longer ones wrap
_FLOATS_AT_ONCE = 16  # LaTeX fails once it is holding back too many
_KEY_WORDS = 8  # of a title, in its label
_PADDINGS = (6, 5, 4, 3.5, 3, 2.5)  # the largest that fits is used
# Of Computer Modern's characters, in widths of a digit. The rest are about as wide as one.
_SHARES = {
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZw+-±<>=", 1.5),
    **dict.fromkeys("MWm%#&@", 1.75),
    **dict.fromkeys("bdhknpquvxy", 1.12),
    **dict.fromkeys("frst ()", 0.75),
    **dict.fromkeys("ijl.,:[]", 0.56),
}
_BOLD = 1.16


@dataclass(frozen=True)
class _Font:
    command: str
    digit: float  # its width
    line: float


_FOOTNOTE = _Font(r"\footnotesize", 4.25, 9.5)
_SCRIPT = _Font(r"\scriptsize", 3.99, 8)
_TINY = _Font(r"\tiny", 3.41, 6)


@dataclass(frozen=True)
class _Style:
    font: _Font
    spread_font: _Font
    padding: float  # on each side of a column, at least
    stacked: bool  # spreads stand under their values, rather than beside them


_STYLES = (  # the most readable first
    _Style(_FOOTNOTE, _SCRIPT, 4, stacked=False),
    _Style(_SCRIPT, _TINY, 3, stacked=False),
    _Style(_FOOTNOTE, _SCRIPT, 3, stacked=True),
    _Style(_SCRIPT, _SCRIPT, 3, stacked=True),
    _Style(_SCRIPT, _TINY, 2, stacked=True),
)


def to_latex(tables: Sequence[ResultTable], label: str | None = None, inches: float | None = None) -> str:
    """Each table's label is `label`, or comes from its title. `inches` are the width of the page's text."""
    page = _PAGE if inches is None else inches * _POINTS_AN_INCH
    floats: list[str] = []
    taken: Counter[str] = Counter()
    for table in tables:
        words = re.findall("[a-z0-9]+", table.title.lower())[:_KEY_WORDS] or ["results"]
        key = label or f"tab:{'-'.join(words)}"
        taken[key] += 1
        floats += _floats(table, key if taken[key] == 1 else f"{key}:{taken[key]}", page)
    for position in range(_FLOATS_AT_ONCE, len(floats), _FLOATS_AT_ONCE):
        floats[position] = "\\clearpage\n" + floats[position]
    if lacking := list(dict.fromkeys(re.findall(r"\(U\+\w+\)", "".join(floats)))):
        warn(f"plain pdflatex lacks some characters, which stand as {some(lacking)}. Edit those.")
    return "\n".join(["% Needs \\usepackage{booktabs}.", *floats])


def _floats(table: ResultTable, key: str, page: float) -> Iterator[str]:
    """The first has the caption and the label. Each has the notes, which explain its marks."""
    environment, width = "table", _USABLE * min(_COLUMN, page)
    styles = [style for style in _STYLES if not style.stacked and _width(table, style) <= width]
    if not styles and page > _COLUMN:
        environment, width = "table*", _USABLE * page  # which in a document of one column is a table
    layouts = {style: _pages(table, style, width) for style in styles or _STYLES}
    style = min(layouts, key=lambda style: sum(map(len, layouts[style])))
    title = table.title.removesuffix(".")
    below, *notes = table.texts_below()
    for number, parts in enumerate(layouts[style]):
        stop = "" if title.endswith(("?", "!")) else "."
        caption = f"{title}, continued." if number else f"{title}{stop} {below}".strip()
        roomier = (replace(style, padding=points) for points in _PADDINGS if points > style.padding)
        padding = next((s for s in roomier if all(_width(p, s) <= width for p in parts)), style).padding
        lines = [
            rf"\begin{{{environment}}}[htbp]",
            rf"\centering{style.font.command}\setlength{{\tabcolsep}}{{{padding}pt}}",
            rf"\caption{{{_breakable(caption)}}}",
            *([] if number else [rf"\label{{{key}}}"]),
            *(line for part in parts for line in (r"\par\medskip", *_tabular(part, style))),
            *(rf"\par\smallskip\raggedright {_breakable(note)}" for note in notes),
            rf"\end{{{environment}}}",
        ]
        yield "\n".join(lines) + "\n"


def _pages(table: ResultTable, style: _Style, width: float) -> list[list[ResultTable]]:
    """Parts that fit the width, gathered into as many as fit the height."""
    texts = [table.title, *table.texts_below()]
    most = _HEIGHT - _CAPTION_LINE * sum(1 + len(text) * _CAPTION_CHARACTER // width for text in texts)
    most = max(most, _HEIGHT // 3)  # if the texts fill the page, single rows would not help
    pages: list[list[ResultTable]] = []
    room = 0.0
    for panel in table.panels(lambda panel: _width(panel, style) <= width):
        for part in panel.slices(lambda part: _height(part, style) <= most):
            height = _height(part, style)
            if height > room:
                pages.append([])
                room = most
            pages[-1].append(part)
            room -= height
    return pages


def _width(table: ResultTable, style: _Style) -> float:
    digit, gap = style.font.digit, 2 * style.padding

    def of_cell(cell: TableCell) -> float:
        value = digit * (_digits(cell.value) * (_BOLD if cell.best else 1) + len(cell.mark))
        spreads = [style.spread_font.digit * _digits(_tight(text)) for text in cell.spreads]
        return max([value, *spreads]) if style.stacked else value + sum(spreads) + 1.5 * len(spreads)

    columns = [
        gap + max(digit * max(map(_digits, _heading(table, n))), *(of_cell(r.cells[n]) for r in table.rows))
        for n in range(len(table.columns))
    ]
    spans = [max(gap + digit * _digits(g), sum(columns[n] for n in span)) for g, span in table.groups()]
    labels = [
        gap + digit * (_WIDEST_LABEL if max(map(len, texts)) > _WIDEST_LABEL else max(map(_digits, texts)))
        for texts in zip(table.stub, *(row.labels for row in table.rows), strict=True)
    ]
    return sum(labels) + sum(spans or columns) - gap  # the outer edges have no padding


def _height(table: ResultTable, style: _Style) -> float:
    lines = 6.0  # headings and rules
    for labels, row in zip(table.sparse_labels(), table.rows, strict=True):
        wrapped = max((1.3 * len(label) // _WIDEST_LABEL for label in labels), default=0)
        lines += 1 + wrapped + style.stacked * max(len(cell.spreads) for cell in row.cells)
        lines += 0.6 * _opens_group(labels)
    return lines * style.font.line


def _digits(text: str) -> float:
    """The width of `text`, in digits. A character that pdflatex lacks is spelt out, as in (U+732B)."""
    return sum(_SHARES.get(c, 1 if ord(c) < 0x180 else _sign_width(c)) for c in printable(text))


def _sign_width(character: str) -> float:
    return 10 if latex_text(character).startswith("(U+") else 1 if character == "†" else 1.5


def _heading(table: ResultTable, column: int) -> list[str]:
    """Its lines: two, where it has several words and is much longer than its figures."""
    name = table.columns[column].name
    words = name.split(" ")
    if len(words) == 1 or len(name) <= 4 + max(len(row.cells[column].value) for row in table.rows):
        return [name]
    splits = ([" ".join(words[:n]), " ".join(words[n:])] for n in range(1, len(words)))
    return min(splits, key=lambda lines: max(map(len, lines)))


def _opens_group(labels: Sequence[str]) -> bool:
    return len(labels) > 1 and bool(labels[0])


def _tabular(table: ResultTable, style: _Style) -> Iterator[str]:
    wrapping = f"p{{{_WIDEST_LABEL * style.font.digit:.0f}pt}}"
    labels = "".join(wrapping if width > _WIDEST_LABEL else "l" for width in table.label_widths())
    yield rf"\begin{{tabular}}{{@{{}}{labels}{'r' * len(table.columns)}@{{}}}}"
    yield r"\toprule"
    yield from _group_lines(table)
    headings = [*([name] for name in table.stub), *(_heading(table, n) for n in range(len(table.columns)))]
    for texts in reversed(list(zip_longest(*map(reversed, headings), fillvalue=""))):
        yield _line(map(latex_text, texts))
    yield r"\midrule"
    for number, (shown, row) in enumerate(zip(table.sparse_labels(), table.rows, strict=True)):
        if number and _opens_group(shown):
            yield r"\addlinespace"
        yield from _row_lines(replace(row, labels=shown), style)
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _group_lines(table: ResultTable) -> list[str]:
    headings, rules, first = [""] * len(table.stub), [], len(table.stub) + 1
    for group, span in table.groups():
        edge, trim = ("@{}", "l") if span[-1] == len(table.columns) - 1 else ("", "lr")
        headings.append(rf"\multicolumn{{{len(span)}}}{{c{edge}}}{{{latex_text(group)}}}")
        if group:
            rules.append(rf"\cmidrule({trim}){{{first + span[0]}-{first + span[-1]}}}")
    return [_line(headings), " ".join(rules)] if rules else []


def _row_lines(row: Row, style: _Style) -> Iterator[str]:
    parts = [_parts(cell, style) for cell in row.cells]
    cells = parts if style.stacked else [[r"\,".join(texts)] for texts in parts]
    return map(_line, zip_longest(*([_label(label)] for label in row.labels), *cells, fillvalue=""))


def _line(texts: Iterable[str]) -> str:
    return " & ".join(texts) + r" \\"


def _label(text: str) -> str:
    return rf"\raggedright {_breakable(text)}" if len(text) > _WIDEST_LABEL else latex_text(text)


def _breakable(text: str) -> str:
    return latex_text(text).replace("/", r"\slash{}")


def _tight(spread: str) -> str:
    return spread.replace("± ", "±")


def _parts(cell: TableCell, style: _Style) -> list[str]:
    if cell == TableCell():
        return ["--"]
    value, *spreads = (latex_text(_tight(text)).replace("-", "$-$") for text in (cell.value, *cell.spreads))
    value = (rf"\textbf{{{value}}}" if cell.best else value) + latex_text(cell.mark)
    return [value, *(f"{{{style.spread_font.command} {text}}}" for text in spreads)]
