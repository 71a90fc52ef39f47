"""One table of any metrics, whose rows and columns are settings that the user names."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...errors import InputError
from ...metrics.registry import METRICS
from ...notices import some
from ...results.result import Estimate, grouped
from ...results.series import Series
from ..options import Layout, names_in
from ..settings import METRIC, Settings, by_seed, settings_of
from .model import (
    INTERVALS,
    MARK,
    NOTE,
    ROWS,
    Column,
    Quantity,
    ResultTable,
    Row,
    TableCell,
    capitalised,
    caption,
    count_rows,
    legend,
    over_seeds,
)

_ROWS, _COLUMNS = ("learner", "method"), ("dataset",)  # by default
_DATA = ("dataset", "imbalance", "group", "seed", METRIC)  # results that differ in one are never rivals
_NEVER_HIDDEN = ("dataset", "imbalance", "group", "learner", "file", "method")
_SAID_OTHERWISE = (  # by a label or the caption
    *("seed", "entropy", "calibrate", "keep_calibrator", "variant", "protocol", "paper"),
)
_SELF_EVIDENT = ("dataset", "group", "learner", "file", "method", "variant", METRIC)
_NAMES = ("file", "variant")  # which most runs need not have
_UNSET = "unset"

Labels = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Entry:
    """A cell, before it has a place."""

    settings: Settings
    quantity: Quantity
    estimate: Estimate | None
    beyond_budget: bool
    terms: Hashable  # how far the run got and, where it matters, the protocol: rivals share them

    @classmethod
    def of(cls, series: Series, settings: Settings, key: str) -> "_Entry":
        quantity = Quantity.of(key)
        estimate = Estimate(count_rows(series.results[0])) if key == ROWS else series.estimate(key)
        protocol = series.setup.protocol if key == ROWS or METRICS[key].states == "by protocol" else None
        terms = series.results[0].reach, protocol
        return cls(settings | {METRIC: quantity.label}, quantity, estimate, series.beyond_budget, terms)

    def labels(self, keys: Sequence[str]) -> Labels:
        return tuple(self.settings.get(key, "" if key in _NAMES else _UNSET) for key in keys)


def shaped_table(series: Sequence[Series], layout: Layout, metrics: Sequence[str]) -> ResultTable:
    series = by_seed(series, layout.settings)
    settings = settings_of(series, layout.settings)
    if any(one.setup.group for one in series):
        metrics = [ROWS, *metrics]
    rows, columns = _axes(layout, settings, len(metrics))
    entries = [_Entry.of(one, own, key) for one, own in zip(series, settings, strict=True) for key in metrics]
    within = _within(layout.best, rows, columns, settings)
    seeds = {entry.estimate.n for entry in entries if entry.estimate and entry.estimate.n}
    cells = _cells(entries, _rivalry(within, rows, columns), counts=len(seeds) > 1)
    heads, grid = _arranged(cells, rows, columns)
    sentences = [
        *_scoring(series, metrics),
        legend(metrics),
        over_seeds(seeds),
        INTERVALS if series[0].draws is not None else "",
    ]
    return ResultTable(
        title=_title(settings, [*rows, *columns], metrics),
        stub=tuple(map(_name, rows)),
        headings=tuple(_name(key) for key in rows[:-1] if key in _SELF_EVIDENT),
        columns=heads,
        rows=grid,
        caption=" ".join(filter(None, sentences)),
        notes=list(_notes(series, settings, [*rows, *columns])),
        best_within=" and ".join(map(_name, within or ())),
    )


def _axes(layout: Layout, settings: Sequence[Settings], n_metrics: int) -> tuple[list[str], list[str]]:
    """The settings of the rows and of the columns, with whatever else it takes to give each result a cell."""
    rows, columns = names_in(layout.rows), names_in(layout.columns)
    known = list(dict.fromkeys(key for own in settings for key in own))

    def n_distinct(keys: Sequence[str]) -> int:
        return len({tuple(own.get(key) for key in keys) for own in settings})

    if layout.rows is None:
        rows = [key for key in _ROWS if key in known and key not in columns]
    if layout.columns is None:
        columns = [key for key in _COLUMNS if n_distinct([key]) > 1 and key not in rows]

    added = [key for key in _NEVER_HIDDEN if key not in (*rows, *columns) and n_distinct([key]) > 1]
    for key in sorted(known, key=lambda key: key in _SAID_OTHERWISE):
        shown = [*rows, *columns, *added]
        if key != "seed" and n_distinct([*shown, key]) > n_distinct(shown):
            added.append(key)
    outer = [key for key in added if key in _DATA]
    rows = [*outer, *rows]
    for key in sorted(set(added) - set(outer), key=lambda key: (key != "learner", added.index(key))):
        rows.insert(rows.index("method") if "method" in rows else len(rows), key)
    if METRIC not in (*rows, *columns) and (n_metrics > 1 or not columns):
        columns.append(METRIC)
    if not rows and "method" not in columns:
        rows = ["method"]
    return rows, columns


def _within(
    best: str | None, rows: Sequence[str], columns: Sequence[str], settings: Sequence[Settings]
) -> list[str] | None:
    """The settings within each of whose values the best is marked: none for overall, None for no mark."""
    shown = [*rows, *columns]
    if best is None:
        learners = grouped(settings, key=lambda own: own.get("learner"))
        has_rivals = any(len({own["method"] for own in part}) > 1 for part in learners.values())
        return ["learner"] if "learner" in shown and len(learners) > 1 and has_rivals else []
    names = names_in(best)
    if names == ["none"]:
        return None
    if names == ["overall"]:
        return []
    if not names or not set(names) <= set(shown):
        raise InputError(
            f"--best takes overall, none, or settings of the table ({', '.join(shown)}), not '{best}'."
        )
    return names


def _rivalry(
    within: Sequence[str] | None, rows: Sequence[str], columns: Sequence[str]
) -> Callable[[_Entry], Hashable]:
    """Entries with the same value are rivals. They lie along the axis of the methods, or of the learners."""
    if within is None:
        return id
    goes_across = "method" in columns or ("method" not in rows and "learner" in columns)
    fixed = [key for key in (rows if goes_across else columns) if key not in _ROWS]
    fixed += [*within, *(key for key in (*rows, *columns) if key in _DATA)]
    return lambda entry: (entry.labels(fixed), entry.terms)


def _cells(
    entries: Sequence[_Entry], rivalry: Callable[[_Entry], Hashable], *, counts: bool
) -> dict[_Entry, TableCell]:
    """With `counts`, each says how many seeds it has."""
    cells = dict.fromkeys(entries, TableCell())
    for rivals in grouped(entries, key=rivalry).values():
        estimates = [entry.estimate for entry in rivals]
        if not counts:
            estimates = [estimate and replace(estimate, n=None) for estimate in estimates]
        cells.update(zip(rivals, rivals[0].quantity.ranked(estimates), strict=True))
    return cells


def _arranged(
    cells: dict[_Entry, TableCell], rows: Sequence[str], columns: Sequence[str]
) -> tuple[list[Column], list[Row]]:
    """The budget's mark goes on the label of a whole row or column, and otherwise on cells."""
    down, across = _lines(list(cells), rows), _lines(list(cells), columns)
    row_labels = {row: _marked(rows, row, line) for row, line in down.items()}
    column_labels = {column: _marked(columns, column, line) for column, line in across.items()}
    placed = {}
    for entry, cell in cells.items():
        row, column = entry.labels(rows), entry.labels(columns)
        label_has_mark = row_labels[row] != row or column_labels[column] != column
        needs_mark = entry.beyond_budget and entry.estimate is not None and not label_has_mark
        placed[row, column] = replace(cell, mark=MARK) if needs_mark else cell

    headings = []
    for labels in column_labels.values():
        *group, name = map(_phrase, columns, labels)
        headings.append(Column(name, ", ".join(group)))
    grid = [Row(row_labels[row], [placed.get((row, c), TableCell()) for c in across]) for row in down]
    return headings, grid


def _marked(keys: Sequence[str], labels: Labels, line: Sequence[_Entry]) -> Labels:
    """With the mark on the method, if the whole row or column is beyond the budget."""
    if not all(entry.beyond_budget for entry in line):
        return labels
    return tuple(text + MARK if key == "method" else text for key, text in zip(keys, labels, strict=True))


def _lines(entries: Sequence[_Entry], keys: Sequence[str]) -> dict[Labels, list[_Entry]]:
    """The rows, or the columns. Numbers rise, and other values keep the order in which they were given."""
    lines = grouped(entries, key=lambda entry: entry.labels(keys))
    orders = [list(dict.fromkeys(values)) for values in zip(*lines, strict=True)]

    def rank(value: str, order: list[str]) -> tuple[int, float]:
        try:
            return 0, float(value)
        except ValueError:
            return 1, (-1 if value == "raw" else order.index(value))

    return {
        labels: lines[labels] for labels in sorted(lines, key=lambda labels: list(map(rank, labels, orders)))
    }


def _name(key: str) -> str:
    return "data set" if key == "dataset" else key


def _phrase(key: str, value: str) -> str:
    """A setting where no heading says which it is."""
    if key == "imbalance" and value != _UNSET:
        return "balanced" if value == "none" else f"{value} imbalance"
    return value if key in _SELF_EVIDENT and value != _UNSET else f"{_name(key)} {value}"


def _title(settings: Sequence[Settings], shown: Sequence[str], metrics: Sequence[str]) -> str:
    """It names what all the cells share."""
    shared = [
        _phrase(key, settings[0][key])
        for key in ("learner", "file", "method", "dataset", "imbalance", "memory", "group")
        if key not in shown and {own.get(key) for own in settings} == {settings[0].get(key, "")}
    ]
    subject = "Results" if METRIC in shown else capitalised(Quantity.of(metrics[0]).heading)
    return f"{subject}: {', '.join(shared)}" if shared else subject


def _scoring(series: Sequence[Series], metrics: Sequence[str]) -> Iterator[str]:
    """Where protocols differ, each is told with the data sets that it scored, or else with the set-ups."""
    parts = list(grouped(series, key=lambda one: one.setup.protocol).values())
    names = [list(dict.fromkeys(one.setup.dataset for one in part)) for part in parts]
    if sum(map(len, names)) > len({one.setup.dataset for one in series}) or [""] in names:
        names = [list(dict.fromkeys(one.setup.title for one in part)) for part in parts]
    for part, subjects in zip(parts, names, strict=True):
        text = caption([result for one in part for result in one.results], metrics)
        yield f"For {some(subjects)}: {text}" if text and len(parts) > 1 else text


def _notes(series: Sequence[Series], settings: Sequence[Settings], shown: Sequence[str]) -> Iterator[str]:
    if any(one.beyond_budget for one in series):
        renamed = dict.fromkeys(
            f" {own['method']} ran as {one.method} where the run kept none."
            for one, own in zip(series, settings, strict=True)
            if own["method"] != one.method
        )
        yield NOTE + "".join(renamed)
    hidden = dict.fromkeys(
        key
        for part in grouped(settings, key=lambda own: own.get("dataset")).values()
        for key in dict.fromkeys(key for own in part for key in own)
        if key not in (*shown, *_SAID_OTHERWISE) and len({own.get(key) for own in part}) > 1
    )
    if hidden:
        yield f"On the same data, the runs also differ in {', '.join(hidden)}."
    if unfinished := [one.setup.title for one in series if not one.results[0].complete]:
        yield f"Not all states are scored: {some(list(dict.fromkeys(unfinished)))}."
